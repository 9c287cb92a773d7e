"""M3Drop's input: normalised, and not logged."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from scanpy_scmap._blocks.dense import Block

    from .conversion import Conversion
    from .expression import Expression


def as_normalised(expression: Expression, genes: NDArray[Any] | None = None) -> Conversion:
    """Counts are brought to their median total, which takes a pass; logs are un-logged; linear values stay."""
    linear = expression.as_linear(genes)
    if expression.scale.kind != "counts":
        return linear
    return replace(linear, per_total=True, factor=expression.scale.target_sum or median_total(cell_totals(expression)))


def cell_totals(expression: Expression) -> NDArray[np.float64]:
    """Each cell's sum of stored values, over all genes."""
    no_genes = expression.as_linear(np.empty(0, np.intp), guess_base=True)
    return np.concatenate(list(expression.map(partial(_totals, no_genes), "Summing cells")))


def median_total(totals: NDArray[np.float64]) -> float:
    """The median over the cells that are not empty."""
    return float(np.median(totals[totals > 0])) if totals.any() else 1.0


def _totals(no_genes: Conversion, block: Block, _: slice) -> NDArray[np.float64]:
    totals = np.empty(len(block))
    block.select(no_genes.selection, limit=no_genes.limit, totals=totals)
    return totals
