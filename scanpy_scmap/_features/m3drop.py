"""M3Drop: genes whose own Michaelis constant is higher than that of all genes together."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr

from scanpy_scmap._expression.normalised import Normalised

from .curves import fit_michaelis_menten
from .ranking import Ranking, genes_with_some_zeros, highest_first, spread

_UNBOUNDED_ERROR = 1e10


def rank_by_michaelis_menten(data: Normalised) -> Ranking:
    """Test each gene's constant against the fitted one, and rank by their ratio."""
    statistics, n = data.moments.statistics, data.moments.n_cells
    genes_with_some_zeros(statistics, data.genes, n)
    mean, observed = statistics.mean[data.genes], statistics.dropout_rate[data.genes]
    k = fit_michaelis_menten(mean, observed).k

    dropout = np.where(observed > 0, observed, observed[observed > 0].min() / 2)
    gene_k = dropout * mean / (1 - dropout)
    mean_error = np.sqrt(data.moments.variance[data.genes] * (n - 1)) / n
    dropout_error = np.sqrt(observed * (1 - observed) / n)
    relative_error = np.hypot(mean_error / mean, dropout_error / dropout)
    bounded = relative_error < 1
    log_error = np.where(bounded, -np.log1p(-relative_error * bounded), _UNBOUNDED_ERROR)
    fit_error = np.log(gene_k).std(ddof=1) / np.sqrt(len(gene_k))
    pval = np.where(observed > 0, ndtr(-np.log(gene_k / k) / np.hypot(log_error, fit_error)), 1)

    score = spread(gene_k / k, data.genes)
    return Ranking(score, highest_first(score), statistics, {"k": k}, spread(pval, data.genes))
