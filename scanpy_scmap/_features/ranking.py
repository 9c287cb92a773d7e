"""What every selector returns, and how genes are picked from it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from .statistics import GeneStatistics

DEFAULT_TOP_GENES = 500


@dataclass(frozen=True)
class Ranking:
    """A selector's verdict on every gene; NaN for those that take no part."""

    score: NDArray[np.float64]
    order: NDArray[np.intp]
    """The genes that take part, best first."""
    statistics: GeneStatistics
    fit: dict[str, Any] = field(default_factory=dict)

    def columns(self, n_selected: int) -> dict[str, NDArray[Any]]:
        """The per-gene results, with the best `n_selected` flagged."""
        rank = np.full(len(self.score), np.nan)
        rank[self.order] = np.arange(1, len(self.order) + 1)
        return {
            "feature": rank <= n_selected,
            "score": self.score,
            "rank": rank,
            "mean": self.statistics.mean,
            "dropout_rate": self.statistics.dropout_rate,
        }


def highest_first(score: NDArray[np.float64]) -> NDArray[np.intp]:
    """The genes that have a score, by falling score and then by gene order."""
    scored = np.flatnonzero(~np.isnan(score))
    return scored[np.argsort(-score[scored], kind="stable")]
