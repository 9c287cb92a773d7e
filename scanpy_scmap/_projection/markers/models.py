"""An index fitted to the genes of one query, and then to its cells."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from scanpy_scmap._blocks.rows import Block, Rows, positions_in
from scanpy_scmap._expression.expression import Conversion, Expression
from scanpy_scmap._projection.index import Index
from scanpy_scmap._types import Flags, Floats, Positions, Vector

from . import kernels
from .blends import Blends
from .cells import Sample, lengths, logged
from .classifier import Classifier, choose_markers, probabilities_of
from .comparison import Comparison, Expectations, Profiles, typical_levels
from .pools import Pools, sums_by_pool, variable_genes
from .similarity import similarity_alone, similarity_together

ROUNDS = 2
EXPRESSED = 0.3
"""Genes that stay below this level everywhere play no part in the similarity."""
STRANGER_GAP = 10.0
"""A cell whose own type beats its pool's by this log-likelihood does not belong there, and is judged alone."""

_VECTOR_WIDTH = 32  # the product's inner loop is fastest on a multiple of this
_CELLS_AT_ONCE = 32  # their dense levels stay in the cache


class Verdicts(NamedTuple):
    """A model's results for some cells."""

    probabilities: Floats
    """Cells x types."""
    similarity: Vector
    """To the likeliest type; NaN for a cell that shows no marker."""
    blends: Positions


class PlainModel:
    """Labels each cell by itself. Genes are numbered as in `shared`."""

    def __init__(self, index: Index, shared: Positions, query: Expression) -> None:
        means, log_means, variances = (
            np.ascontiguousarray(index.per_gene[f"marker_{name}"][shared].T, np.float32)
            for name in ("means", "log_means", "log_variances")
        )
        # Query cells get the total that reference cells have on these genes, so that a panel is on the same scale.
        self.means = means.mean(axis=0, dtype=np.float64)
        self.total = float(self.means.sum())
        self.levels = typical_levels(means, log_means)
        self.markers = choose_markers(log_means, variances)
        if not self.total or not len(self.markers):
            raise ValueError(
                f"The reference's types do not differ on the {len(shared):,} genes that the query shares with it. "
                "Check the reference's labels, and that neither side was cut to genes that the other lacks."
            )
        factors = index.per_gene["marker_factors"][shared[self.markers]]
        self.classifier = Classifier.of(log_means[:, self.markers], variances[:, self.markers], factors)
        self.conversion = query.as_shares(shared, self.total)
        self.features = self.conversion.narrowed(self.markers)
        self.weights = self.classifier.weights()
        self.blends = Blends(self.levels[:, self.markers], self.classifier)
        self.expected = self.expectations(self.levels)

    def expectations(self, *levels: Floats) -> Expectations:
        """On the genes that any row of `levels` expresses."""
        highest = np.max([values.max(axis=0) for values in levels], axis=0)
        return Expectations(self.levels, np.flatnonzero(highest >= min(EXPRESSED, float(highest.max()))))

    def __call__(self, cells: Block) -> Verdicts:
        logs = logged(self.features(cells))
        products, energies, _ = kernels.products(logs.arrays, self.weights, self.classifier.precisions)
        log_likelihoods = self.classifier.log_likelihoods(products, energies)
        probabilities, with_signal = probabilities_of(log_likelihoods), np.flatnonzero(energies)
        similarity = np.full(len(cells), np.nan)
        similarity[with_signal] = self.judge(cells, with_signal, probabilities)
        return Verdicts(probabilities, similarity, self.blends.find(log_likelihoods, partial(_dense, logs)))

    def judge(self, cells: Block, which: Positions, probabilities: Floats) -> Floats:
        """The similarity of some cells to their likeliest types, each on its own evidence."""
        similarity = np.empty(len(which))
        for start in range(0, len(which), _CELLS_AT_ONCE):
            part = which[start : start + _CELLS_AT_ONCE]
            rows, types = self.conversion(cells.take(part)), probabilities[part].argmax(axis=1)
            steps = kernels.smallest(rows.data, rows.indptr)
            profiles = Profiles(rows.to_dense(np.float32), types, np.ones_like(steps), steps)
            similarity[start : start + len(part)] = similarity_alone(Comparison(profiles, self.expected))
        return similarity


