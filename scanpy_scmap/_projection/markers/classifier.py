"""Which type a cell is nearest to: marker genes, and a linear discriminant on them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scanpy_scmap._types import Floats, Positions

from .cells import largest, unit_length

N_MARKERS = 600
MARKERS_PER_TYPE, MOST_MARKERS = 20, 3_000
NOISE = 4.0
"""How much noisier than the reference's own cells we expect a query's to be, gene by gene."""
TEMPERATURE = 5.0
"""Divides the log-likelihoods, since genes are less independent than the model has them."""

_RIVALS = 15
_CANDIDATES = 1_000
_VARIANCE_FLOOR = 0.1


def choose_markers(log_means: Floats, variances: Floats) -> Positions:
    """The genes that best set each type above each of its nearest rivals, taken from all those pairs in turn."""
    n_types, n_genes = log_means.shape
    n_markers = min(max(N_MARKERS, MARKERS_PER_TYPE * n_types), MOST_MARKERS)
    if n_genes <= n_markers:
        return np.arange(n_genes)
    directions = unit_length(log_means)
    closeness = directions @ directions.T
    np.fill_diagonal(closeness, -np.inf)
    lowest, best_place = log_means.min(axis=0), np.full(n_genes, np.inf)
    for own, rivals in enumerate(np.argsort(-closeness, kind="stable")[:, : min(_RIVALS, n_types - 1)]):
        genes = largest((log_means[own] - lowest) / np.sqrt(variances[own] + _VARIANCE_FLOOR), _CANDIDATES)
        theirs = np.ix_(rivals, genes)
        spread = np.sqrt(variances[own, genes] + variances[theirs] + _VARIANCE_FLOOR)
        effects = (log_means[own, genes] - log_means[theirs]) / spread
        order = np.argsort(-effects)
        effects = np.take_along_axis(effects, order, axis=1)
        # The fraction settles ties between pairs in favour of the stronger effect.
        places = np.where(effects > 0, np.arange(len(genes)) + 1 / (2 + np.abs(effects)), np.inf)
        np.minimum.at(best_place, genes[order].ravel(), places.ravel())
    return largest(1 / best_place, n_markers)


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
        weights = self.centroids.T * self.precisions[:, None]
        weights = weights - weighted @ np.linalg.solve(inner, weighted.T @ self.centroids.T)
        scales = np.sqrt(np.maximum(np.vecdot(self.centroids, weights.T), 1e-12))
        return np.ascontiguousarray(weights / scales, np.float32)

    def correlations(self) -> Floats:
        """Types x types: the cosines between the centroids, in units of noise."""
        products = self.centroids @ self.weights
        return (products / np.maximum(products.diagonal(), 1e-12)[:, None]).astype(np.float32)

    def log_likelihoods(self, products: Floats, energies: Floats) -> Floats:
        """Cells x types, given each cell's squared length in units of noise.

        What the best centroid leaves unexplained tells how noisy the cell is.
        """
        explained = np.square(np.maximum(products, 0))
        unexplained = np.maximum(energies - explained.max(axis=1), 0.02 * energies + 1e-9)
        return explained * (len(self.precisions) / (2 * TEMPERATURE) / unexplained)[:, None]


def probabilities_of(log_likelihoods: Floats) -> Floats:
    """A softmax for each cell. The floor keeps out subnormal numbers, which slow products down a hundredfold."""
    odds = np.exp(np.maximum(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True), -40))
    return odds / odds.sum(axis=1, keepdims=True)


def lead(scores: Floats, calls: Positions) -> tuple[Floats, Positions]:
    """How far each cell's call scores above the best other type, and which type that is."""
    every, others = np.arange(len(calls)), scores.copy()
    others[every, calls] = -np.inf
    seconds = others.argmax(axis=1)
    return scores[every, calls] - scores[every, seconds], seconds


def distinctness(log_likelihoods: Floats, calls: Positions) -> Floats:
    """The share of what its call explains of a cell that the average type does not. Depth has little effect on it."""
    own = log_likelihoods[np.arange(len(calls)), calls]
    return (own - log_likelihoods.mean(axis=1)) / (own + 1e-9)
