"""Cells on the method's own scale, and the sums and dense tables that are made from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._blocks.rows import offsets
from scanpy_scmap._blocks.threads import thread_map

from . import kernels

if TYPE_CHECKING:
    from scanpy_scmap._blocks.dense import Block
    from scanpy_scmap._blocks.rows import Rows
    from scanpy_scmap._input.conversion import Conversion
    from scanpy_scmap._input.expression import Expression

Floats: TypeAlias = NDArray[np.floating[Any]]
Positions: TypeAlias = NDArray[np.intp]

TOTAL = 1e4
"""What a reference cell's values sum to. All levels in this package are on that scale."""


def scaled(rows: Rows, total: float) -> Rows:
    """Linear values in single precision, with each cell's summing to `total`."""
    return replace(rows, data=kernels.scaled(rows.data, rows.indptr, total))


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
    """Turns cells into a dense table of log values on a few genes."""

    def __init__(self, genes: Positions, n_genes: int, total: float) -> None:
        self.genes, self._total = genes, total
        self._slots = np.full(n_genes, len(genes), np.uint16)
        self._slots[genes] = np.arange(len(genes))

    def __call__(self, rows: Rows) -> Floats:
        dense = np.empty((len(rows), len(self.genes) + 1), np.float32)
        kernels.scatter_scaled((rows.data, rows.indices, rows.indptr), self._total, self._slots, dense)
        return np.log(dense, out=dense)[:, :-1]


@dataclass(frozen=True)
class Sample:
    """A bounded number of scaled cells, in memory. They stay in their blocks, which threads can share out."""

    blocks: list[Rows]
    n_jobs: int | None

    @classmethod
    def load(cls, expression: Expression, conversion: Conversion, total: float) -> Sample:
        """Read all of `expression`."""
        blocks = list(expression.map(partial(_scaled_block, conversion, total), "Sampling cells"))
        return cls(blocks, expression.matrix.n_jobs)

    def table(self, features: Features) -> Floats:
        """Cells x features."""
        return np.concatenate(list(thread_map(features, self.blocks, self.n_jobs)))

    def steps(self) -> Floats:
        """What one count is worth in each cell, taken to be its smallest value."""
        return np.concatenate([kernels.smallest(rows.data, rows.indptr) for rows in self.blocks])

    def means(self, groups: Positions, transforms: list[Any], dtype: type = np.float32) -> list[Floats]:
        """For each transform of the values, groups x genes of its means. Cells in group -1 are left out."""
        sizes = np.bincount(groups[groups >= 0])
        starts = offsets(np.array([len(rows) for rows in self.blocks]))

        def mean_of(transform: Any) -> Floats:
            sums: Floats = np.zeros((len(sizes), self.blocks[0].n_columns), dtype)
            for rows, start in zip(self.blocks, starts, strict=False):
                cells = transform(rows.data), rows.indices, rows.indptr
                kernels.add_by_group(cells, groups[start : start + len(rows)], sums)
            sums /= np.maximum(sizes, 1)[:, None].astype(dtype)
            return sums

        return list(thread_map(mean_of, transforms, self.n_jobs))


def _scaled_block(conversion: Conversion, total: float, block: Block, _: slice) -> Rows:
    rows = conversion(block)
    return replace(scaled(rows, total), indices=rows.indices.copy())
