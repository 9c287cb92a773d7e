"""Blocks of cells. Dense or sparse, they turn into `Rows`, the one form in which methods see expression."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from scanpy_scmap._types import Array, Csr, Positions, Vector

from . import row_kernels as kernels
from .jit import read_only
from .simd import WORD


@dataclass(frozen=True)
class Selection:
    """A mapping from a block's columns to `n_slots` new ones, in the forms that kernels want."""

    columns: NDArray[np.uint32]
    """The kept columns, ascending."""
    wanted: NDArray[np.uint8]
    """For every column, 1 where it is kept. Padded to a power of two, so that a bit mask bounds any index."""
    slots: NDArray[np.uint32]
    """For every column, where it goes."""
    n_slots: int
    merges: bool
    """Whether some columns share a slot."""
    keeps_all: bool
    """Whether every column stays where it is."""

    @classmethod
    def from_slots(cls, slots: Array, n_slots: int) -> Selection:
        """From each column's new position, or -1 to drop it."""
        wanted = slots >= 0
        return cls(
            columns=np.flatnonzero(wanted).astype(np.uint32),
            wanted=np.append(wanted, np.zeros(2 ** len(slots).bit_length() - len(slots), np.uint8)),
            slots=np.maximum(slots, 0).astype(np.uint32),
            n_slots=n_slots,
            merges=bool(np.bincount(slots[wanted], minlength=1).max() > 1),
            keeps_all=np.array_equal(slots, np.arange(n_slots)),
        )

    @classmethod
    def of(cls, columns: Array, n_columns: int) -> Selection:
        """The given distinct columns, in the given order."""
        return cls.from_slots(positions_in(columns, n_columns), len(columns))

    def narrowed(self, slots: Array) -> Selection:
        """The given distinct slots of this selection, in the given order."""
        new_slots = np.full(len(self.slots), -1)
        new_slots[self.columns] = positions_in(slots, self.n_slots)[self.slots[self.columns]]
        return Selection.from_slots(new_slots, len(slots))


@dataclass(frozen=True)
class Totals:
    """Asks `select` for the sum of each row on the linear scale."""

    out: Vector
    summed: Selection | None = None
    """The columns to sum; all by default."""
    log_base: float | None = None


def roles_of(selection: Selection, totals: Totals | None) -> Array:
    """For each column, whether it is picked and whether it is summed, as bits."""
    summed = np.uint8(1) if totals is None or totals.summed is None else totals.summed.wanted
    return selection.wanted * kernels.PICKED | summed * kernels.SUMMED


def summing(totals: Totals | None) -> tuple[Vector, np.float32]:
    """The form in which kernels take the totals."""
    return (np.empty(0), np.float32(0)) if totals is None else (totals.out, np.float32(_ln(totals.log_base)))


def positions_in(chosen: Array, n: int) -> Positions:
    """For each of `range(n)`, its position in `chosen`, or -1."""
    positions = np.full(n, -1)
    positions[chosen] = np.arange(len(chosen))
    return positions


class BadValueError(ValueError):
    """A value that is negative, too large or not a number, by its position."""

    def __init__(self, row: int, column: int, value: float) -> None:
        super().__init__(row, column, value)
        self.row, self.column, self.value = row, column, value


def kernel_values(values: Array) -> Array:
    """Contiguous values, in one of the few types that kernels are compiled for."""
    dtype = values.dtype
    if dtype not in (np.float32, np.float64, np.int32):
        dtype = np.dtype(np.float32 if dtype.itemsize <= 2 else np.float64)
    return np.ascontiguousarray(values, dtype)


def largest_allowed(limit: float | None, dtype: np.dtype[Any]) -> Any:
    """`limit` in the values' own type, so that comparing them needs no conversion."""
    largest = np.iinfo(dtype).max if dtype.kind == "i" else float(np.finfo(dtype).max)
    return dtype.type(min(limit or 0, largest))


