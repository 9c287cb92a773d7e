"""Matrices in h5ad and zarr files."""

from __future__ import annotations

from typing import Any

import numpy as np

from scanpy_scmap._blocks.rows import DenseRows, Rows, unsigned
from scanpy_scmap._types import Array

from .memory import CscSource
from .source import Source, ThreadedSource, rows_per_block, spans_of_size
from .stored_array import StoredArray, refuse_missing_chunks
from .transposed import TransposedSource

# A chunk that lies in two blocks is decompressed twice, so a block spans many, within these bounds.
_CHUNKS_PER_BLOCK = 16
_LEAST_BLOCK_VALUES, _MOST_BLOCK_VALUES = 2**20, 2**23
_MOST_DENSE_BLOCK_VALUES = 2**26
COLUMN_BATCH_VALUES = 2**24


def open_disk(x: Any) -> Source:
    """The reader for a dense array on disk, or for one of anndata's backed sparse matrices."""
    if not hasattr(x, "format"):
        return DiskDenseSource(x)
    if x.format == "csr":
        return DiskCsrSource(x.group, x.shape)
    columns = DiskCsrSource(x.group, x.shape[::-1])  # a CSC matrix is its transpose's CSR
    batches = spans_of_size(np.diff(columns.indptr), COLUMN_BATCH_VALUES)

    def read_columns(batch: slice) -> Any:
        return columns.read(range(batch.start, batch.stop)).to_scipy().T

    if len(batches) == 1:
        return CscSource(read_columns(batches[0]))
    return TransposedSource(read_columns, batches, x.shape, x.dtype)


class DiskCsrSource(ThreadedSource):
    """A group that holds `data`, `indices` and `indptr`."""

    def __init__(self, group: Any, shape: tuple[int, int]) -> None:
        self._data, self._indices = StoredArray(group["data"]), StoredArray(group["indices"])
        self.shape, self.dtype = shape, group["data"].dtype
        self.indptr = StoredArray(group["indptr"]).read(0, shape[0] + 1).astype(np.int64)
        if (np.diff(self.indptr) < 0).any() or self.indptr[-1] != group["data"].shape[0]:
            raise OSError("The sparse matrix on disk is incomplete: its parts do not agree. Copy or write it again.")
        n_values = np.clip(_CHUNKS_PER_BLOCK * self._data.chunk_rows, _LEAST_BLOCK_VALUES, _MOST_BLOCK_VALUES)
        self.block_rows = rows_per_block(int(n_values), self.indptr[-1], shape[0])

    def read(self, rows: range | Array) -> Rows:
        if not isinstance(rows, range):
            gaps = self.indptr[rows[1:]] - self.indptr[rows[:-1] + 1]
            runs = np.split(rows, np.flatnonzero(gaps > max(self._data.chunk_rows, 2**16)) + 1)
            return Rows.stack([self.read(range(run[0], run[-1] + 1)).take(run - run[0]) for run in runs])
        indptr = self.indptr[rows.start : rows.stop + 1]
        data, indices = (array.read(int(indptr[0]), int(indptr[-1])) for array in (self._data, self._indices))
        refuse_missing_chunks(data, indices, indptr - indptr[0], self._data.is_complete)
        return Rows(data, unsigned(indices), indptr - indptr[0], self.shape[1])


class DiskDenseSource(ThreadedSource):
    """A two-dimensional array."""

    def __init__(self, x: Any) -> None:
        self._x = StoredArray(x)
        self.shape, self.dtype = x.shape, x.dtype
        wanted = rows_per_block(_MOST_BLOCK_VALUES // 2, x.shape[1], 1)
        whole_chunks = max(wanted // self._x.chunk_rows, 1) * self._x.chunk_rows
        self.block_rows = min(whole_chunks, rows_per_block(_MOST_DENSE_BLOCK_VALUES, x.shape[1], 1))

    def read(self, rows: range | Array) -> DenseRows:
        first = int(rows[0])
        block = DenseRows(self._x.read(first, int(rows[-1]) + 1))
        return block if len(block) == len(rows) else block.take(np.asarray(rows) - first)
