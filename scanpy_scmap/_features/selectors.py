"""Every selector by its name, and the cutoff that turns a ranking into flagged genes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from scanpy_scmap._arguments import check_between, check_choice, check_count
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.normalised import summarise_normalised
from scanpy_scmap._messages import listing
from scanpy_scmap._types import Array, Flags, Vector

from .brennecke import rank_by_excess_variance
from .consensus import rank_by_consensus
from .correlation import rank_by_correlation
from .danb import fit_danb_model, rank_by_excess_zeros, rank_by_size
from .gini import rank_by_gini
from .linear import rank_by_linear_dropout
from .m3drop import rank_by_michaelis_menten
from .pca import rank_by_loadings
from .random import rank_at_random
from .ranking import Ranking, positions, spread

Correction = Literal["bh", "bonferroni"]

DEFAULT_TOP_GENES = 500


@dataclass(frozen=True)
class Selector:
    """How to run one selector."""

    rank: Callable[..., Ranking]
    summarise: Callable[[Expression, Flags], Any] | None = None
    """Makes the input of `rank`. Without it, `rank` takes the expression and the allowed genes."""
    needs_counts: bool = False
    fdr: float | None = None
    """For a statistical test, the published false discovery rate."""

    def __call__(self, expression: Expression, allowed: Flags, **options: Any) -> Ranking:
        if self.summarise is None:
            return self.rank(expression, allowed, **options)
        return self.rank(self.summarise(expression, allowed), **options)


SELECTORS = {
    "linear": Selector(rank_by_linear_dropout),
    "m3drop": Selector(rank_by_michaelis_menten, summarise_normalised, fdr=0.01),
    "danb": Selector(rank_by_excess_zeros, fit_danb_model, needs_counts=True, fdr=0.01),
    "brennecke": Selector(rank_by_excess_variance, summarise_normalised, fdr=0.1),
    "danb_variance": Selector(rank_by_size, fit_danb_model, needs_counts=True),
    "gini": Selector(rank_by_gini, summarise_normalised),
    "pca": Selector(rank_by_loadings, summarise_normalised),
    "correlation": Selector(rank_by_correlation, summarise_normalised),
    "consensus": Selector(rank_by_consensus, needs_counts=True),
    "random": Selector(rank_at_random),
}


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


def _adjusted(pval: Vector, correction: Correction) -> Vector:
    from scipy.stats import false_discovery_control

    tested = ~np.isnan(pval)
    if correction == "bonferroni":
        return np.minimum(pval * tested.sum(), 1)
    return spread(false_discovery_control(pval[tested]), tested)
