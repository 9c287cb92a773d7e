"""Matrices in memory."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from scanpy_scmap._blocks.jit import kernel, read_only
from scanpy_scmap._blocks.rows import DenseRows, Rows, offsets, positions_in, unsigned
from scanpy_scmap._types import Array

from .source import Source, ThreadedSource, rows_per_block

# Large enough to make Python's overhead small, small enough to stay in the processor's cache.
_SPARSE_BLOCK_VALUES = 3 * 2**20
_DENSE_BLOCK_VALUES = 2**22


def open_in_memory(x: Any) -> Source:
    """The reader for a NumPy array or a SciPy sparse matrix."""
    if not sparse.issparse(x):
        return DenseSource(x)
    return CscSource(x) if x.format == "csc" else CsrSource(x.tocsr())


class DenseSource(ThreadedSource):
    """A NumPy array."""

    random_access = True

    def __init__(self, x: Array) -> None:
        self._x = np.asarray(x)
        self.shape, self.dtype = (x.shape[0], x.shape[1]), x.dtype
        self.block_rows = rows_per_block(_DENSE_BLOCK_VALUES, x.size, len(x))

    def read(self, rows: range | Array) -> DenseRows:
        return DenseRows(self._x[rows.start : rows.stop] if isinstance(rows, range) else self._x[rows])


class CsrSource(ThreadedSource):
    """A CSR matrix."""

    random_access = True

    def __init__(self, x: Any) -> None:
        self._rows = Rows(x.data, unsigned(x.indices), x.indptr.astype(np.int64), x.shape[1])
        self.shape, self.dtype = x.shape, x.dtype
        self.block_rows = rows_per_block(_SPARSE_BLOCK_VALUES, x.nnz, x.shape[0])

    def read(self, rows: range | Array) -> Rows:
        return self._rows.between(rows.start, rows.stop) if isinstance(rows, range) else self._rows.take(rows)


class CscSource(ThreadedSource):
    """A CSC matrix in memory."""

    def __init__(self, x: Any) -> None:
        if not x.has_sorted_indices:  # the search for a block's rows needs order
            x = x.sorted_indices()
        bits = np.ascontiguousarray(x.data).view(f"u{x.dtype.itemsize}")
        self._arrays = read_only(bits), read_only(unsigned(x.indices)), x.indptr.astype(np.int64)
        self.shape, self.dtype = x.shape, x.dtype
        self.block_rows = rows_per_block(_SPARSE_BLOCK_VALUES, x.nnz, x.shape[0])

    def read(self, rows: range | Array) -> Rows:
        bits, row_of, indptr = self._arrays
        first, span = int(rows[0]), int(rows[-1] - rows[0]) + 1
        places = positions_in(np.asarray(rows) - first, span)
        starts, stops, lengths = _find_rows(row_of, indptr, first, places, len(rows))
        out_indptr = offsets(lengths)
        data, indices = np.empty(out_indptr[-1], bits.dtype), np.empty(out_indptr[-1], np.uint32)
        _transpose((bits, row_of, starts, stops), first, places, (data, indices, out_indptr[:-1].astype(np.uint64)))
        return Rows(data.view(self.dtype), indices, out_indptr, self.shape[1])


@kernel
def _find_rows(row_of: Array, indptr: Array, first: int, places: Array, n_rows: int) -> tuple[Array, Array, Array]:
    """Each column's range of entries within the block, and each wanted row's length."""
    n_columns = len(indptr) - 1
    starts, stops = np.empty(n_columns, np.uint64), np.empty(n_columns, np.uint64)
    lengths = np.zeros(n_rows + 1, np.int64)  # rows that are not wanted count into the last
    for column in range(n_columns):
        low, high = indptr[column], indptr[column + 1]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if np.int64(row_of[middle]) < first else (low, middle)
        starts[column] = low
        while low < indptr[column + 1] and np.int64(row_of[low]) - first < len(places):
            lengths[places[np.int64(row_of[low]) - first]] += 1
            low += 1
        stops[column] = low
    return starts, stops, lengths[:n_rows]


@kernel
def _transpose(columns: tuple[Array, ...], first: int, places: Array, out: tuple[Array, ...]) -> None:
    data, row_of, starts, stops = columns
    out_data, out_indices, next_free = out
    for column in range(len(starts)):
        for k in range(starts[column], stops[column]):
            place = places[np.uint64(np.int64(row_of[k]) - first)]
            if place >= 0:
                at = next_free[place]
                out_data[at], out_indices[at] = data[k], column
                next_free[place] = at + np.uint64(1)