@dataclass(frozen=True)
class AdaptedModel:
    """Labels each cell with the help of its pool."""

    plain: PlainModel
    features: Conversion
    """The markers, then the query's variable genes."""
    weights: Floats
    """Features x (types, then the pools' axes, then padding): one product serves both."""
    precisions: Floats
    blends: Blends
    pools: Pools
    log_priors: Floats
    """Pools x types."""
    similarity: Floats
    """For each pool; NaN if no cell of the sample stayed in it."""

    def __call__(self, cells: Block) -> Verdicts:
        logs = logged(self.features(cells))
        products, energies, cell_lengths = kernels.products(logs.arrays, self.weights, self.precisions)
        n_types = self.log_priors.shape[1]
        pools = self.pools.nearest(products[:, n_types : n_types + self.pools.axes.shape[1]], cell_lengths)
        log_likelihoods = self.plain.classifier.log_likelihoods(products[:, :n_types], energies)
        probabilities = probabilities_of(log_likelihoods + self.log_priors[pools])
        similarity = np.where(energies > 0, self.similarity[pools], np.nan)
        blends = self.blends.find(log_likelihoods, partial(_dense, logs))
        outside = _outsiders(log_likelihoods, self.log_priors.argmax(axis=1)[pools], blends) | np.isnan(similarity)
        alone = np.flatnonzero(outside & (energies > 0))
        similarity[alone] = self.plain.judge(cells, alone, probabilities)
        return Verdicts(probabilities, similarity, blends)


def adapt(plain: PlainModel, sample: Sample, rng: np.random.Generator) -> PlainModel | AdaptedModel:
    """Pool the sample, move the centroids towards it, and judge each pool."""
    n_markers = len(plain.markers)
    genes = np.concatenate([plain.markers, variable_genes(sample, plain.markers)])
    features = plain.conversion.narrowed(genes)
    cells = sample.table(genes)
    energies = plain.classifier.energies(cells[:, :n_markers])
    usable = np.flatnonzero(energies)
    if len(usable) < 2:
        return plain
    if len(usable) < len(cells):
        cells, energies = cells[usable], energies[usable]
    on_markers = cells[:, :n_markers]

    log_likelihoods = plain.classifier.log_likelihoods(on_markers @ plain.weights, energies)
    pools = Pools.find(cells, len(np.unique(log_likelihoods.argmax(axis=1))), rng)
    pool_of, n_pools = pools.nearest(cells @ pools.axes, lengths(cells)), len(pools.centres)
    log_priors = _log_priors(log_likelihoods, pool_of, n_pools)
    for _ in range(ROUNDS):
        adapted = plain.classifier.adapted(on_markers, probabilities_of(log_likelihoods + log_priors[pool_of]))
        weights = adapted.weights()
        log_likelihoods = plain.classifier.log_likelihoods(on_markers @ weights, energies)
        log_priors = _log_priors(log_likelihoods, pool_of, n_pools)

    types, members = log_priors.argmax(axis=1), np.full(len(sample), -1)
    blends = Blends(plain.levels[:, plain.markers], adapted)
    outside = _outsiders(log_likelihoods, types[pool_of], blends.find(log_likelihoods, cells.__getitem__))
    members[usable] = np.where(outside, -1, pool_of)
    similarity = _judge_pools(plain, sample, members, types)
    n_variable = len(genes) - n_markers
    both = np.hstack([np.pad(weights, ((0, n_variable), (0, 0))), pools.axes])
    both = np.pad(both, ((0, 0), (0, -both.shape[1] % _VECTOR_WIDTH)))
    precisions = np.pad(plain.classifier.precisions, (0, n_variable))
    return AdaptedModel(plain, features, np.ascontiguousarray(both), precisions, blends, pools, log_priors, similarity)


def _log_priors(log_likelihoods: Floats, pools: Positions, n_pools: int) -> Floats:
    """Pools x types: how common each type is in each pool, by two steps of expectation-maximisation."""
    log_priors = np.zeros((n_pools, log_likelihoods.shape[1]), np.float32)
    for _ in range(2):
        counts = sums_by_pool(probabilities_of(log_likelihoods + log_priors[pools]), pools, n_pools)
        log_priors = np.log(counts + 1 / counts.shape[1])
    return log_priors


def _outsiders(log_likelihoods: Floats, pool_types: Positions, blends: Positions) -> Flags:
    """The cells that do not take their pool's score: those of another type, and blends."""
    outside = log_likelihoods.max(axis=1) - log_likelihoods[np.arange(len(pool_types)), pool_types] > STRANGER_GAP
    outside[blends] = True
    return outside


def _dense(logs: Rows, cells: Positions) -> Floats:
    return logs.take(cells).to_dense(np.float32)


def _judge_pools(plain: PlainModel, sample: Sample, pool_of: Positions, types: Positions) -> Floats:
    filled, similarity = np.unique(pool_of[pool_of >= 0]), np.full(len(types), np.nan)
    if len(filled):
        pools = Profiles.of(sample, positions_in(filled, len(types) + 1)[pool_of], types[filled])
        similarity[filled] = similarity_together(Comparison(pools, plain.expectations(plain.levels, pools.levels)))
    return similarity
