"""Cells on the method's own scale, and the sums and dense tables that are made from them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from scanpy_scmap._blocks.rows import Rows, Selection
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._expression.expression import Conversion, Expression
from scanpy_scmap._expression.moments import Sums, add_sums, sum_by_gene
from scanpy_scmap._types import Flags, Floats, Positions

TOTAL = 1e4
"""What a reference cell's values sum to. All levels in this package are on that scale."""

_LEVEL_BINS, _LEAST_BIN_GENES = 50, 30
_VALUES_AT_ONCE = 2**18


def log1p(values: Floats) -> Floats:
    """Several times faster than `np.log1p`, whose precision near zero is of no use here."""
    logs = values + 1
    return np.log(logs, out=logs)


def unit_length(vectors: Floats) -> Floats:
    """Each row divided by its length; rows of zeros stay."""
    return vectors / lengths(vectors)[:, None]


def lengths(vectors: Floats) -> Floats:
    """The length of each row, and never zero."""
    return np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-12)


def chunks_of_values(n_rows: int, n_columns: int) -> list[slice]:
    """Slices of rows that stay in the cache."""
    return chunks(n_rows, max(_VALUES_AT_ONCE // n_columns, 1))


def by_rows(function: Callable[..., Floats], n_jobs: int | None, *tables: Floats) -> Floats:
    """`function(*tables)` for one that treats each row alone, in pieces that threads share and the cache holds."""
    if len(pieces := chunks_of_values(*tables[0].shape)) == 1:
        return function(*tables)
    out = np.empty(tables[0].shape, np.float32)
    list(thread_map(lambda rows: np.copyto(out[rows], function(*(table[rows] for table in tables))), pieces, n_jobs))
    return out


def chunks(n_rows: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` rows."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


class GeneMoments(NamedTuple):
    """For each gene, over a sample's cells."""

    means: Floats
    log_means: Floats
    log_variances: Floats


@dataclass(frozen=True)
class Sample:
    """A bounded number of scaled cells, in memory. They stay in their blocks, which threads can share out."""

    blocks: list[Rows]
    n_jobs: int | None

    def __len__(self) -> int:
        return sum(map(len, self.blocks))

    @classmethod
    def load(cls, expression: Expression, conversion: Conversion) -> Sample:
        """Read all of `expression`."""
        return cls(list(expression.map_rows(conversion, _compact, "Sampling cells")), expression.matrix.n_jobs)

    def take(self, kept: Flags) -> Sample:
        """The flagged cells."""
        if kept.all():
            return self
        by_block = np.split(kept, np.cumsum([len(rows) for rows in self.blocks[:-1]], dtype=np.intp))
        pairs = zip(self.blocks, by_block, strict=True)
        return replace(self, blocks=[rows.take(np.flatnonzero(flags)) for rows, flags in pairs if flags.any()])

    def on_genes(self, genes: Positions) -> Rows:
        """All cells on the given genes."""
        selection = Selection.of(genes, self.blocks[0].n_columns)
        parts = thread_map(partial(on_genes, selection=selection), self.blocks, self.n_jobs)
        return Rows.stack(list(parts))

    def n_genes(self) -> Positions:
        """How many genes each cell shows."""
        return np.concatenate([np.diff(rows.indptr) for rows in self.blocks])

    def steps(self) -> Floats:
        """What one count is worth in each cell, taken to be its smallest value."""
        return np.concatenate([smallest(rows) for rows in self.blocks])

    @cached_property
    def moments(self) -> GeneMoments:
        table = np.zeros((self.blocks[0].n_columns, 3))
        for sums in thread_map(log_sums, self.blocks, self.n_jobs):
            add_sums(table, sums.places, sums.sums)
        log_means, squares, means = table.T / len(self)
        return GeneMoments(means, log_means, squares - log_means**2)

    @cached_property
    def excess(self) -> Floats:
        """For each gene, the variance of its logs that counting noise does not explain."""
        excess, moments = np.zeros(len(self.moments.means), np.float32), self.moments
        if len(shown := np.flatnonzero(moments.log_means)) > 1:
            excess[shown] = excess_variances(moments.log_means[shown], moments.log_variances[shown])
        return excess


def smallest(levels: Rows) -> Floats:
    """Each cell's smallest level; infinity if it has none."""
    return levels.reduced(np.minimum, np.inf)


def weighted(cells: Rows, by_cell: Floats) -> Rows:
    """Each cell times its weight."""
    return replace(cells, data=cells.data * np.repeat(by_cell, np.diff(cells.indptr)))


def on_genes(cells: Rows, selection: Selection) -> Rows:
    """The same values on some of the genes."""
    selected = cells.select(selection)
    return replace(selected, data=selected.data.astype(np.float32))


def logged(levels: Rows) -> Rows:
    """The same cells with `log1p` of their levels."""
    return replace(levels, data=log1p(levels.data))


def log_sums(levels: Rows, groups: Positions | None = None) -> Sums:
    """For each group and gene, the number of values and the sums of their logs, their squared logs and themselves."""
    return sum_by_gene(logged(levels), levels.data, groups)


def _compact(levels: Rows) -> Rows:
    return replace(levels, indices=levels.indices.copy())  # they lie in a buffer with room to spare


def excess_variances(means: Floats, variances: Floats) -> Floats:
    """How much more each gene varies than others of its level, which is what counting noise does not explain."""
    order = np.argsort(means)
    ranked, excess = means[order], np.empty(len(means))
    starts = np.unique(np.searchsorted(ranked, ranked[:: max(len(means) // _LEVEL_BINS, _LEAST_BIN_GENES)]))
    sizes = np.diff(starts, append=len(means))
    # One sort for all bins: each is lifted above the one before it.
    lifts = np.arange(len(starts)) * (float(np.ptp(variances)) + 1)
    medians = np.sort(variances[order] + np.repeat(lifts, sizes))[starts + sizes // 2] - lifts
    excess[order] = np.interp(ranked, np.add.reduceat(ranked, starts, dtype=np.float64) / sizes, medians)
    return np.round(variances - excess, 10)


def evenly(cells: Positions, n: int) -> Positions:
    """At most `n` of the cells, from the first to the last."""
    return cells[np.linspace(0, len(cells) - 1, min(n, len(cells))).astype(np.intp)]
