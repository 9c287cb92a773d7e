"""Fitting the classifier to a query: its neighbours inform each cell, and its cells inform the centroids."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from scanpy_scmap._blocks.progress import with_progress
from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._types import Floats

from .cells import by_rows, unit_length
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

_HALF_PULL_CELLS = 10
_MOST_DIFFERENCES = 100  # those of rarer types are slight, and the cost grows with the square of their number


def adapt(
    plain: Classifier, cells: Rows, log_likelihoods: Floats, graph: Rows, n_jobs: int | None
) -> tuple[Classifier, Floats, Floats]:
    """From the markers' logs and their `plain` results: the adapted classifier, its log-likelihoods and log priors."""
    energies, cell_lengths = energies_and_lengths(cells, plain.precisions)
    classifier, scores = plain, (log_likelihoods, local_priors(log_likelihoods, graph, n_jobs))
    sizes = by_rows(probabilities_of, n_jobs, log_likelihoods).sum(axis=0)
    # A type that the query hardly has learns only from its first cells, or it could recruit a whole population.
    is_common = np.square(np.minimum(sizes / (RARE_SHARE * sizes.max()), 1))
    allowed = by_rows(lambda *own: is_common + (1 - is_common) * _posteriors(*own), n_jobs, *scores)
    for _ in with_progress(range(ROUNDS), ROUNDS, "Fitting the types to the query"):
        weights = by_rows(lambda shares, *own: shares * _posteriors(*own), n_jobs, allowed, *scores)
        found = unit_length(pooled_by_type(weights, 1 / cell_lengths, cells))
        classifier = _moved(plain, found, weights.sum(axis=0), float(cell_lengths.mean()))
        log_likelihoods = by_rows(
            classifier.log_likelihoods, n_jobs, times(cells, classifier.weights, n_jobs), energies
        )
        scores = log_likelihoods, local_priors(log_likelihoods, graph, n_jobs)
    return classifier, *scores


def local_priors(log_likelihoods: Floats, graph: Rows, n_jobs: int | None) -> Floats:
    """How common each type is around each cell, by two steps of expectation-maximisation."""
    log_priors, stray = np.broadcast_to(np.float32(0), log_likelihoods.shape), STRAY_SHARE / log_likelihoods.shape[1]
    for _ in range(2):
        probabilities = by_rows(_posteriors, n_jobs, log_likelihoods, log_priors)
        shares = np.einsum("ij->j", probabilities) / len(probabilities)
        # In a sorted query, neighbours are only those with the same noise, so the whole query speaks instead.
        of_query = 2 * np.square(shares).sum() ** 2 * np.log(shares + stray)
        log_priors = by_rows(partial(_log_priors, stray, of_query), n_jobs, times(graph, probabilities, n_jobs))
    return log_priors


def _posteriors(log_likelihoods: Floats, log_priors: Floats) -> Floats:
    return probabilities_of(log_likelihoods + log_priors)


def _log_priors(stray: float, of_query: Floats, of_neighbors: Floats) -> Floats:
    return np.log(of_neighbors + stray) + of_query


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
