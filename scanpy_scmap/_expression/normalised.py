"""M3Drop's input: values that are normalised and not logged."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from scanpy_scmap._blocks.rows import Block, Totals
from scanpy_scmap._types import Array, Flags, Vector

from .expression import Conversion, Expression
from .moments import Moments, gene_moments


@dataclass(frozen=True)
class Normalised:
    """Cells on a common linear scale, summarised."""

    expression: Expression
    """It knows its library size, so `as_normalised` takes no further pass."""
    moments: Moments
    genes: Flags
    """Those that take part: allowed, and detected in some cell."""


def summarise_normalised(expression: Expression, allowed: Flags) -> Normalised:
    """One pass. The median total is known only at its end, so counts are summed as shares and scaled then."""
    are_counts = expression.scale.kind == "counts"
    moments = gene_moments(expression, expression.as_linear(), as_shares=are_counts)
    if are_counts:
        size = expression.scale.target_sum or _median_total(moments.cell_totals)
        moments = replace(moments, total=moments.total * size, squares=moments.squares * size**2)
        expression = replace(expression, scale=replace(expression.scale, target_sum=size))
    return Normalised(expression, moments, allowed & (moments.n_detected > 0))


def as_normalised(expression: Expression, genes: Array | None = None) -> Conversion:
    """Counts are brought to their median total, which takes a pass; logs are un-logged; linear values stay."""
    linear = expression.as_linear(genes)
    if expression.scale.kind != "counts":
        return linear
    return replace(
        linear, per_total=True, factor=expression.scale.target_sum or _median_total(_cell_totals(expression))
    )


def _median_total(totals: Vector) -> float:
    """The median over the cells that are not empty."""
    return float(np.median(totals[totals > 0])) if totals.any() else 1.0


def _cell_totals(expression: Expression) -> Vector:
    no_genes = expression.as_linear(np.empty(0, np.intp))
    return np.concatenate(list(expression.map(partial(_totals, no_genes), "Summing cells")))


def _totals(no_genes: Conversion, block: Block, _: slice) -> Vector:
    totals = Totals(np.empty(len(block)))
    block.select(no_genes.selection, limit=no_genes.limit, totals=totals)
    return totals.out
