"""scmap's selector: genes with more zeros than their mean predicts."""

from __future__ import annotations

import numpy as np

from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.moments import gene_statistics
from scanpy_scmap._types import Flags

from .curves import fit_line
from .ranking import Ranking, genes_with_some_zeros, highest_first, spread


def rank_by_linear_dropout(expression: Expression, allowed: Flags) -> Ranking:
    """Regress log2 of the percentage of zeros on the mean log value, and rank by residual."""
    statistics = gene_statistics(expression, expression.as_log())
    fitted = genes_with_some_zeros(statistics, allowed, expression.n_obs)
    mean, log_dropout = statistics.mean[fitted], np.log2(100 * statistics.dropout_rate[fitted])
    intercept, slope = fit_line(mean, log_dropout)
    score = spread(log_dropout - (intercept + slope * mean), fitted)
    return Ranking(score, highest_first(score), statistics, {"intercept": intercept, "slope": slope})
