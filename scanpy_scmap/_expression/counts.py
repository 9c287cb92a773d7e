"""DANB's input: whole counts, rounded up or recovered from normalised values."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._blocks.rows import Block, Rows
from scanpy_scmap._messages import control, listing, logger
from scanpy_scmap._types import Array, Vector

from .expression import SAMPLE_CELLS, Conversion, Expression
from .moments import Moments, gene_moments

# The share that float32 arithmetic may have added to a whole count, which must not round it up to the next.
_NOISE = 1e-6
# How far a recovered count may lie from a whole number: a constant, and a share of the count.
_SLACK, _RELATIVE_SLACK = 0.1, 1e-3


@dataclass(frozen=True)
class AsCounts:
    """A conversion to whole counts. A cell whose counts cannot be recovered comes out as NaN."""

    linear: Conversion
    recovers: bool
    """Whether each cell's smallest value stands for a count of 1."""

    def __call__(self, block: Block) -> Rows:
        rows = self.linear(block)  # a copy, so it can be changed in place
        if self.recovers:
            _divide_by_smallest(rows.data, rows.indptr)
        else:
            _round_up(rows.data)
        return rows


@dataclass(frozen=True)
class Counts:
    """Cells as whole counts, summarised."""

    expression: Expression
    conversion: AsCounts
    moments: Moments


def summarise_counts(expression: Expression) -> Counts:
    """One pass, which refuses values that cannot be counts."""
    conversion = AsCounts(expression.as_linear(), _needs_recovery(expression))
    moments = gene_moments(expression, conversion)
    _refuse_unrecovered(expression, moments.cell_totals)
    if conversion.recovers:
        logger.info("Recovered counts by dividing each cell by its smallest value.")
    return Counts(expression, conversion, moments)


def _needs_recovery(expression: Expression) -> bool:
    """Tell normalised values from fractional counts, on a sample. Most fractional counts lie near whole numbers."""
    if expression.scale.kind == "counts":
        return False
    sample = expression.sample(SAMPLE_CELLS)
    values = sample.load(sample.as_linear()).data
    totals = sample.load(AsCounts(sample.as_linear(), recovers=True)).totals()
    if _are_rounded_decimals(values):
        totals[:] = np.nan
    near_whole = np.abs(values - np.maximum(np.round(values), 1)) < _SLACK
    if expression.scale.kind == "linear" and np.isnan(totals).any() and near_whole.mean() > 0.5:
        logger.info("Took the values for fractional counts, and rounded them up.")
        return False
    _refuse_unrecovered(sample, totals)
    return True


def _are_rounded_decimals(values: Vector) -> bool:
    """Values kept to two decimals are all multiples of 0.01, without 0.01 being a count."""
    unit = values.min(initial=1)
    is_decimal = unit < 0.5 and abs(math.remainder(math.log10(unit), 1)) < 1e-5
    return bool(is_decimal and (np.abs(values / unit - np.round(values / unit)) < _SLACK).mean() > 0.99)


def _refuse_unrecovered(expression: Expression, totals: Vector) -> None:
    failed = np.flatnonzero(np.isnan(totals))
    if len(failed):
        names = expression.obs_names[failed if expression.cells is None else expression.cells[failed]]
        raise ValueError(
            f"This method needs counts, and they cannot be recovered from {expression}: in {len(failed):,} of "
            f"{len(totals):,} cells checked ({listing(names, 3)}), the values are not whole multiples of a count of 1. "
            "That is so for TPM, RPKM and corrected values, and after cutting genes away. Choose a matrix of counts "
            f"with {control('use')}, or set {control('scale', 'counts')} if these are fractional counts, which are "
            "then rounded up."
        )


@kernel
def _round_up(data: Array) -> None:
    for k in range(len(data)):
        data[k] = np.ceil(data[k] - min(_NOISE * data[k], _SLACK))


@kernel
def _divide_by_smallest(data: Array, indptr: Array) -> None:
    for row in range(len(indptr) - 1):
        values = data[indptr[row] : indptr[row + 1]]
        smallest, whole = np.inf, True
        for k in range(len(values)):
            smallest = min(smallest, values[k])
        for k in range(len(values)):
            ratio = values[k] / smallest
            values[k] = np.rint(ratio)
            whole &= abs(ratio - values[k]) <= _SLACK + _RELATIVE_SLACK * ratio
        if not whole:
            values[0] = np.nan
