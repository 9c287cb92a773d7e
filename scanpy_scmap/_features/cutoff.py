"""From a ranking to the flagged genes: the best few, or the significant ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._arguments import check_between, check_choice, check_count
from scanpy_scmap._messages import listing
from scanpy_scmap._types import Array

from .ranking import Ranking, positions, spread
from .selectors import SELECTORS

Correction = Literal["bh", "bonferroni"]

DEFAULT_TOP_GENES = 500


@dataclass(frozen=True)
class Cutoff:
    """The user's choice of how many genes a method selects."""

    method: str
    n_top_genes: int | None
    fdr: float | None
    correction: Correction

    def __post_init__(self) -> None:
        check_count("n_top_genes", self.n_top_genes)
        check_between("fdr", self.fdr, 0, 1)
        check_choice("correction", self.correction, get_args(Correction))
        if self.fdr is not None and self.n_top_genes is not None:
            raise ValueError("n_top_genes and fdr are two ways to say how many genes to select. Pass only one.")
        if self.fdr is not None and SELECTORS[self.method].fdr is None:
            tests = [name for name, selector in SELECTORS.items() if selector.fdr]
            raise ValueError(
                f"method={self.method!r} selects by rank, so fdr does not apply. "
                f"Pass n_top_genes, or choose a method with a test: {listing(tests)}."
            )

    @property
    def level(self) -> float | None:
        """The adjusted p-value below which a gene is significant; None for a method that only ranks."""
        return SELECTORS[self.method].fdr if self.fdr is None else float(self.fdr)

    def columns(self, ranking: Ranking) -> dict[str, Array]:
        """The per-gene results, with the selected genes flagged."""
        order, n_selected, test = ranking.order, self.n_top_genes or DEFAULT_TOP_GENES, {}
        if ranking.pval is not None:
            test = {"pval": ranking.pval, "qval": _adjusted(ranking.pval, self.correction)}
        if self.level is not None:
            significant = test["qval"][order] < self.level
            order = np.concatenate([order[significant], order[~significant]])
            n_selected = self.n_top_genes or int(significant.sum())
        rank = positions(order, len(ranking.score))
        return {
            "feature": rank <= n_selected,
            "score": ranking.score,
            "rank": rank,
            "mean": ranking.statistics.mean,
            "dropout_rate": ranking.statistics.dropout_rate,
            **test,
            **ranking.details,
        }

    def params(self, n_selected: int) -> dict[str, Any]:
        """What decided the selection, in plain values."""
        params: dict[str, Any] = {"method": self.method}
        if self.level is not None:
            params["correction"] = self.correction
        by_rank = self.level is None or self.n_top_genes is not None
        return params | ({"n_top_genes": n_selected} if by_rank else {"fdr": self.level})


def _adjusted(pval: NDArray[np.float64], correction: Correction) -> NDArray[np.float64]:
    from scipy.stats import false_discovery_control

    tested = ~np.isnan(pval)
    if correction == "bonferroni":
        return np.minimum(pval * tested.sum(), 1)
    return spread(false_discovery_control(pval[tested]), tested)
