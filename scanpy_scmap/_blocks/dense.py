"""Dense blocks of cells, which turn into `Rows` on selection."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import row_kernels as kernels
from .jit import read_only
from .rows import Rows
from .selection import BadValueError, kernel_values, largest_allowed

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from .selection import Selection


@dataclass(frozen=True)
class DenseRows:
    """Cells x genes, as the user stored them."""

    x: NDArray[Any]

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: NDArray[Any]) -> DenseRows:
        """A copy of the given rows."""
        return DenseRows(self.x[rows])

    def take_columns(self, columns: NDArray[Any]) -> DenseRows:
        """A copy of the given columns."""
        return DenseRows(self.x.take(columns, axis=1))

    def select(
        self, selection: Selection, *, limit: float | None = None, totals: NDArray[np.float64] | None = None
    ) -> Rows:
        """As `Rows.select`."""
        x = read_only(kernel_values(self.x))
        largest, as_bits = largest_allowed(limit, x.dtype), f"u{x.itemsize}"
        capacity = len(x) * len(selection.columns)
        data, indices, indptr = np.empty(capacity), np.empty(capacity, np.uint32), np.zeros(len(x) + 1, np.int64)
        problem, row = kernels.select_dense(
            (x, x.view(as_bits)),
            (selection.columns, selection.slots),
            (limit is not None, largest, largest.view(as_bits)),
            (data, indices, indptr, np.empty(0) if totals is None else totals),
        )
        if problem == kernels.BAD_VALUE:
            column = int(np.argmin(np.isfinite(x[row]) & (x[row] >= 0) & (x[row] <= limit)))
            raise BadValueError(row, column, float(x[row, column]))
        return Rows(data[: indptr[-1]], indices[: indptr[-1]], indptr, selection.n_slots)


Block = Rows | DenseRows
