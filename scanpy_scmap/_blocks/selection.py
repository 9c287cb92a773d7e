"""Which columns of a block to keep, and which values to accept."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray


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
    def from_slots(cls, slots: NDArray[Any], n_slots: int) -> Selection:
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
    def of(cls, columns: NDArray[Any], n_columns: int) -> Selection:
        """The given distinct columns, in the given order."""
        return cls.from_slots(positions_in(columns, n_columns), len(columns))


def positions_in(chosen: NDArray[Any], n: int) -> NDArray[np.intp]:
    """For each of `range(n)`, its position in `chosen`, or -1."""
    positions = np.full(n, -1)
    positions[chosen] = np.arange(len(chosen))
    return positions


class BadValueError(ValueError):
    """A value that is negative, too large or not a number, by its position."""

    def __init__(self, row: int, column: int, value: float) -> None:
        super().__init__(row, column, value)
        self.row, self.column, self.value = row, column, value


def kernel_values(values: NDArray[Any]) -> NDArray[Any]:
    """Contiguous values, in one of the few types that kernels are compiled for."""
    dtype = values.dtype
    if dtype not in (np.float32, np.float64, np.int32):
        dtype = np.dtype(np.float32 if dtype.itemsize <= 2 else np.float64)
    return np.ascontiguousarray(values, dtype)


def largest_allowed(limit: float | None, dtype: np.dtype[Any]) -> Any:
    """`limit` in the values' own type, so that comparing them needs no conversion."""
    largest = np.iinfo(dtype).max if dtype.kind == "i" else float(np.finfo(dtype).max)
    return dtype.type(min(limit or 0, largest))
