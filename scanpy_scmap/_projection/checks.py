"""Warnings for results that are valid but suggest a poor reference or input."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._blocks.matrix import spread_sample
from scanpy_scmap._blocks.rows import positions_in
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.genes import first_rows
from scanpy_scmap._expression.labels import Labels
from scanpy_scmap._expression.matching import GeneMatch
from scanpy_scmap._messages import control, warn
from scanpy_scmap._projection.markers.labeller import nearest_types
from scanpy_scmap._projection.markers.twins import twin_types

from .engine import default_threshold, label_cells, make_labeller
from .index import Index
from .labelling import REASONS, Settings

_SELF_CHECK_CELLS, _LISTED_PAIRS = 128, 5
_ADVICE = {
    "low_similarity": "They resemble no reference type: check that the reference covers this tissue and species.",
    "ambiguous": "They lie between reference types: try coarser labels, or look at their nearest types.",
    "no_signal": "They express none of the genes in use: filter out empty cells, and check the matrix.",
}


def unassigned_advice(reasons: NDArray[np.int8], method: str) -> str | None:
    """Why more than half of the cells got no label, if that is so."""
    counts = np.bincount(reasons[reasons >= 0], minlength=len(REASONS))
    if counts.sum() <= len(reasons) / 2:
        return None
    reason = REASONS[counts.argmax()]
    return (
        f"{counts.sum() / len(reasons):.0%} of the cells are unassigned, most often for the reason {reason!r}. "
        f"{_ADVICE[reason]}{'' if reason == 'no_signal' else _other_method(method)}"
    )


def warn_if_unable_to_label_itself(index: Index, reference: Expression, labels: Labels) -> None:
    """Label a sample of the reference with its own index, and warn if most labels are wrong."""
    cells = spread_sample(reference.n_obs, _SELF_CHECK_CELLS)
    sample = reference.take(cells)
    targets = positions_in(first_rows(sample.genes.names, index.genes.names), sample.n_genes)
    match = GeneMatch(sample.genes, index.genes, targets)
    if index.method == "markers":  # a cell on its own is often too faint to be sure of, in a sound reference too
        nearest = nearest_types(index, sample.aligned(match), match)
        reasons = np.where(nearest < 0, REASONS.index("no_signal"), -1).astype(np.int8)
    else:
        labeller = make_labeller(replace(index, tree=None), sample, match, Settings(flavor="bioconductor", min_genes=1))
        [(_, matches)] = label_cells(sample, [labeller])
        nearest, reasons = matches.nearest.astype(np.intp), matches.reasons(default_threshold(index.method))
    share_right = np.mean((reasons < 0) & (nearest == labels.codes[cells]))
    if share_right >= 0.5:
        return
    outcomes = np.bincount(reasons[(reasons >= 0) | (nearest != labels.codes[cells])] + 1)
    leading = "get another type" if outcomes.argmax() == 0 else f"are unassigned ({REASONS[outcomes.argmax() - 1]})"
    warn(
        f"This index gives only {share_right:.0%} of the reference's own cells their label; most of the rest "
        f"{leading}. Check that .obs[{labels.column!r}] holds cell types, or try coarser ones."
        f"{_other_method(index.method)}"
    )


def warn_of_twin_types(index: Index, labels: Labels) -> None:
    """Name the types of a marker index that seem to be one."""
    if len(pairs := twin_types(index, np.bincount(labels.codes))):
        named = "; ".join(f"{first!r} and {second!r}" for first, second in pairs[:_LISTED_PAIRS])
        more = f"; and {len(pairs) - _LISTED_PAIRS:,} more pairs" if len(pairs) > _LISTED_PAIRS else ""
        warn(
            f"In .obs[{labels.column!r}], these seem to be one type, by name or by expression: {named}{more}. Query "
            "cells will be split between them, or be unassigned as ambiguous. If they are one, give them one name."
        )


def _other_method(method: str) -> str:
    if method == "markers":
        return ""
    return (
        " The published method also rejects good cells across protocols, and on shallow counts: "
        f"try {control('tl.annotate')}."
    )
