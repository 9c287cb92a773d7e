"""What every selector returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from .statistics import GeneStatistics


@dataclass(frozen=True)
class Ranking:
    """A selector's verdict on every gene; NaN for those that take no part."""

    score: NDArray[np.float64]
    order: NDArray[np.intp]
    """The genes that take part, best first."""
    statistics: GeneStatistics
    fit: dict[str, Any] = field(default_factory=dict)
    pval: NDArray[np.float64] | None = None
    details: dict[str, NDArray[Any]] = field(default_factory=dict)
    """Per-gene results that only this selector has."""


def highest_first(score: NDArray[np.float64]) -> NDArray[np.intp]:
    """The genes that have a score, by falling score and then by gene order."""
    scored = np.flatnonzero(~np.isnan(score))
    return scored[np.argsort(-score[scored], kind="stable")]


def positions(order: NDArray[np.intp], n_genes: int) -> NDArray[np.float64]:
    """Each gene's place in `order`, from 1; NaN for the others."""
    places = np.full(n_genes, np.nan)
    places[order] = np.arange(1, len(order) + 1)
    return places


def spread(values: NDArray[Any], where: NDArray[np.bool_]) -> NDArray[np.float64]:
    """The values at the places where `where` is True, and NaN between them."""
    everywhere = np.full(len(where), np.nan)
    everywhere[where] = values
    return everywhere


def require_genes(genes: NDArray[np.bool_], least: int, method: str, kind: str = "detected") -> None:
    """Refuse a method that is left with too few genes."""
    if genes.sum() < least:
        raise ValueError(
            f"The {method} method needs at least {least} {kind} genes, and found {genes.sum()}. "
            "Check mask, mask_obs and the filters applied so far."
        )
