"""What every selector returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scanpy_scmap._expression.moments import GeneStatistics
from scanpy_scmap._messages import control
from scanpy_scmap._types import Array, Flags, Positions, Vector


@dataclass(frozen=True)
class Ranking:
    """A selector's score for every gene; NaN for those that take no part."""

    score: Vector
    order: Positions
    """The genes that take part, best first."""
    statistics: GeneStatistics
    fit: dict[str, Any] = field(default_factory=dict)
    pval: Vector | None = None
    details: dict[str, Array] = field(default_factory=dict)
    """Per-gene results that only this selector has."""


def highest_first(score: Vector) -> Positions:
    """The genes that have a score, by falling score and then by gene order."""
    scored = np.flatnonzero(~np.isnan(score))
    return scored[np.argsort(-score[scored], kind="stable")]


def positions(order: Positions, n_genes: int) -> Vector:
    """Each gene's place in `order`, from 1; NaN for the others."""
    places = np.full(n_genes, np.nan)
    places[order] = np.arange(1, len(order) + 1)
    return places


def spread(values: Array, where: Flags) -> Vector:
    """The values at the places where `where` is True, and NaN between them."""
    everywhere = np.full(len(where), np.nan)
    everywhere[where] = values
    return everywhere


def require_genes(genes: Flags, least: int, method: str, kind: str = "detected") -> None:
    """Refuse a method that is left with too few genes."""
    if genes.sum() < least:
        raise ValueError(
            f"The {method} method needs at least {least} {kind} genes, and found {genes.sum()}. "
            "Check mask, mask_obs and the filters applied so far."
        )


def genes_with_some_zeros(statistics: GeneStatistics, allowed: Flags, n_cells: int) -> Flags:
    """The allowed genes that are zero in some cells but not all. Refuses too few to fit a curve to."""
    genes = allowed & (statistics.dropout_rate > 0) & (statistics.dropout_rate < 1)
    if genes.sum() < 3 or np.ptp(statistics.mean[genes]) == 0:
        raise ValueError(
            "Dropout-based selection needs genes that are zero in some cells and not in others, and found "
            f"{genes.sum()} in {n_cells:,} cells. Bulk and imputed data have no such zeros: use "
            f"{control('tl.annotate')}, which needs no selection."
        )
    return genes