@dataclass(frozen=True)
class Rows:
    """Cells x genes, as the three arrays of a CSR matrix.

    Straight from a container, the arrays are as the user stored them. After `select` they are
    float64, uint32 and int64, and hold no zeros; a row's genes need not be in order.
    """

    data: Array
    indices: Array
    indptr: NDArray[np.int64]
    n_columns: int

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def arrays(self) -> Csr:
        """The form in which kernels take the rows."""
        return self.data, self.indices, self.indptr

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
    def gather(cls, parts: Iterable[Rows], n_rows: int, capacity: int = 0) -> Rows:
        """As `stack` for selected rows, copying each part as it arrives, so that memory holds the result once."""
        data: Array = np.empty(0)
        indices, indptr = np.empty(capacity, np.uint32), np.zeros(n_rows + 1, np.int64)
        row = n_values = n_columns = 0
        for part in parts:
            if len(part) == n_rows:
                return part
            if not row:
                data = np.empty(capacity, part.data.dtype)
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

    def to_dense(self, dtype: Any = np.float64) -> Array:
        """Selected rows as an array."""
        dense = np.zeros((len(self), self.n_columns), dtype)
        kernels.scatter(self.arrays, dense)
        return dense

    def take(self, rows: Array) -> Rows:
        """A copy of the given rows."""
        starts = self.indptr[rows]
        indptr = offsets(self.indptr[rows + 1] - starts)
        data, indices = (_copy_ranges(array, starts, indptr) for array in (self.data, self.indices))
        return Rows(data, indices, indptr, self.n_columns)

    def between(self, start: int, stop: int) -> Rows:
        """A view of consecutive rows."""
        indptr = self.indptr[start : stop + 1]
        entries = slice(indptr[0], indptr[-1])
        return Rows(self.data[entries], self.indices[entries], indptr - indptr[0], self.n_columns)

    def take_columns(self, columns: Array) -> Rows:
        """A copy of the given columns, unchecked."""
        return Rows.from_scipy(replace(self, data=kernel_values(self.data)).to_scipy()[:, columns])

    def n_by_column(self) -> NDArray[np.int64]:
        """How many of the selected rows have a value in each column."""
        counts = np.zeros(self.n_columns, np.int64)
        kernels.count_columns(self.indices, counts)
        return counts

    def totals(self) -> Vector:
        """The sum of each selected row."""
        return self.reduced(np.add, 0.0, np.float64)

    def reduced(self, function: np.ufunc, if_empty: float, dtype: Any = None) -> Array:
        """One number for each selected row."""
        filled = self.indptr[1:] > self.indptr[:-1]
        results = np.full(len(self), if_empty, dtype or self.data.dtype)
        results[filled] = function.reduceat(self.data, self.indptr[:-1][filled], dtype=dtype)
        return results

    def select(self, selection: Selection, *, limit: float | None = None, totals: Totals | None = None) -> Rows:
        """The selected columns, in the clean form that kernels expect.

        With a `limit`, every value of every column must lie between 0 and it.
        """
        values = kernel_values(self.data)
        capacity = min(len(values), len(self) * len(selection.columns)) + 1
        data, indices = np.empty(capacity), np.empty(capacity, np.uint32)
        indptr = np.zeros(len(self) + 1, np.int64)
        problem, row = kernels.select(
            (read_only(values), read_only(self.indices), read_only(self.indptr)),
            (roles_of(selection, totals), selection.slots, selection.keeps_all),
            (limit is not None, largest_allowed(limit, values.dtype)),
            summing(totals),
            (np.empty(self.n_columns + WORD, np.uint8), np.full(self.n_columns, -1)),
            (data, indices, indptr),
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
        kernels.merge(self.arrays, np.full(self.n_columns, -1), (data, indices, indptr))
        return Rows(data[: indptr[-1]], indices[: indptr[-1]], indptr, self.n_columns)

    def rescaled(
        self,
        factors: Vector | float = 1.0,
        *,
        from_base: float | None = None,
        to_base: float | None = None,
        dtype: type[np.floating[Any]] = np.float64,
    ) -> Rows:
        """Selected rows un-logged, multiplied by each cell's factor, and logged; a base of None is linear."""
        per_cell, data = np.full(len(self), factors, np.float64), np.empty(len(self.data), dtype)
        if to_base is not None:
            kernels.rescale_to_logs(self.data, self.indptr, per_cell, _ln(from_base), _ln(to_base), data)
        elif dtype == np.float32:
            kernels.rescale_to_single(self.data, self.indptr, per_cell, np.float32(_ln(from_base)), data)
        else:
            kernels.rescale(self.data, self.indptr, per_cell, _ln(from_base), data)
        return replace(self, data=data)


def offsets(lengths: Array) -> NDArray[np.int64]:
    """The `indptr` of rows with these lengths."""
    indptr = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=indptr[1:])
    return indptr


def unsigned(indices: Array) -> Array:
    """The same indices as unsigned integers, which numba need not check for negative values."""
    if indices.itemsize < 4:
        return indices.astype(np.uint32)
    return np.ascontiguousarray(indices).view(f"u{indices.itemsize}")


def _ln(base: float | None) -> float:
    """How kernels take the base of logs; 0 stands for linear values."""
    return 0.0 if base is None else math.log(base)


def _grown(array: Array, size: int) -> Array:
    grown = np.empty(size, array.dtype)
    grown[: len(array)] = array
    return grown


def _copy_ranges(array: Array, starts: NDArray[np.int64], indptr: NDArray[np.int64]) -> Array:
    # Copied as bytes, so that one compiled kernel serves every type.
    copy = np.empty(indptr[-1], array.dtype)
    source = read_only(np.ascontiguousarray(array).view(np.uint8))
    kernels.copy_ranges(source, starts * array.itemsize, indptr * array.itemsize, copy.view(np.uint8))
    return copy


@dataclass(frozen=True)
class DenseRows:
    """Cells x genes, as the user stored them."""

    x: Array

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: Array) -> DenseRows:
        """A copy of the given rows."""
        return DenseRows(self.x[rows])

    def take_columns(self, columns: Array) -> DenseRows:
        """A copy of the given columns."""
        return DenseRows(self.x.take(columns, axis=1))

    def select(self, selection: Selection, *, limit: float | None = None, totals: Totals | None = None) -> Rows:
        """As `Rows.select`."""
        x = read_only(kernel_values(self.x))
        largest, as_bits = largest_allowed(limit, x.dtype), f"u{x.itemsize}"
        capacity = len(x) * len(selection.columns)
        data, indices, indptr = np.empty(capacity), np.empty(capacity, np.uint32), np.zeros(len(x) + 1, np.int64)
        problem, row = kernels.select_dense(
            (x, x.view(as_bits)),
            (roles_of(selection, totals), selection.columns, selection.slots),
            (limit is not None, largest, largest.view(as_bits)),
            summing(totals),
            np.empty(len(selection.columns), np.uint32),
            (data, indices, indptr),
        )
        if problem == kernels.BAD_VALUE:
            column = int(np.argmin(np.isfinite(x[row]) & (x[row] >= 0) & (x[row] <= limit)))
            raise BadValueError(row, column, float(x[row, column]))
        return Rows(data[: indptr[-1]], indices[: indptr[-1]], indptr, selection.n_slots)


Block = Rows | DenseRows
