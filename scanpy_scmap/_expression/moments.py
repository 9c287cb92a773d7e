"""Each gene's sums over the cells, or over each group of them, from one pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._blocks.rows import Block, Rows
from scanpy_scmap._messages import control
from scanpy_scmap._types import Array, Csr, Positions, Vector

from .expression import Expression

# Below this share of the mean square, a variance is only the rounding error of a constant gene.
_ROUNDING = 1e-12


class Sums(NamedTuple):
    """A block's part of a flat table of groups x genes. Only rows with values are listed, so it stays small."""

    places: Array
    sums: Array
    cell_totals: Vector


@dataclass(frozen=True)
class GeneStatistics:
    """Each gene's mean, and its share of cells at zero."""

    mean: Vector
    dropout_rate: Vector


@dataclass(frozen=True)
class Moments:
    """Sums over each gene and each cell. Empty cells take no part in the statistics."""

    n_detected: Vector
    total: Vector
    squares: Vector
    by_depth: Vector
    """The sum of each value times its cell's total."""
    cell_totals: Vector
    cell_n_detected: NDArray[np.int64]

    @property
    def n_cells(self) -> int:
        return int(np.count_nonzero(self.cell_n_detected))

    @property
    def mean(self) -> Vector:
        return self.total / self.n_cells

    @property
    def variance(self) -> Vector:
        """With `n - 1`, and exactly 0 for a constant gene."""
        deviations = self.squares - self.total * self.mean
        return np.where(deviations > _ROUNDING * self.squares, deviations, 0) / (self.n_cells - 1)

    @property
    def statistics(self) -> GeneStatistics:
        return GeneStatistics(self.mean, (self.n_cells - self.n_detected) / self.n_cells)


def gene_moments(expression: Expression, conversion: Callable[[Block], Rows], *, as_shares: bool = False) -> Moments:
    """Sum the converted values or, with `as_shares`, their shares of each cell's total."""
    sums, cells = np.zeros((expression.n_genes, 4)), []
    for block_sums, n_in_cell in expression.map_rows(
        conversion, partial(_block_moments, as_shares), "Summarising genes"
    ):
        add_sums(sums, block_sums.places, block_sums.sums)
        cells.append((block_sums.cell_totals, n_in_cell))
    n_detected, total, squares, by_depth = sums.T.copy()
    cell_totals, cell_n_detected = map(np.concatenate, zip(*cells, strict=True))
    moments = Moments(n_detected, total, squares, by_depth, cell_totals, cell_n_detected)
    if moments.n_cells < 2:
        raise ValueError(
            f"Genes are compared across cells, but only {moments.n_cells} of {expression.n_obs:,} in {expression} "
            f"hold any expression. Check {control('use')}, and the filters applied so far."
        )
    return moments


def gene_statistics(expression: Expression, conversion: Callable[[Block], Rows]) -> GeneStatistics:
    """Half the sums of `gene_moments`, and so faster. Empty cells count as cells here."""
    sums = np.zeros((expression.n_genes, 2))
    for block_sums in expression.map_rows(conversion, sum_by_gene, "Summarising genes"):
        add_sums(sums, block_sums.places, block_sums.sums)
    n_detected, total = sums.T
    return GeneStatistics(total / expression.n_obs, (expression.n_obs - n_detected) / expression.n_obs)


def sum_by_gene(
    rows: Rows,
    other: Array | None = None,
    groups: Positions | None = None,
    *,
    as_shares: bool = False,
    by_depth: bool = False,
) -> Sums:
    """For each group and gene, the number of values and their sum; with `other`, also their squares and its sum.

    `other` has an entry for each value. `as_shares` divides the values by their cell's total, and `by_depth`
    multiplies the other entries by it.
    """
    groups = np.zeros(len(rows), np.intp) if groups is None else groups
    width, capacity = 2 if other is None else 4, min(len(rows.data), (int(np.ptp(groups)) + 1) * rows.n_columns) + 1
    totals = rows.totals() if as_shares or by_depth else np.zeros(len(rows))
    ones = np.ones(len(rows))
    factors = 1 / np.where(totals > 0, totals, 1) if as_shares else ones, totals if by_depth else ones
    running, places, sums = np.zeros((rows.n_columns, width)), np.empty(capacity, np.int64), np.empty((capacity, width))
    n = _sum_by_gene(rows.arrays, other, (np.argsort(groups, kind="stable"), groups), factors, running, (places, sums))
    return Sums(places[:n], sums[:n], totals)


def _block_moments(as_shares: bool, rows: Rows) -> tuple[Sums, Array]:
    return sum_by_gene(rows, rows.data, as_shares=as_shares, by_depth=True), np.diff(rows.indptr)


@kernel
def _sum_by_gene(
    rows: Csr,
    other: Array | None,
    cells: tuple[Array, Array],
    factors: tuple[Array, Array],
    running: Array,
    out: tuple[Array, Array],
) -> int:
    data, indices, indptr = rows
    (order, groups), (places, sums), n = cells, out, np.uint64(0)
    for i in range(len(order)):
        row = order[i]
        factor, other_factor = factors[0][row], factors[1][row]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene, value = indices[k], data[k] * factor
            if other is not None:
                weighted = other[k] * other_factor
                running[gene, 2] += value * value
                running[gene, 3] += weighted
            running[gene, 0] += 1
            running[gene, 1] += value
        if i + 1 == len(order) or groups[order[i + 1]] != groups[row]:
            for gene in range(len(running)):
                places[n] = groups[row] * len(running) + gene
                for column in range(2 if other is None else 4):
                    sums[n, column], running[gene, column] = running[gene, column], 0
                n += np.uint64(sums[n, 0] > 0)
    return int(n)


@kernel
def add_sums(table: Array, places: Array, sums: Array) -> None:
    """`table[places] += sums`, without its copies. A narrower table takes the last columns."""
    skipped = sums.shape[1] - table.shape[1]
    for i in range(len(places)):
        for column in range(table.shape[1]):
            table[places[i], column] += sums[i, skipped + column]
