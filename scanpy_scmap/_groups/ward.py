"""M3Drop's heatmap: its values, its Ward trees, and the clusters that cutting a tree gives."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.cluster import hierarchy

from scanpy_scmap._blocks.memory import require_memory
from scanpy_scmap._blocks.progress import with_progress
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.normalised import as_normalised
from scanpy_scmap._types import Array, Positions, Vector

MOST_LEAVES = 20_000
"""Ward linkage holds every distance twice, which here takes 3.2 GB."""
_BAND_ROWS = 256


def check_size(n_leaves: int, what: str, remedy: str) -> None:
    """Refuse a tree past the limit, or past the free memory."""
    if n_leaves > MOST_LEAVES:
        raise ValueError(
            f"Ward clustering compares every pair, and is limited to {MOST_LEAVES:,} {what}; "
            f"there are {n_leaves:,}. {remedy}"
        )
    require_memory(8 * n_leaves**2, f"Ward clustering of {n_leaves:,} {what}", remedy)


def heatmap_values(expression: Expression, genes: Positions) -> Vector:
    """`log2(1 + x)` of M3Drop's input, as cells x genes."""
    shape = expression.n_obs, len(genes)
    require_memory(16 * shape[0] * shape[1], f"{shape[0]:,} cells x {shape[1]:,} genes", "Select fewer genes.")
    values = np.empty(shape)
    for rows, cells in expression.blocks(replace(as_normalised(expression, genes), to_base=2.0)):
        values[cells] = rows.to_dense()
    return values


def ward_tree(points: Vector, n_jobs: int | None) -> Vector:
    """SciPy's linkage matrix for the rows of `points`; it has no rows for a single point."""
    return hierarchy.ward(_distances(points, n_jobs)) if len(points) > 1 else np.empty((0, 4))


def leaf_order(tree: Vector) -> Array:
    """The points from left to right."""
    return hierarchy.leaves_list(tree) if len(tree) else np.zeros(1, np.intp)


def cut_tree(tree: Vector, n_clusters: int) -> Positions:
    """Each point's cluster, numbered from the left. There are exactly `n_clusters`, even where merges tie."""
    order = leaf_order(tree)
    clusters = np.zeros(len(order), np.intp)
    if n_clusters > 1:
        steps = tree.copy()
        steps[:, 2] = np.arange(len(tree)) + 1
        clusters[order] = pd.factorize(hierarchy.fcluster(steps, len(order) - n_clusters, "distance")[order])[0]
    return clusters


def _distances(points: Vector, n_jobs: int | None) -> Vector:
    """As SciPy's `pdist`, through matrix products, which are several times faster."""
    centred = np.subtract(points, points.mean(axis=0), order="C")  # or the products would cancel digits
    n, bands = len(points), range(0, len(points), _BAND_ROWS)
    distances = np.empty(n * (n - 1) // 2)
    fill = partial(_fill_band, centred, np.einsum("ij,ij->i", centred, centred), distances)
    for _ in with_progress(thread_map(fill, bands, n_jobs), len(bands), "Measuring distances"):
        pass
    return distances


def _fill_band(points: Array, squares: Array, distances: Array, first: int) -> None:
    """The distances from a few points to all later ones."""
    band = (-2 * points[first : first + _BAND_ROWS]) @ points[first:].T
    band += squares[first:]
    band += squares[first : first + _BAND_ROWS, None]
    np.sqrt(np.maximum(band, 0, out=band), out=band)
    start = first * (2 * len(points) - first - 1) // 2
    later = [row[i + 1 :] for i, row in enumerate(band)]
    np.concatenate(later, out=distances[start : start + sum(map(len, later))])


@dataclass(frozen=True)
class Heatmap:
    """Genes x cells in the order of their trees."""

    z_scores: NDArray[np.float32]
    gene_tree: Vector
    cell_tree: Vector
    gene_order: Positions
    cell_order: Positions

    @classmethod
    def of(cls, expression: Expression, genes: Positions) -> Heatmap:
        """Cluster the log values, then standardise each gene. Constant genes score 0."""
        values = heatmap_values(expression, genes)
        gene_tree, cell_tree = (ward_tree(points, expression.matrix.n_jobs) for points in (values.T, values))
        gene_order, cell_order = leaf_order(gene_tree), leaf_order(cell_tree)
        varies = np.ptp(values, axis=0) > 1e-9
        values -= values.mean(axis=0)
        deviations = np.sqrt(np.einsum("ij,ij->j", values, values) / max(len(values) - 1, 1))
        values /= np.where(varies, deviations, np.inf)
        z_scores = values.astype(np.float32)[cell_order].T[gene_order]
        return cls(z_scores, gene_tree, cell_tree, gene_order, cell_order)
