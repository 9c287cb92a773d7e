"""Cells on the method's own scale, and the sums and dense tables that are made from them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from scanpy_scmap._blocks.rows import Rows, Selection, offsets
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._expression.expression import Conversion, Expression
from scanpy_scmap._expression.moments import Sums, add_sums, sum_by_gene
from scanpy_scmap._types import Floats, Positions

from . import kernels

TOTAL = 1e4
"""What a reference cell's values sum to. All levels in this package are on that scale."""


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
    cut = np.partition(scores, -n - 1)[-n - 1] if n < len(scores) else 0
    return np.flatnonzero(scores > max(cut, 0))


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

    def table(self, genes: Positions) -> Floats:
        """Cells x the given genes, logged."""
        selection = Selection.of(genes, self.blocks[0].n_columns)
        tables = thread_map(lambda rows: log1p(rows.select(selection).to_dense(np.float32)), self.blocks, self.n_jobs)
        return np.concatenate(list(tables))

    def steps(self) -> Floats:
        """What one count is worth in each cell, taken to be its smallest value."""
        return np.concatenate([kernels.smallest(rows.data, rows.indptr) for rows in self.blocks])

    def log_moments(self) -> tuple[Floats, Floats]:
        """Each gene's mean and variance of logs."""
        table = np.zeros((self.blocks[0].n_columns, 3))
        for sums in thread_map(log_sums, self.blocks, self.n_jobs):
            add_sums(table, sums.places, sums.sums)
        means, squares, _ = table.T / len(self)
        return means, squares - means**2

    def means(self, groups: Positions) -> list[Floats]:
        """Groups x genes of mean levels, and of mean logs. Cells in group -1 are left out."""
        sizes = np.bincount(groups[groups >= 0])
        starts = offsets(np.array([len(rows) for rows in self.blocks]))

        def mean_of(transform: Callable[[Floats], Floats]) -> Floats:
            sums = np.zeros((len(sizes), self.blocks[0].n_columns), np.float32)
            for rows, start in zip(self.blocks, starts, strict=False):
                cells = transform(rows.data), rows.indices, rows.indptr
                kernels.add_by_group(cells, groups[start : start + len(rows)], sums)
            sums /= np.maximum(sizes, 1)[:, None].astype(np.float32)
            return sums

        transforms: list[Callable[[Floats], Floats]] = [np.asarray, log1p]
        return list(thread_map(mean_of, transforms, self.n_jobs))


def logged(levels: Rows) -> Rows:
    """The same cells with `log1p` of their levels."""
    return replace(levels, data=log1p(levels.data))


def log_sums(levels: Rows, groups: Positions | None = None) -> Sums:
    """For each group and gene, the number of values and the sums of their logs, their squared logs and themselves."""
    return sum_by_gene(logged(levels), levels.data, groups)


def _compact(levels: Rows) -> Rows:
    return replace(levels, indices=levels.indices.copy())  # they lie in a buffer with room to spare
