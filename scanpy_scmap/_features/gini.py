"""GiniClust's selector: genes that are more unequal between cells than their maximum predicts."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._expression.by_gene import map_genes

from .ranking import Ranking, highest_first, require_genes, spread

if TYPE_CHECKING:
    from scanpy_scmap._expression.normalised import Normalised

Vector = NDArray[np.float64]

_KEPT_QUANTILE = 0.75
_FEWEST_GENES = 20


def rank_by_gini(data: Normalised) -> Ranking:
    """Rank by the z-score of each gene's Gini index around a loess trend on its log maximum."""
    require_genes(data.genes, _FEWEST_GENES, "gini")
    summarise = partial(_gini_and_maximum, data.moments.n_cells)
    gini, maximum = np.array(list(map_genes(data, np.flatnonzero(data.genes), summarise, "Gini indices"))).T
    residual = gini - _robust_trend(np.log2(1 + maximum), gini)
    score = spread((residual - residual.mean()) / residual.std(ddof=1), data.genes)
    details = {"gini": spread(gini, data.genes)}
    return Ranking(score, highest_first(score), data.moments.statistics, pval=ndtr(-score), details=details)


def _gini_and_maximum(n_cells: int, values: Vector, _: NDArray[np.uint32]) -> tuple[float, float]:
    values.sort()
    return _gini(values, n_cells), values[-1]


@kernel
def _gini(ascending: NDArray[Any], n_cells: int) -> float:
    """The index of these values and as many zeros as make up `n_cells`."""
    weighted, total = 0.0, 0.0
    first_weight = n_cells - 2 * len(ascending) + 1
    for k in range(len(ascending)):
        weighted += (first_weight + 2 * k) * ascending[k]
        total += ascending[k]
    return weighted / (n_cells * total)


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
