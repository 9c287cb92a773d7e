"""Matrix products in single precision. Those of sparse cells are several times faster than SciPy's."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from scanpy_scmap._blocks.jit import aligned_zeros
from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._types import Array, Floats, Positions

from . import kernels
from .cells import chunks
from .kernels import PANEL

_GENES_AT_ONCE = 4_096
_LEAST_SHARE = np.float32(1e-4)


@dataclass(frozen=True)
class Panels:
    """A dense matrix, in the form in which kernels multiply by it."""

    values: Floats
    """Panels x rows x `PANEL`, filled up with zeros."""
    n_columns: int

    @classmethod
    def of(cls, matrix: Floats) -> Panels:
        """From rows x columns."""
        n_whole, rest = divmod(matrix.shape[1], PANEL)
        values = aligned_zeros((n_whole + (rest > 0), len(matrix), PANEL), np.float32)
        values[:n_whole] = matrix[:, : n_whole * PANEL].reshape(len(matrix), n_whole, PANEL).swapaxes(0, 1)
        values[n_whole:, :, :rest] = matrix[:, n_whole * PANEL :]
        return cls(values, matrix.shape[1])

    @property
    def matrix(self) -> Floats:
        """Rows x columns again."""
        return self.values.swapaxes(0, 1).reshape(self.values.shape[1], -1)[:, : self.n_columns]

    def after(self, cells: Rows, n_jobs: int | None = 1) -> Floats:
        """`cells @ matrix`."""
        out = np.empty((len(cells), len(self.values) * PANEL), np.float32)
        panels = range(len(self.values))
        list(thread_map(lambda i: kernels.multiply(cells.arrays, self.values[i], out, i * PANEL), panels, n_jobs))
        return out[:, : self.n_columns]


def times(cells: Rows, matrix: Floats, n_jobs: int | None = 1) -> Floats:
    """`cells @ matrix`."""
    return Panels.of(matrix).after(cells, n_jobs)


def transposed_times(cells: Rows, matrix: Floats, n_jobs: int | None = 1) -> Floats:
    """`cells.T @ matrix`."""
    panels = Panels.of(matrix).values
    out = aligned_zeros((len(panels), cells.n_columns, PANEL), np.float32)
    list(thread_map(lambda i: kernels.add_transposed(cells.arrays, panels[i], out[i]), range(len(panels)), n_jobs))
    return Panels(out, matrix.shape[1]).matrix


def pooled(weights: Any, which: Positions, cells: Rows) -> Floats:
    """`weights[which] @ cells`, where the weights are a CSR array of groups x cells."""
    out = np.zeros((len(which), cells.n_columns), np.float32)
    kernels.weighted_means((weights.data, weights.indices, weights.indptr), which, cells.arrays, out)
    return out


def pooled_by_type(shares: Array, by_cell: Floats, cells: Rows) -> Floats:
    """`shares.T * by_cell @ cells`, without the many shares of cells x types that are negligible."""
    members, types = np.divmod(np.flatnonzero(shares > _LEAST_SHARE).astype(np.int32), np.int32(shares.shape[1]))
    weights = sparse.csr_array((shares[members, types] * by_cell[members], (types, members)), shape=shares.shape[::-1])
    return pooled(weights, np.arange(shares.shape[1]), cells)


def energies_and_lengths(cells: Rows, precisions: Floats | None = None) -> tuple[Floats, Floats]:
    """Each cell's sum of squares weighted by `precisions`; and its length, which is never zero."""
    weights = np.zeros(cells.n_columns, np.float32) if precisions is None else precisions
    energies, squares = np.empty((2, len(cells)), np.float32)
    kernels.sum_squares(cells.arrays, weights, energies, squares)
    return energies, _lengths(squares)


def logged_with_sums(levels: Rows, precisions: Floats) -> tuple[Rows, Floats, Floats, Floats]:
    """In one loop: the `logged` cells, their `energies_and_lengths`, and each one's `smallest` level."""
    logs, sums = np.empty_like(levels.data), np.empty((3, len(levels)), np.float32)
    kernels.log_levels(levels.arrays, precisions, logs, sums)
    energies, squares, smallest = sums
    return replace(levels, data=logs), energies, _lengths(squares), smallest


def _lengths(squares: Floats) -> Floats:
    return np.maximum(np.sqrt(squares), 1e-12)


def best_products(vectors: Floats, candidates: Floats) -> tuple[Positions, Floats]:
    """For each vector, the candidate whose product with it is highest, and that product."""
    panels = Panels.of(vectors.T).values
    found, scores = np.empty((2, len(panels) * PANEL), np.float32)
    kernels.best_rows(panels, candidates, found, scores)
    return found[: len(vectors)].astype(np.intp), scores[: len(vectors)]


def cosines(vectors: Floats, n_jobs: int | None) -> Floats:
    """Between all pairs of rows."""
    parts = (vectors[:, genes] for genes in chunks(vectors.shape[1], _GENES_AT_ONCE))
    products = sum(
        thread_map(lambda part: part @ part.T, list(parts), n_jobs), np.zeros((len(vectors),) * 2, np.float32)
    )
    lengths = _lengths(products.diagonal())
    return products / lengths / lengths[:, None]
