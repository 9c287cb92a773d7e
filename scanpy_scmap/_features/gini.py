"""GiniClust's selector: genes that are more unequal between cells than their maximum predicts."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.special import ndtr

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._expression.by_gene import map_genes, sort_each
from scanpy_scmap._expression.normalised import Normalised, as_normalised
from scanpy_scmap._types import Array, Vector

from .ranking import Ranking, highest_first, require_genes, spread

_KEPT_QUANTILE = 0.75
_FEWEST_GENES = 20


def rank_by_gini(data: Normalised) -> Ranking:
    """Rank by the z-score of each gene's Gini index around a loess trend on its log maximum."""
    require_genes(data.genes, _FEWEST_GENES, "gini")
    summarise = partial(_gini_and_maximum, data.moments.n_cells)
    conversion = as_normalised(data.expression, np.flatnonzero(data.genes))
    gini, maximum = np.hstack(list(map_genes(data.expression, conversion, _values, summarise, "Gini indices")))
    residual = gini - _robust_trend(np.log2(1 + maximum), gini)
    score = spread((residual - residual.mean()) / residual.std(ddof=1), data.genes)
    details = {"gini": spread(gini, data.genes)}
    return Ranking(score, highest_first(score), data.moments.statistics, pval=ndtr(-score), details=details)


def _values(rows: Rows, _: slice) -> Vector:
    return rows.data


def _gini_and_maximum(n_cells: int, values: Vector, starts: Array) -> Vector:
    sort_each(values, starts)
    return np.array([_gini(values, starts, n_cells), values[starts[1:] - 1]])


@kernel
def _gini(values: Vector, starts: Array, n_cells: int) -> Vector:
    """The index of each gene's ascending values, with as many zeros as make up `n_cells`."""
    indices = np.empty(len(starts) - 1)
    for gene in range(len(indices)):
        ascending, weighted, total = values[starts[gene] : starts[gene + 1]], 0.0, 0.0
        for k in range(len(ascending)):
            weighted += (n_cells - 2 * len(ascending) + 1 + 2 * k) * ascending[k]
            total += ascending[k]
        indices[gene] = weighted / (n_cells * total)
    return indices


def _robust_trend(x: Vector, y: Vector) -> Vector:
    """A second loess fit, without the quarter of the points that the first fitted worst."""
    distance = np.abs(y - _loess(x, y))
    kept = distance <= np.quantile(distance, _KEPT_QUANTILE)
    kept_x, first = np.unique(x[kept], return_index=True)
    nearest = np.searchsorted((kept_x[:-1] + kept_x[1:]) / 2, x)
    return _loess(x[kept], y[kept])[first[nearest]]


def _loess(x: Vector, y: Vector) -> Vector:
    from skmisc.loess import loess

    model = loess(x, y, span=0.75, degree=2, trace_hat="approximate")
    try:
        model.fit()
    except ValueError as error:
        raise ValueError(
            f"The gini method could not fit its trend: the {len(x):,} genes have only {len(np.unique(x)):,} "
            "different maxima, or most share one. Filter out rarely detected genes, or choose another method."
        ) from error
    return np.array(model.outputs.fitted_values)
