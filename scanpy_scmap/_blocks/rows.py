"""Sparse blocks of cells: the one form in which every method sees expression."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from . import row_kernels as kernels
from .jit import read_only
from .selection import BadValueError, kernel_values, largest_allowed

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from numpy.typing import NDArray

    from .selection import Selection


@dataclass(frozen=True)
class Rows:
    """Cells x genes, as the three arrays of a CSR matrix.

    Straight from a container, the arrays are as the user stored them. After `select` they are
    float64, uint32 and int64, and hold no zeros; a row's genes need not be in order.
    """

    data: NDArray[Any]
    indices: NDArray[Any]
    indptr: NDArray[np.int64]
    n_columns: int

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @classmethod
    def from_scipy(cls, x: Any) -> Rows:
        """Share the arrays of a CSR matrix."""
        return cls(x.data[: x.nnz], unsigned(x.indices[: x.nnz]), x.indptr.astype(np.int64), x.shape[1])

    @classmethod
    def stack(cls, parts: Sequence[Rows]) -> Rows:
        """The parts' cells, one part below the other."""
        if len(parts) == 1:
            return parts[0]
        lengths = np.concatenate([np.diff(part.indptr) for part in parts])
        data = np.concatenate([part.data for part in parts])
        indices = np.concatenate([part.indices for part in parts])
        return cls(data, indices, offsets(lengths), parts[0].n_columns)

    @classmethod
    def gather(cls, parts: Iterable[Rows], n_rows: int, dtype: type = np.float64) -> Rows:
        """As `stack` for selected rows, copying each part as it arrives, so that memory holds the result once."""
        data: NDArray[Any] = np.empty(0, dtype)
        indices, indptr = np.empty(0, np.uint32), np.zeros(n_rows + 1, np.int64)
        row = n_values = n_columns = 0
        for part in parts:
            if len(part) == n_rows:
                return part
            start, n_values, row, n_columns = n_values, n_values + len(part.data), row + len(part), part.n_columns
            if n_values > len(data):
                expected = min(int(n_values * n_rows / row * 1.25), n_values + (n_rows - row) * n_columns)
                data, indices = (_grown(array[:start], expected) for array in (data, indices))
            data[start:n_values], indices[start:n_values] = part.data, part.indices
            indptr[row - len(part) : row + 1] = start + part.indptr
        return cls(data[:n_values], indices[:n_values], indptr, n_columns)

    def to_scipy(self) -> Any:
        """A CSR array that shares these values."""
        indices = self.indices.view(f"i{self.indices.itemsize}")
        indptr = self.indptr.astype(indices.dtype if len(indices) < 2**31 else np.int64)
        return sparse.csr_array((self.data, indices, indptr), shape=(len(self), self.n_columns))

    def to_dense(self, dtype: Any = np.float64) -> NDArray[Any]:
        """Selected rows as an array."""
        dense = np.zeros((len(self), self.n_columns), dtype)
        kernels.scatter(self.data, self.indices, self.indptr, dense)
        return dense

    def take(self, rows: NDArray[Any]) -> Rows:
        """A copy of the given rows."""
        starts = self.indptr[rows]
        indptr = offsets(self.indptr[rows + 1] - starts)
        data, indices = (_copy_ranges(array, starts, indptr) for array in (self.data, self.indices))
        return Rows(data, indices, indptr, self.n_columns)

    def take_columns(self, columns: NDArray[Any]) -> Rows:
        """A copy of the given columns, unchecked."""
        return Rows.from_scipy(replace(self, data=kernel_values(self.data)).to_scipy()[:, columns])

    def totals(self) -> NDArray[np.float64]:
        """The sum of each selected row."""
        return kernels.row_sums(self.data, self.indptr)

    def select(
        self, selection: Selection, *, limit: float | None = None, totals: NDArray[np.float64] | None = None
    ) -> Rows:
        """The selected columns, in the clean form that kernels expect.

        With a `limit`, every value of every column must lie between 0 and it.
        `totals` receives each row's sum over all columns.
        """
        values = kernel_values(self.data)
        capacity = min(len(values), len(self) * len(selection.columns))
        data, indices = np.empty(capacity), np.empty(capacity, np.uint32)
        indptr = np.zeros(len(self) + 1, np.int64)
        problem, row = kernels.select(
            (read_only(values), read_only(self.indices), read_only(self.indptr)),
            (selection.wanted, selection.slots, selection.keeps_all),
            (limit is not None, largest_allowed(limit, values.dtype)),
            (data, indices, indptr, np.empty(0) if totals is None else totals),
        )
        if problem == kernels.BAD_INDEX:
            if self.indices.max() < self.n_columns:
                return replace(self, data=values).merged().select(selection, limit=limit, totals=totals)
            raise ValueError("The sparse matrix is damaged: it names genes beyond its last. Read or write it again.")
        if problem == kernels.BAD_VALUE:
            in_row = values[self.indptr[row] : self.indptr[row + 1]]
            first = self.indptr[row] + np.argmin(np.isfinite(in_row) & (in_row >= 0) & (in_row <= limit))
            raise BadValueError(row, int(self.indices[first]), float(values[first]))
        return Rows(data[: indptr[-1]], indices[: indptr[-1]], indptr, selection.n_slots)

    def merged(self) -> Rows:
        """A copy in which entries of the same cell and gene are summed."""
        data, indices, indptr = np.empty(len(self.data)), np.empty(len(self.data), np.uint32), self.indptr.copy()
        kernels.merge((self.data, self.indices, self.indptr), self.n_columns, (data, indices, indptr))
        return Rows(data[: indptr[-1]], indices[: indptr[-1]], indptr, self.n_columns)

    def rescaled(
        self,
        factors: NDArray[np.float64] | float = 1.0,
        *,
        from_base: float | None = None,
        to_base: float | None = None,
    ) -> Rows:
        """Selected rows un-logged, multiplied by each cell's factor, and logged; a base of None is linear."""
        per_cell = np.full(len(self), factors, np.float64)
        ln_from, ln_to = (0.0 if base is None else float(np.log(base)) for base in (from_base, to_base))
        return replace(self, data=kernels.rescale(self.data, self.indptr, per_cell, ln_from, ln_to))


def offsets(lengths: NDArray[Any]) -> NDArray[np.int64]:
    """The `indptr` of rows with these lengths."""
    indptr = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=indptr[1:])
    return indptr


def unsigned(indices: NDArray[Any]) -> NDArray[Any]:
    """The same indices in a type that spares numba its checks for negative ones."""
    if indices.itemsize < 4:
        return indices.astype(np.uint32)
    return np.ascontiguousarray(indices).view(f"u{indices.itemsize}")


def _grown(array: NDArray[Any], size: int) -> NDArray[Any]:
    grown = np.empty(size, array.dtype)
    grown[: len(array)] = array
    return grown


def _copy_ranges(array: NDArray[Any], starts: NDArray[np.int64], indptr: NDArray[np.int64]) -> NDArray[Any]:
    # Copied as bytes, so that one compiled kernel serves every type.
    copy = np.empty(indptr[-1], array.dtype)
    source = read_only(np.ascontiguousarray(array).view(np.uint8))
    kernels.copy_ranges(source, starts * array.itemsize, indptr * array.itemsize, copy.view(np.uint8))
    return copy
