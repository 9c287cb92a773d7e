"""Matrices in memory that are stored by row."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from scanpy_scmap._blocks.dense import DenseRows
from scanpy_scmap._blocks.rows import Rows, unsigned

from .source import ThreadedSource, rows_per_block

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Large enough to hide Python's cost per block, small enough to stay in the processor's cache.
_SPARSE_BLOCK_VALUES = 2**21
_DENSE_BLOCK_VALUES = 2**22


class DenseSource(ThreadedSource):
    """A NumPy array."""

    random_access = True

    def __init__(self, x: NDArray[Any]) -> None:
        self._x = np.asarray(x)
        self.shape, self.dtype = (x.shape[0], x.shape[1]), x.dtype
        self.block_rows = rows_per_block(_DENSE_BLOCK_VALUES, x.size, len(x))

    def read(self, rows: range | NDArray[Any]) -> DenseRows:
        return DenseRows(self._x[rows.start : rows.stop] if isinstance(rows, range) else self._x[rows])


class CsrSource(ThreadedSource):
    """A CSR matrix."""

    random_access = True

    def __init__(self, x: Any) -> None:
        self._rows = Rows(x.data, unsigned(x.indices), x.indptr.astype(np.int64), x.shape[1])
        self.shape, self.dtype = x.shape, x.dtype
        self.block_rows = rows_per_block(_SPARSE_BLOCK_VALUES, x.nnz, x.shape[0])

    def read(self, rows: range | NDArray[Any]) -> Rows:
        if not isinstance(rows, range):
            return self._rows.take(rows)
        indptr = self._rows.indptr[rows.start : rows.stop + 1]
        entries = slice(indptr[0], indptr[-1])
        return Rows(self._rows.data[entries], self._rows.indices[entries], indptr - indptr[0], self.shape[1])
