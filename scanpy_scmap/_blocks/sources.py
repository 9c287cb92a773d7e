"""How each container gives up a few of its rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from scipy import sparse

from .csc import CscSource
from .dense import Block, DenseRows
from .rows import Rows, unsigned

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Large enough to hide Python's cost per block, small enough to stay in the processor's cache.
SPARSE_BLOCK_VALUES = 2**20
DENSE_BLOCK_VALUES = 2**22
MOST_BLOCK_ROWS = 4096


class Source(Protocol):
    """A container of cells x genes."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    block_rows: int
    random_access: bool
    """Whether scattered rows cost no more than neighbouring ones. If not, `read` gets them in order."""

    def read(self, rows: range | NDArray[Any]) -> Block:
        """The given rows."""


def rows_per_block(values_per_block: int, n_values: int, n_rows: int) -> int:
    """How many average rows hold about `values_per_block` values."""
    return int(np.clip(values_per_block * n_rows // max(n_values, 1), 1, MOST_BLOCK_ROWS))


class DenseSource:
    """An array in memory."""

    random_access = True

    def __init__(self, x: NDArray[Any]) -> None:
        self._x = np.asarray(x)
        self.shape, self.dtype = (x.shape[0], x.shape[1]), x.dtype
        self.block_rows = rows_per_block(DENSE_BLOCK_VALUES, x.size, len(x))

    def read(self, rows: range | NDArray[Any]) -> Block:
        return DenseRows(self._x[rows.start : rows.stop] if isinstance(rows, range) else self._x[rows])


class CsrSource:
    """A CSR matrix in memory."""

    random_access = True

    def __init__(self, x: Any) -> None:
        self._x = x
        self.shape, self.dtype = x.shape, x.dtype
        self.block_rows = rows_per_block(SPARSE_BLOCK_VALUES, x.nnz, x.shape[0])

    def read(self, rows: range | NDArray[Any]) -> Block:
        if not isinstance(rows, range):
            first = int(rows.min())
            return self.read(range(first, int(rows.max()) + 1)).take(rows - first)
        indptr = self._x.indptr[rows.start : rows.stop + 1].astype(np.int64)
        entries = slice(indptr[0], indptr[-1])
        return Rows(self._x.data[entries], unsigned(self._x.indices[entries]), indptr - indptr[0], self.shape[1])


def open_source(x: Any) -> Source:
    """The reader that suits `x`."""
    if x.dtype.kind not in "biuf":
        raise TypeError(f"The matrix holds values of type {x.dtype}, not numbers. Convert it with .astype('float32').")
    if isinstance(x, np.ndarray):
        return DenseSource(x)
    if sparse.issparse(x):
        return CscSource(x) if x.format == "csc" else CsrSource(x.tocsr())
    raise TypeError(f"A matrix of type {type(x).__name__} cannot be read. Use a NumPy array or a SciPy CSR matrix.")
