"""Fitting the classifier to a query: its neighbours inform each cell, and its cells inform the centroids."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._types import Floats

from .cells import unit_length
from .classifier import Classifier, probabilities_of
from .highest import largest
from .products import energies_and_lengths, pooled_by_type, times

ROUNDS = 4
PULL = 0.35
"""How far a type's centroid moves towards its cells in the query."""
STRAY_SHARE = 0.07
"""The prior that a cell is of a type that none of its neighbours has."""
RARE_SHARE = 0.2
"""Of the size of the commonest type."""

_HALF_PULL_CELLS, _LEAST_WEIGHT = 10, 1e-4
_MOST_DIFFERENCES = 100  # those of rarer types are slight, and the cost grows with the square of their number


def adapt(
    plain: Classifier, cells: Rows, log_likelihoods: Floats, graph: Rows, n_jobs: int | None
) -> tuple[Classifier, Floats, Floats]:
    """From the markers' logs and their `plain` results: the adapted classifier, its log-likelihoods and log priors."""
    energies, cell_lengths = energies_and_lengths(cells, plain.precisions)
    classifier, scores = plain, (log_likelihoods, local_priors(log_likelihoods, graph, n_jobs))
    first, sizes = probabilities_of(np.add(*scores)), probabilities_of(scores[0]).sum(axis=0)
    # A type that the query hardly has learns only from its first cells, or it could recruit a whole population.
    is_common = np.square(np.minimum(sizes / (RARE_SHARE * sizes.max()), 1))
    for _ in range(ROUNDS):
        weights = probabilities_of(np.add(*scores)) * (is_common + (1 - is_common) * first)
        found = unit_length(pooled_by_type(weights * (weights > _LEAST_WEIGHT) / cell_lengths[:, None], cells))
        classifier = _moved(plain, found, weights.sum(axis=0), float(cell_lengths.mean()))
        log_likelihoods = classifier.log_likelihoods(times(cells, classifier.weights, n_jobs), energies)
        scores = log_likelihoods, local_priors(log_likelihoods, graph, n_jobs)
    return classifier, *scores


def local_priors(log_likelihoods: Floats, graph: Rows, n_jobs: int | None) -> Floats:
    """How common each type is around each cell, by two steps of expectation-maximisation."""
    log_priors, stray = np.zeros_like(log_likelihoods), STRAY_SHARE / log_likelihoods.shape[1]
    for _ in range(2):
        probabilities = probabilities_of(log_likelihoods + log_priors)
        shares = np.einsum("ij->j", probabilities) / len(probabilities)
        # In a sorted query, neighbours are only those with the same noise, so the whole query speaks instead.
        purity = np.square(shares).sum()
        log_priors = np.log(times(graph, probabilities, n_jobs) + stray) + 2 * purity**2 * np.log(shares + stray)
    return log_priors


def _moved(plain: Classifier, found: Floats, sizes: Floats, length: float) -> Classifier:
    """With each centroid moved towards the direction `found` for its cells; less so where they are few.

    How one type differs from the reference, by platform or treatment, is no evidence between the others.
    So each type's difference becomes a factor of the noise, once the query has several types.
    """
    trust = sizes / (sizes + _HALF_PULL_CELLS)
    centroids = unit_length(plain.centroids + PULL * trust[:, None] * (found - plain.centroids))
    shares = trust**2 / np.square(trust).sum()
    concentration = np.square(shares).sum()
    # Types that share out one population all find its direction. Taking that for noise would leave no signal.
    variety = min(_variance(found, shares) / _variance(plain.centroids, shares), 1)
    differences = found - plain.centroids * np.vecdot(found, plain.centroids)[:, None]
    differences *= variety * length * (1 - concentration) / (1 + concentration) * np.sqrt(shares)[:, None]
    return replace(
        plain,
        centroids=centroids,
        factors=np.hstack([plain.factors, differences[largest(shares - 1e-6, _MOST_DIFFERENCES)].T]),
    )


def _variance(directions: Floats, shares: Floats) -> float:
    return max(1 - float(np.square(shares @ directions).sum()), 1e-6)
