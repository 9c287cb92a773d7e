"""The one pass over the cells that M3Drop, Brennecke and DANB need."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._features.statistics import GeneStatistics

if TYPE_CHECKING:
    from collections.abc import Callable

    from scanpy_scmap._blocks.dense import Block
    from scanpy_scmap._blocks.rows import Rows

    from .expression import Expression

Array = NDArray[Any]

# Below this share of the mean square, a variance is only what rounding left of a constant.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Moments:
    """Sums over each gene and each cell. Empty cells take no part in the statistics."""

    n_detected: NDArray[np.float64]
    total: NDArray[np.float64]
    squares: NDArray[np.float64]
    by_depth: NDArray[np.float64]
    """The sum of each value times its cell's total."""
    cell_totals: NDArray[np.float64]
    cell_n_detected: NDArray[np.int64]

    @property
    def n_cells(self) -> int:
        return int(np.count_nonzero(self.cell_n_detected))

    @property
    def mean(self) -> NDArray[np.float64]:
        return self.total / self.n_cells

    @property
    def variance(self) -> NDArray[np.float64]:
        """With `n - 1`, and exactly 0 for a constant gene."""
        deviations = self.squares - self.total * self.mean
        return np.where(deviations > _ROUNDING * self.squares, deviations, 0) / (self.n_cells - 1)

    @property
    def statistics(self) -> GeneStatistics:
        return GeneStatistics(self.mean, (self.n_cells - self.n_detected) / self.n_cells)


def gene_moments(expression: Expression, conversion: Callable[[Block], Rows], *, as_shares: bool = False) -> Moments:
    """Sum the converted values or, with `as_shares`, their shares of each cell's total."""
    sums: Array = np.zeros(1)
    cells = []
    for block_sums, *of_cells in expression.map(partial(_block_moments, conversion, as_shares), "Summarising genes"):
        sums = np.add(block_sums, sums, out=block_sums)
        cells.append(of_cells)
    n_detected, total, squares, by_depth = sums.T.copy()
    cell_totals, cell_n_detected = map(np.concatenate, zip(*cells, strict=True))
    moments = Moments(n_detected, total, squares, by_depth, cell_totals, cell_n_detected)
    if moments.n_cells < 2:
        raise ValueError(
            f"Genes are compared across cells, but only {moments.n_cells} of {expression.n_obs:,} in {expression} "
            "hold any expression. Check use, mask_obs and the filters applied so far."
        )
    return moments


def _block_moments(
    conversion: Callable[[Block], Rows], as_shares: bool, block: Block, _: slice
) -> tuple[Array, Array, Array]:
    rows = conversion(block)
    sums, totals = np.zeros((rows.n_columns, 4)), np.empty(len(rows))
    _accumulate((rows.data, rows.indices, rows.indptr), as_shares, sums.ravel(), totals)
    return sums, totals, np.diff(rows.indptr)


@kernel
def _accumulate(rows: tuple[Array, Array, Array], as_shares: bool, sums: Array, totals: Array) -> None:
    data, indices, indptr = rows
    for row in range(len(totals)):
        entries = range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))
        total = 0.0
        for k in entries:
            total += data[k]
        totals[row] = total
        factor = 1 / total if as_shares else 1.0
        for k in entries:
            at, value = np.uint64(4) * indices[k], data[k] * factor
            sums[at] += 1
            sums[at + np.uint64(1)] += value
            sums[at + np.uint64(2)] += value * value
            sums[at + np.uint64(3)] += value * total
