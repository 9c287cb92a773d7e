"""Per-gene statistics, from one pass over the cells."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from scanpy_scmap._blocks.jit import kernel

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import NDArray

    from scanpy_scmap._blocks.dense import Block
    from scanpy_scmap._blocks.rows import Rows
    from scanpy_scmap._expression.expression import Expression


@dataclass(frozen=True)
class GeneStatistics:
    """Each gene's mean, and its share of cells at zero."""

    mean: NDArray[np.float64]
    dropout_rate: NDArray[np.float64]

    def with_some_zeros(self, allowed: NDArray[np.bool_], n_cells: int) -> NDArray[np.bool_]:
        """The allowed genes that are zero in some cells but not all. Refuses too few to fit a curve to."""
        genes = allowed & (self.dropout_rate > 0) & (self.dropout_rate < 1)
        if genes.sum() < 3 or np.ptp(self.mean[genes]) == 0:
            raise ValueError(
                "Dropout-based selection needs genes that are zero in some cells and not in others, and found "
                f"{genes.sum()} in {n_cells:,} cells. Bulk and imputed data have no such zeros: use tl.annotate, "
                "which needs no selection, or pass your own genes to tl.index_centroids as mask."
            )
        return genes


def fit_line(x: NDArray[np.float64], y: NDArray[np.float64]) -> tuple[float, float]:
    """The intercept and slope, by least squares."""
    centred = x - x.mean()
    slope = (centred * y).sum() / (centred**2).sum()
    return float(y.mean() - slope * x.mean()), float(slope)


def gene_statistics(expression: Expression, conversion: Callable[[Block], Rows]) -> GeneStatistics:
    """Summarise the converted values of every gene."""
    sums = np.zeros((expression.n_genes, 2))
    for block_sums in expression.map(partial(_block_sums, conversion), "Summarising genes"):
        sums += block_sums
    detected, total = sums.T
    return GeneStatistics(total / expression.n_obs, (expression.n_obs - detected) / expression.n_obs)


def _block_sums(conversion: Callable[[Block], Rows], block: Block, _: slice) -> NDArray[np.float64]:
    rows = conversion(block)
    sums = np.zeros((rows.n_columns, 2))
    _count_and_sum(rows.data, rows.indices, sums.ravel())
    return sums


@kernel
def _count_and_sum(data: NDArray[Any], indices: NDArray[Any], sums: NDArray[Any]) -> None:
    for k in range(len(data)):
        at = np.uint64(2) * indices[k]
        sums[at] += 1
        sums[at + np.uint64(1)] += data[k]
