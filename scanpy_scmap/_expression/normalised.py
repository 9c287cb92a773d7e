"""The input of M3Drop and of the selectors that it is compared with."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from .moments import gene_moments
from .totals import median_total

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from .expression import Expression
    from .moments import Moments


@dataclass(frozen=True)
class Normalised:
    """Cells on a common linear scale, summarised."""

    expression: Expression
    """It knows its library size, so `as_normalised` takes no further pass."""
    moments: Moments
    genes: NDArray[np.bool_]
    """Those that take part: allowed, and detected in some cell."""


def summarise_normalised(expression: Expression, allowed: NDArray[np.bool_]) -> Normalised:
    """One pass. The median total is known only at its end, so counts are summed as shares and scaled then."""
    are_counts = expression.scale.kind == "counts"
    moments = gene_moments(expression, expression.as_linear(), as_shares=are_counts)
    if are_counts:
        size = expression.scale.target_sum or median_total(moments.cell_totals)
        moments = replace(moments, total=moments.total * size, squares=moments.squares * size**2)
        expression = replace(expression, scale=replace(expression.scale, target_sum=size))
    return Normalised(expression, moments, allowed & (moments.n_detected > 0))
