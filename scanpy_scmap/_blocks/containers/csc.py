"""Row blocks out of a matrix that is stored by column."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from scanpy_scmap._blocks.jit import kernel, read_only
from scanpy_scmap._blocks.rows import Rows, offsets, unsigned
from scanpy_scmap._blocks.selection import positions_in

from .source import ThreadedSource, rows_per_block

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Every block visits every column, so blocks are larger than those of a CSR matrix.
_BLOCK_VALUES = 2**21


class CscSource(ThreadedSource):
    """A CSC matrix in memory."""

    def __init__(self, x: Any) -> None:
        if not x.has_sorted_indices:  # the search for a block's rows needs order
            x = x.sorted_indices()
        bits = np.ascontiguousarray(x.data).view(f"u{x.dtype.itemsize}")
        self._arrays = read_only(bits), read_only(unsigned(x.indices)), x.indptr.astype(np.int64)
        self.shape, self.dtype = x.shape, x.dtype
        self.block_rows = rows_per_block(_BLOCK_VALUES, x.nnz, x.shape[0])

    def read(self, rows: range | NDArray[Any]) -> Rows:
        bits, row_of, indptr = self._arrays
        first, span = int(rows[0]), int(rows[-1] - rows[0]) + 1
        places = positions_in(np.asarray(rows) - first, span)
        starts, stops, lengths = _find_rows(row_of, indptr, first, places, len(rows))
        out_indptr = offsets(lengths)
        data, indices = np.empty(out_indptr[-1], bits.dtype), np.empty(out_indptr[-1], np.uint32)
        _transpose((bits, row_of, starts, stops), first, places, (data, indices, out_indptr[:-1].astype(np.uint64)))
        return Rows(data.view(self.dtype), indices, out_indptr, self.shape[1])


@kernel
def _find_rows(
    row_of: NDArray[Any], indptr: NDArray[Any], first: int, places: NDArray[Any], n_rows: int
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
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
def _transpose(
    columns: tuple[NDArray[Any], ...], first: int, places: NDArray[Any], out: tuple[NDArray[Any], ...]
) -> None:
    data, row_of, starts, stops = columns
    out_data, out_indices, next_free = out
    for column in range(len(starts)):
        for k in range(starts[column], stops[column]):
            place = places[np.uint64(np.int64(row_of[k]) - first)]
            if place >= 0:
                at = next_free[place]
                out_data[at], out_indices[at] = data[k], column
                next_free[place] = at + np.uint64(1)
