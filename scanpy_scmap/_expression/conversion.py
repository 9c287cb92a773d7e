"""From a block as stored to the genes and the scale that a method wants."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._blocks.rows import Block, Rows, Selection, Totals
from scanpy_scmap._types import Positions


@dataclass(frozen=True)
class Conversion:
    """Checks a block, picks its genes, sums duplicates on the linear scale and normalises."""

    selection: Selection
    limit: float
    """The largest value that the matrix's scale allows."""
    from_base: float | None = None
    to_base: float | None = None
    factor: float = 1.0
    """Multiplies the linear values."""
    per_total: bool = False
    """Whether they are also divided by their cell's total."""
    summed: Selection | None = None
    """The columns that make up that total; all by default."""
    dtype: type[np.floating[Any]] = np.float64

    def __call__(self, block: Block) -> Rows:
        totals = Totals(np.empty(len(block)), self.summed, self.from_base) if self.per_total else None
        rows = block.select(self.selection, limit=self.limit, totals=totals)
        factors = self.factor if totals is None else factors_to(self.factor, totals.out)
        from_base = self.from_base
        if self.selection.merges:
            rows, from_base = rows.rescaled(from_base=from_base).merged(), None
        if from_base == self.to_base and totals is None and self.factor == 1:
            return rows
        return rows.rescaled(factors, from_base=from_base, to_base=self.to_base, dtype=self.dtype)

    def narrowed(self, genes: Positions) -> Conversion:
        """The same values for some of these genes, in the given order."""
        return replace(self, selection=self.selection.narrowed(genes))


def factors_to(target_sum: float, totals: NDArray[np.float64]) -> NDArray[np.float64]:
    """What brings each cell's total to `target_sum`; empty cells stay empty."""
    return target_sum / np.where(totals > 0, totals, 1)
