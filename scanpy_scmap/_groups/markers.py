"""M3Drop's marker test: each gene's highest group against the rest."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import stats

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from .rank_sums import RankSums


def rank_sum_test(sums: RankSums, sizes: NDArray[np.intp]) -> dict[str, NDArray[Any]]:
    """The AUC, two-sided p-value and Benjamini-Hochberg q-value; NaN for genes that mark no group."""
    marks = sums.group >= 0
    n, inside = float(sizes.sum()), sizes[sums.group[marks]].astype(np.float64)
    n_pairs = inside * (n - inside)
    wins = sums.rank_sum[marks] - inside * (inside + 1) / 2
    deviation = np.sqrt(n_pairs / 12 * (n + 1 - sums.ties[marks] / (n * (n - 1))))
    pval = np.minimum(2 * stats.norm.sf((wins - n_pairs / 2 - 0.5) / deviation), 1)

    columns = np.full((3, len(marks)), np.nan)
    columns[:, marks] = wins / n_pairs, pval, stats.false_discovery_control(pval)
    return dict(zip(("auc", "pval", "qval"), columns, strict=True))
