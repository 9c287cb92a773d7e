"""The trees of M3Drop's heatmap, and the clusters that cutting one gives."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy

from scanpy_scmap._blocks.memory import require_memory
from scanpy_scmap._blocks.progress import with_progress
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._expression.totals import as_normalised

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from scanpy_scmap._blocks.dense import Block
    from scanpy_scmap._expression.conversion import Conversion
    from scanpy_scmap._expression.expression import Expression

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


def heatmap_values(expression: Expression, genes: NDArray[np.intp]) -> NDArray[np.float64]:
    """`log2(1 + x)` of M3Drop's input, as cells x genes."""
    shape = expression.n_obs, len(genes)
    require_memory(16 * shape[0] * shape[1], f"{shape[0]:,} cells x {shape[1]:,} genes", "Select fewer genes.")
    values = np.empty(shape)
    for cells, block in expression.map(partial(_dense, replace(as_normalised(expression, genes), to_base=2.0))):
        values[cells] = block
    return values


def ward_tree(points: NDArray[np.float64], n_jobs: int | None) -> NDArray[np.float64]:
    """SciPy's linkage matrix for the rows of `points`; it has no rows for a single point."""
    return hierarchy.ward(_distances(points, n_jobs)) if len(points) > 1 else np.empty((0, 4))


def leaf_order(tree: NDArray[np.float64]) -> NDArray[Any]:
    """The points from left to right."""
    return hierarchy.leaves_list(tree) if len(tree) else np.zeros(1, np.intp)


def cut_tree(tree: NDArray[np.float64], n_clusters: int) -> NDArray[np.intp]:
    """Each point's cluster, numbered from the left. There are exactly `n_clusters`, even where merges tie."""
    order = leaf_order(tree)
    clusters = np.zeros(len(order), np.intp)
    if n_clusters > 1:
        steps = tree.copy()
        steps[:, 2] = np.arange(len(tree)) + 1
        clusters[order] = pd.factorize(hierarchy.fcluster(steps, len(order) - n_clusters, "distance")[order])[0]
    return clusters


def _dense(conversion: Conversion, block: Block, cells: slice) -> tuple[slice, NDArray[np.float64]]:
    return cells, conversion(block).to_dense()


def _distances(points: NDArray[np.float64], n_jobs: int | None) -> NDArray[np.float64]:
    """As SciPy's `pdist`, through matrix products, which are several times faster."""
    centred = np.subtract(points, points.mean(axis=0), order="C")  # or the products would cancel digits
    n, bands = len(points), range(0, len(points), _BAND_ROWS)
    distances = np.empty(n * (n - 1) // 2)
    fill = partial(_fill_band, centred, np.einsum("ij,ij->i", centred, centred), distances)
    for _ in with_progress(thread_map(fill, bands, n_jobs), len(bands), "Measuring distances"):
        pass
    return distances


def _fill_band(points: NDArray[Any], squares: NDArray[Any], distances: NDArray[Any], first: int) -> None:
    """The distances from a few points to all later ones."""
    band = (-2 * points[first : first + _BAND_ROWS]) @ points[first:].T
    band += squares[first:]
    band += squares[first : first + _BAND_ROWS, None]
    np.sqrt(np.maximum(band, 0, out=band), out=band)
    start = first * (2 * len(points) - first - 1) // 2
    later = [row[i + 1 :] for i, row in enumerate(band)]
    np.concatenate(later, out=distances[start : start + sum(map(len, later))])
