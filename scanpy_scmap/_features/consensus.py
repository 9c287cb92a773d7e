"""The mean rank over seven selectors."""

from __future__ import annotations

import numpy as np

from scanpy_scmap._blocks.progress import with_progress
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.normalised import summarise_normalised
from scanpy_scmap._types import Flags

from .brennecke import rank_by_excess_variance
from .correlation import rank_by_correlation, require_memory_for_ranks
from .danb import fit_danb_model, rank_by_excess_zeros, rank_by_size
from .gini import rank_by_gini
from .m3drop import rank_by_michaelis_menten
from .pca import rank_by_loadings
from .ranking import Ranking, highest_first, positions


def rank_by_consensus(expression: Expression, allowed: Flags) -> Ranking:
    """A gene that one selector cannot score, such as a constant one, comes last there."""
    model = fit_danb_model(expression, allowed)
    data = summarise_normalised(expression, allowed)
    require_memory_for_ranks(data)
    rankings = [rank_by_excess_zeros(model), rank_by_size(model)]
    selectors = (rank_by_michaelis_menten, rank_by_excess_variance, rank_by_gini, rank_by_loadings, rank_by_correlation)
    rankings += with_progress((selector(data) for selector in selectors), len(selectors), "Consensus")
    places = np.array([positions(ranking.order, expression.n_genes) for ranking in rankings])
    score = np.where(data.genes, np.nan_to_num(places, nan=int(data.genes.sum())).mean(axis=0), np.nan)
    return Ranking(score, highest_first(-score), data.moments.statistics)
