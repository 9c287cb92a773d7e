"""Cells on the method's own scale, and the sums and dense tables that are made from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._blocks.rows import Rows, offsets
from scanpy_scmap._blocks.threads import thread_map

from . import kernels

if TYPE_CHECKING:
    from collections.abc import Callable

    from scanpy_scmap._blocks.dense import Block
    from scanpy_scmap._expression.expression import Expression

Floats: TypeAlias = NDArray[np.floating[Any]]
Positions: TypeAlias = NDArray[np.intp]

TOTAL = 1e4
"""What a reference cell's values sum to. All levels in this package are on that scale."""


@dataclass(frozen=True)
class Cells:
    """A block's values as they were stored. The kernels un-log and scale them on the way, which spares a pass."""

    rows: Rows
    ln_base: float
    """The natural log of the logs' base; 0 for linear values."""
    total: float
    """What each cell's linear values are brought to."""

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, cells: Positions) -> Cells:
        return replace(self, rows=self.rows.take(cells))

    def scaled(self) -> Rows:
        """The levels of all genes, in single precision."""
        return replace(self.rows, data=kernels.scaled(self.rows.data, self.rows.indptr, self.ln_base, self.total))


class Reader:
    """Reads blocks as `Cells` on the given genes."""

    def __init__(self, expression: Expression, genes: Positions, total: float) -> None:
        conversion = expression.as_linear(genes, guess_base=True)
        defers = conversion.from_base is not None and not conversion.selection.merges
        self._conversion = replace(conversion, from_base=None) if defers else conversion
        self._ln_base = float(np.log(conversion.from_base or 1)) if defers else 0.0
        self._total = total

    def __call__(self, block: Block) -> Cells:
        return Cells(self._conversion(block), self._ln_base, self._total)


def arrays(rows: Rows) -> kernels.Csr:
    """As kernels take them."""
    return rows.data, rows.indices, rows.indptr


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


class Features:
    """Picks a few genes, and logs their levels."""

    def __init__(self, genes: Positions, n_genes: int) -> None:
        self._n_features = len(genes)
        self._slots = np.full(n_genes, len(genes), np.uint16)
        self._slots[genes] = np.arange(len(genes))

    def __call__(self, cells: Cells) -> Rows:
        levels, slots, indptr = kernels.scaled_features(
            arrays(cells.rows), cells.ln_base, cells.total, self._slots, self._n_features
        )
        return Rows(log1p(levels), slots, indptr, self._n_features)

    def table(self, levels: Rows) -> Floats:
        """Cells x features, from cells that are already scaled."""
        dense = np.zeros((len(levels), self._n_features + 1), np.float32)
        kernels.scatter(arrays(levels), self._slots, dense)
        return log1p(dense[:, :-1])


@dataclass(frozen=True)
class Sample:
    """A bounded number of scaled cells, in memory. They stay in their blocks, which threads can share out."""

    blocks: list[Rows]
    n_jobs: int | None

    def __len__(self) -> int:
        return sum(map(len, self.blocks))

    @classmethod
    def load(cls, expression: Expression, reader: Reader) -> Sample:
        """Read all of `expression`."""
        return cls(list(expression.map(partial(_scaled_block, reader), "Sampling cells")), expression.matrix.n_jobs)

    def table(self, features: Features) -> Floats:
        """Cells x features."""
        return np.concatenate(list(thread_map(features.table, self.blocks, self.n_jobs)))

    def steps(self) -> Floats:
        """What one count is worth in each cell, taken to be its smallest value."""
        return np.concatenate([kernels.smallest(rows.data, rows.indptr) for rows in self.blocks])

    def log_moments(self) -> tuple[Floats, Floats]:
        """Each gene's mean and variance of logs."""
        table = np.zeros((self.blocks[0].n_columns, 3))
        for places, sums in thread_map(
            lambda rows: moments(rows, np.zeros(len(rows), np.intp)), self.blocks, self.n_jobs
        ):
            kernels.add_at(table, places, sums)
        _, means, squares = table.T / len(self)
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


def moments(levels: Rows, groups: Positions) -> tuple[Positions, Floats]:
    """See `kernels.sparse_moments`."""
    order = np.argsort(groups, kind="stable")
    return kernels.sparse_moments(arrays(levels), log1p(levels.data), groups, order, levels.n_columns)


def _scaled_block(reader: Reader, block: Block, _: slice) -> Rows:
    levels = reader(block).scaled()
    return replace(levels, indices=levels.indices.copy())  # they lie in a buffer with room to spare
