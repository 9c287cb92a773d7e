"""The numbers behind M3Drop's heatmap."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .ward import heatmap_values, leaf_order, ward_tree

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from scanpy_scmap._expression.expression import Expression


@dataclass(frozen=True)
class Heatmap:
    """Genes x cells in the order of their trees."""

    z_scores: NDArray[np.float32]
    gene_tree: NDArray[np.float64]
    cell_tree: NDArray[np.float64]
    gene_order: NDArray[np.intp]
    cell_order: NDArray[np.intp]

    @classmethod
    def of(cls, expression: Expression, genes: NDArray[np.intp]) -> Heatmap:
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
