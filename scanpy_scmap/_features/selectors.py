"""Every selector, by the name that `method` gives it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.normalised import summarise_normalised
from scanpy_scmap._types import Flags

from .brennecke import rank_by_excess_variance
from .consensus import rank_by_consensus
from .correlation import rank_by_correlation
from .danb import fit_danb_model, rank_by_excess_zeros, rank_by_size
from .gini import rank_by_gini
from .linear import rank_by_linear_dropout
from .m3drop import rank_by_michaelis_menten
from .pca import rank_by_loadings
from .random import rank_at_random
from .ranking import Ranking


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
