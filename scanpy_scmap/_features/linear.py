"""scmap's selector: genes with more zeros than their mean predicts."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .ranking import Ranking, highest_first, spread
from .statistics import fit_line, gene_statistics

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from scanpy_scmap._expression.expression import Expression


def rank_by_linear_dropout(expression: Expression, allowed: NDArray[np.bool_]) -> Ranking:
    """Regress log2 of the percentage of zeros on the mean log value, and rank by residual."""
    statistics = gene_statistics(expression, expression.as_log())
    fitted = statistics.with_some_zeros(allowed, expression.n_obs)
    mean, log_dropout = statistics.mean[fitted], np.log2(100 * statistics.dropout_rate[fitted])
    intercept, slope = fit_line(mean, log_dropout)
    score = spread(log_dropout - (intercept + slope * mean), fitted)
    return Ranking(score, highest_first(score), statistics, {"intercept": intercept, "slope": slope})
