"""scmap's selector: genes with more zeros than their mean predicts."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .ranking import Ranking, highest_first
from .statistics import gene_statistics

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from scanpy_scmap._input.expression import Expression


def rank_by_linear_dropout(expression: Expression, allowed: NDArray[np.bool_]) -> Ranking:
    """Regress log2 of the percentage of zeros on the mean log value, and rank by residual."""
    statistics = gene_statistics(expression, expression.as_log())
    fitted = allowed & (statistics.dropout_rate > 0) & (statistics.dropout_rate < 1)
    mean, log_dropout = statistics.mean[fitted], np.log2(100 * statistics.dropout_rate[fitted])
    if len(mean) < 3 or np.ptp(mean) == 0:
        raise ValueError(
            f"Dropout-based selection needs genes that are zero in some cells and not in others, and found "
            f"{len(mean)} in {expression.n_obs:,} cells. Bulk and imputed data have no such zeros: use tl.annotate, "
            "which needs no selection, or pass your own genes to tl.index_centroids as mask."
        )
    centred = mean - mean.mean()
    slope = (centred * log_dropout).sum() / (centred**2).sum()
    intercept = log_dropout.mean() - slope * mean.mean()
    score = np.full(len(fitted), np.nan)
    score[fitted] = log_dropout - (intercept + slope * mean)
    return Ranking(score, highest_first(score), statistics, {"intercept": float(intercept), "slope": float(slope)})
