"""Cells on the method's own scale, and the sums and dense tables that are made from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scanpy_scmap._blocks.rows import Rows, Selection, offsets
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._expression.expression import Conversion, Expression
from scanpy_scmap._expression.moments import Sums, add_sums, sum_by_gene
from scanpy_scmap._types import Flags, Floats, Positions

from . import kernels

TOTAL = 1e4
"""What a reference cell's values sum to. All levels in this package are on that scale."""

_LEVEL_BINS, _LEAST_BIN_GENES = 50, 30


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


def largest(scores: Floats, n: int) -> Positions:
    """Where the `n` largest positive scores are. Ties at the cut are all dropped, so their order cannot matter."""
    positive = scores[scores > 0]  # among many zeros, partitioning is ten times slower
    return np.flatnonzero(scores > (np.partition(positive, -n - 1)[-n - 1] if n < len(positive) else 0))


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
        parts = thread_map(lambda rows: rows.select(selection).rescaled(dtype=np.float32), self.blocks, self.n_jobs)
        return Rows.stack(list(parts))

    def n_genes(self) -> Positions:
        """How many genes each cell shows."""
        return np.concatenate([np.diff(rows.indptr) for rows in self.blocks])

    def steps(self) -> Floats:
        """What one count is worth in each cell, taken to be its smallest value."""
        return np.concatenate([kernels.smallest(rows.data, rows.indptr) for rows in self.blocks])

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
    ranked = np.sort(means)
    bins = np.searchsorted(ranked[:: max(len(means) // _LEVEL_BINS, _LEAST_BIN_GENES)], means, side="right")
    order, sizes = np.lexsort((variances, bins)), np.bincount(bins)
    starts, filled = offsets(sizes)[:-1], sizes > 0
    medians = variances[order][(starts + sizes // 2)[filled]]
    return variances - np.interp(means, np.bincount(bins, means)[filled] / sizes[filled], medians)


def evenly(cells: Positions, n: int) -> Positions:
    """At most `n` of the cells, from the first to the last."""
    return cells[np.linspace(0, len(cells) - 1, min(n, len(cells))).astype(np.intp)]


def best_genes(scores: Floats, n: int) -> Positions:
    """As `largest`, with the best first."""
    genes = largest(scores, n)
    return genes[np.argsort(-scores[genes], kind="stable")]
