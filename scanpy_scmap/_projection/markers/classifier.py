"""Which type a cell is nearest to: marker genes, and a linear discriminant on them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._types import Floats, Positions

from .cells import by_rows, chunks, unit_length
from .highest import highest, largest
from .products import cosines, energies_and_lengths, times

N_MARKERS = 600
MARKERS_PER_TYPE, MOST_MARKERS = 20, 3_000
NOISE = 4.0
"""How much noisier than the reference's own cells we expect a query's to be, gene by gene."""
TEMPERATURE = 5.0
"""Divides the log-likelihoods, since genes are less independent than the model has them."""

_RIVALS = 15
_CANDIDATES, _TYPES_AT_ONCE = 1_000, 16
_VARIANCE_FLOOR = 0.1


def choose_markers(log_means: Floats, variances: Floats, n_jobs: int | None = None) -> Positions:
    """The genes that best set each type above each of its nearest rivals, taken from all those pairs in turn."""
    n_types, n_genes = log_means.shape
    n_markers = min(max(N_MARKERS, MARKERS_PER_TYPE * n_types), MOST_MARKERS)
    if n_genes <= n_markers:
        return np.arange(n_genes)
    closeness = cosines(log_means, n_jobs)
    np.fill_diagonal(closeness, -np.inf)
    rivals = highest(closeness, min(_RIVALS, n_types - 1))[0]
    of_types = partial(_effects, log_means, variances, log_means.min(axis=0), rivals)
    genes, effects = map(
        np.concatenate, zip(*thread_map(of_types, chunks(n_types, _TYPES_AT_ONCE), n_jobs), strict=True)
    )

    n_places = 8 * n_markers // rivals.size + 2  # the pairs' further places seldom get their turn
    while True:
        columns, strongest = highest(effects.reshape(rivals.size, -1), min(n_places, _CANDIDATES))
        # The fraction settles ties between pairs in favour of the stronger effect.
        places = np.where(strongest > 0, np.arange(columns.shape[1]) + 1 / (2 + np.abs(strongest)), np.inf)
        best_place = np.full(n_genes, np.inf)
        np.minimum.at(best_place, np.take_along_axis(genes, columns.reshape(n_types, -1), 1).ravel(), places.ravel())
        if np.isfinite(best_place).sum() > n_markers or n_places >= _CANDIDATES:
            return largest(1 / best_place, n_markers)
        n_places *= 3


def _effects(
    log_means: Floats, variances: Floats, lowest: Floats, rivals: Positions, types: slice
) -> tuple[Positions, Floats]:
    """Types x candidates of genes, and types x rivals x candidates of how far those set the type above."""
    scores = (log_means[types] - lowest) / np.sqrt(variances[types] + _VARIANCE_FLOOR)
    genes = np.zeros((len(scores), _CANDIDATES), np.intp)
    effects = np.zeros((len(scores), rivals.shape[1], _CANDIDATES), np.float32)
    for i, own in enumerate(range(types.start, types.stop)):
        found = largest(scores[i], _CANDIDATES)
        theirs = rivals[own, :, None].astype(np.intp) * log_means.shape[1] + found
        spread = np.sqrt(variances[own, found] + variances.take(theirs) + _VARIANCE_FLOOR)
        genes[i, : len(found)], effects[i, :, : len(found)] = (
            found,
            (log_means[own, found] - log_means.take(theirs)) / spread,
        )
    return genes, effects


@dataclass(frozen=True)
class Classifier:
    """A cell is some multiple of its type's centroid, plus noise: a part for each gene, and shared factors.

    The free multiple is what makes shallow cells comparable with deep ones.
    """

    centroids: Floats
    """Types x markers, of unit length."""
    precisions: Floats
    """For each marker, one over its own noise."""
    factors: Floats
    """Markers x factors."""

    @classmethod
    def of(cls, log_means: Floats, variances: Floats, factors: Floats) -> Classifier:
        """From the reference's statistics on the markers."""
        centroids, within = unit_length(log_means), variances.mean(axis=0) + 1e-4
        # A floor, the variance within types, and a platform effect, which grows with a gene's level.
        levels = (centroids**2).mean(axis=0)
        noise = NOISE * within.mean() * (0.4 + 0.6 * within / within.mean() + 0.3 * levels / levels.mean())
        return cls(centroids, 1 / noise, factors)

    def narrowed(self, markers: Positions) -> Classifier:
        """On some of its markers."""
        return Classifier(unit_length(self.centroids[:, markers]), self.precisions[markers], self.factors[markers])

    @cached_property
    def weights(self) -> Floats:
        """Markers x types. A cell's product with them is its length along each centroid, in units of noise."""
        weighted = self.factors.astype(np.float64) * self.precisions[:, None]
        inner = np.eye(weighted.shape[1]) + self.factors.T @ weighted  # Woodbury's identity
        whitened = (weighted @ np.linalg.inv(np.linalg.cholesky(inner)).T).astype(np.float32)
        weights = self.centroids.T * self.precisions[:, None] - whitened @ (self.centroids @ whitened).T
        scales = np.sqrt(np.maximum(np.vecdot(self.centroids, weights.T), 1e-12))
        return np.ascontiguousarray(weights / scales, np.float32)

    def correlations(self) -> Floats:
        """Types x types: the cosines between the centroids, in units of noise."""
        products = self.centroids @ self.weights
        return (products / np.maximum(products.diagonal(), 1e-12)[:, None]).astype(np.float32)

    def of_cells(self, logs: Rows, n_jobs: int | None = 1) -> Floats:
        """Cells x types of log-likelihoods, from the cells' log levels on the markers."""
        energies = energies_and_lengths(logs, self.precisions)[0]
        return by_rows(self.log_likelihoods, n_jobs, times(logs, self.weights, n_jobs), energies)

    def log_likelihoods(self, products: Floats, energies: Floats) -> Floats:
        """Cells x types, given each cell's squared length in units of noise.

        What the best centroid leaves unexplained tells how noisy the cell is.
        """
        explained = np.square(np.maximum(products, 0))
        unexplained = np.maximum(energies - greatest(explained), 0.02 * energies + 1e-9)
        explained *= (len(self.precisions) / (2 * TEMPERATURE) / unexplained)[:, None]
        return explained


def probabilities_of(log_likelihoods: Floats) -> Floats:
    """A softmax for each cell. The floor keeps out subnormal numbers, which slow products down a hundredfold."""
    odds = log_likelihoods - greatest(log_likelihoods)[:, None]
    np.exp(np.maximum(odds, -40, out=odds), out=odds)
    odds /= np.einsum("ij->i", odds)[:, None]
    return odds


def greatest(scores: Floats) -> Floats:
    """Each row's maximum. On short rows, `max` takes three times as long."""
    return scores[np.arange(len(scores)), scores.argmax(axis=1)]


def lead(scores: Floats, calls: Positions) -> tuple[Floats, Positions]:
    """How far each cell's call scores above the best other type, and which type that is."""
    every, others = np.arange(len(calls)), scores.copy()
    others[every, calls] = -np.inf
    seconds = others.argmax(axis=1)
    return scores[every, calls] - scores[every, seconds], seconds


def distinctness(log_likelihoods: Floats, calls: Positions) -> Floats:
    """The share of what its call explains of a cell that the average type does not. Depth has little effect on it."""
    own = log_likelihoods[np.arange(len(calls)), calls]
    return (own - np.einsum("ij->i", log_likelihoods) / log_likelihoods.shape[1]) / (own + 1e-9)
