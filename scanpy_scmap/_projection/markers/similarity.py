"""Whether cells really are of their nearest type, or merely least unlike it.

Two tests are made on the logs of mean levels, and the similarity is the product of their scores:

- *Balance*: the type's markers that a pool keeps, against those it has lost and the genes it has gained.
- *Agreement*: whether the query resembles the reference at all, as it does not when it is of another tissue.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from .cells import Floats, Positions, log1p

PSEUDOCOUNT = 0.5
"""Levels below this, in 10,000, count as off."""
MARGIN = 0.8
"""How far a gene may stray for free, in standard deviations of all the pool's genes from the reference."""
GAIN_WEIGHT = 0.5
"""A gained gene counts for less than a lost marker: treatments add genes too, but seldom remove markers."""
PRIOR_KEPT, PRIOR_LOST = 30.0, 3.0
"""The benefit of the doubt, for types with weak markers."""
LEAST_BALANCE = 0.6
LEAST_AGREEMENT = 1.075
"""Where each test scores one half."""

SIGNATURE_GENES = 200
EXPRESSED = 0.3
"""Genes that stay below this level everywhere are left out."""

_NOISE_ALLOWANCE = 0.4  # about what counting noise takes from the agreement, for each share of the variance
_PRIOR_SHARE, _PRIOR_SHARE_WEIGHT = 0.6, 25  # a faint signature says little either way
_BALANCE_SLOPE, _AGREEMENT_SLOPE = 1.7, 10.0
_WITNESS_CELLS = 5  # a smaller pool is too noisy to testify about others
_AGREEMENT_RANGE = 0.3


def typical_levels(means: Floats, log_means: Floats) -> Floats:
    """Mostly the mean, which is free of depth; partly the mean log, which a few stray cells cannot inflate."""
    return np.sqrt(means * np.sqrt(means * np.maximum(np.exp(log_means) - 1, 0)))  # weights of 3/4 and 1/4


@dataclass(frozen=True)
class Profiles:
    """Pools of cells, or single cells, with the type that each is nearest to."""

    levels: Floats
    """Pools x genes."""
    types: Positions
    sizes: Floats
    steps: Floats
    """What one count adds to a level."""


class Expectations:
    """What each type should show."""

    def __init__(self, levels: Floats, genes: Positions) -> None:
        self.genes = genes
        self.levels = levels.take(genes, axis=1)
        others = _median_of_others(self.levels)
        contrasts = (self.levels + PSEUDOCOUNT) / (others + PSEUDOCOUNT)
        n = min(SIGNATURE_GENES, len(genes))
        self.signatures = np.argpartition(-contrasts, n - 1)[:, :n].copy()
        """For each type, the genes that most set it above the others."""
        self.backgrounds = np.take_along_axis(others, self.signatures, axis=1)


def similarity_alone(cells: Profiles, expected: Expectations) -> Floats:
    """The similarity of each cell, on its own evidence."""
    fit = _Fit(cells, expected)
    return _similarity(fit.balance(), fit.agreement())


def similarity_together(pools: Profiles, expected: Expectations) -> Floats:
    """The similarity of each pool, with the others as witnesses of what the platform does to each gene."""
    fit, witnesses = _Fit(pools, expected), pools.sizes >= _WITNESS_CELLS
    platform = _platform_effects(fit)
    balance = _smoothed(fit.balance(platform, _gained(fit, platform, witnesses)), fit)
    # Where another pool shows that the type can be matched better, the platform is no excuse for the gap.
    rivals = witnesses & (pools.types == pools.types[:, None])
    shortfall = np.maximum(np.where(rivals, balance, -np.inf).max(axis=1) - balance, 0)
    # The whole query's agreement is the surer figure, but it must not sweep along pools that are far from it.
    own = fit.agreement() + _contrast_correlations(fit)
    agreement = np.clip(np.average(own, weights=pools.sizes), own - _AGREEMENT_RANGE, own + _AGREEMENT_RANGE)
    return _similarity(balance - shortfall, agreement)


def _similarity(balance: Floats, agreement: Floats) -> Floats:
    return expit(_BALANCE_SLOPE * (balance - LEAST_BALANCE)) * expit(_AGREEMENT_SLOPE * (agreement - LEAST_AGREEMENT))


class _Fit:
    """Pools beside their types, gene by gene."""

    def __init__(self, pools: Profiles, expected: Expectations) -> None:
        self.pools, self.expected = pools, expected
        self.floors = np.maximum(pools.steps, PSEUDOCOUNT)[:, None]
        self.wanted = expected.levels[pools.types]
        self.log_wanted = np.log(self.wanted + self.floors)

        # A few dominant genes can shift a cell's total, so the scale is taken from all expressed genes.
        ratios = np.log(pools.levels + self.floors) - self.log_wanted
        expressed = (pools.levels + self.wanted > 2 * self.floors).astype(np.float32)
        n_expressed = np.maximum(expressed.sum(axis=1), 1)
        offsets = np.vecdot(ratios, expressed) / n_expressed
        variances = np.vecdot(np.square(ratios), expressed) / n_expressed - offsets**2
        self.margins = MARGIN * np.sqrt(np.maximum(variances, 0))[:, None]
        self.levels = pools.levels * np.exp(-offsets)[:, None]
        self.logs = np.log(self.levels + self.floors)
        self.residuals = self.logs - self.log_wanted

    def on_signature(self, values: Floats) -> Floats:
        return np.take_along_axis(values, self.expected.signatures[self.pools.types], axis=1)

    @cached_property
    def heights(self) -> Floats:
        """How far each signature gene should stand above its level in other types."""
        backgrounds = np.log(self.expected.backgrounds[self.pools.types] + self.floors)
        return np.maximum(self.on_signature(self.log_wanted) - backgrounds, 0)

    def balance(self, platform: Floats | None = None, gained: Floats | float = 0.0) -> Floats:
        """The log ratio of evidence for the type to evidence against. Cubes let a few clear genes decide."""
        drops = -self.on_signature(self.residuals)
        if platform is not None:
            drops += self.on_signature(platform) / 2  # other types say little about a gene that they barely express
        drops = np.clip(drops, 0, self.heights)
        kept = _cubes(self.heights - drops) + PRIOR_KEPT * (1 + 2 / self.pools.sizes)
        return np.log(kept / (_cubes(drops - self.margins) + GAIN_WEIGHT * gained + PRIOR_LOST))

    def agreement(self) -> Floats:
        """The share of the signature that is kept, plus the correlation over all genes, allowing for depth."""
        heights = self.heights
        kept = np.clip(heights + self.on_signature(self.residuals), 0, heights)
        share = np.vecdot(kept, heights) + _PRIOR_SHARE * _PRIOR_SHARE_WEIGHT
        share /= np.vecdot(heights, heights) + _PRIOR_SHARE_WEIGHT
        logs, wanted = (values - values.mean(axis=1, keepdims=True) for values in (self.logs, self.log_wanted))
        counting_noise = self.pools.steps * (self.wanted / np.square(self.wanted + self.floors)).sum(axis=1)
        noise_share = counting_noise / (counting_noise + np.vecdot(wanted, wanted) + 1e-9)
        return share + _cosines(logs, wanted, 1e-9) + _NOISE_ALLOWANCE * noise_share


def _platform_effects(fit: _Fit) -> Floats:
    """Pools x genes: how far the cells of all *other* types lie from the reference, on average."""
    present, places = np.unique(fit.pools.types, return_inverse=True)
    members = (places == np.arange(len(present))[:, None]) * fit.pools.sizes
    sizes = members.sum(axis=1, keepdims=True)
    ratios = np.log((members @ fit.levels / sizes + PSEUDOCOUNT) / (fit.expected.levels[present] + PSEUDOCOUNT))
    weights = sizes / (sizes + _WITNESS_CELLS)
    ratios *= weights
    return ((ratios.sum(axis=0) - ratios) / np.maximum(weights.sum() - weights, 1))[places]


def _gained(fit: _Fit, platform: Floats, witnesses: NDArray[np.bool_]) -> Floats | float:
    """The evidence of genes that are above both the type's level and their level elsewhere in the query."""
    if not witnesses.any():
        return 0.0
    elsewhere = np.sort(fit.levels[witnesses].T)[:, round(0.2 * (witnesses.sum() - 1))]
    rises = np.minimum(fit.residuals - np.maximum(platform, 0), fit.logs - np.log(elsewhere + fit.floors))
    # A gene that tells the reference's types apart is more likely to mark a new type than a new state.
    levels = fit.expected.levels
    ranges = np.log((levels.max(axis=0) + PSEUDOCOUNT) / (levels.min(axis=0) + PSEUDOCOUNT))
    return _cubes((rises - fit.margins) * ((1 + ranges) / 2) ** (2 / 3))


def _smoothed(values: Floats, fit: _Fit) -> Floats:
    """Averaged over pools that lie close together, so that one population gets one verdict."""
    places = log1p(fit.levels)
    places -= places.mean(axis=0)
    squares = np.vecdot(places, places)
    distances = np.maximum(squares + squares[:, None] - 2 * places @ places.T, 0)
    np.fill_diagonal(distances, 0)
    reach = np.median(np.sort(distances)[:, min(1, len(values) - 1)]) + 1e-6
    weights = np.exp(-distances / reach) * fit.pools.sizes
    return weights @ values / weights.sum(axis=1)


def _contrast_correlations(fit: _Fit) -> Floats:
    """Whether each pool differs from the rest of the query as its type does from theirs. Platforms cancel here."""
    genes = np.unique(fit.expected.signatures[fit.pools.types])
    shares = fit.pools.sizes / fit.pools.sizes.sum()
    logs, wanted = (np.log(levels[:, genes] + PSEUDOCOUNT) for levels in (fit.levels, fit.wanted))
    return _cosines(logs - shares @ logs, wanted - shares @ wanted, 5)


def _cosines(a: Floats, b: Floats, damping: float) -> Floats:
    return np.vecdot(a, b) / np.sqrt((np.vecdot(a, a) + damping) * (np.vecdot(b, b) + damping))


def _cubes(values: Floats) -> Floats:
    """Each row's sum of cubes, over its positive values."""
    positive = np.maximum(values, 0)
    return np.vecdot(positive * positive, positive)


def _median_of_others(levels: Floats) -> Floats:
    """For each type and gene, the median over all other types."""
    ranked = np.sort(levels.T).T
    middles = (len(levels) - 2) // 2, (len(levels) - 1) // 2
    low, high = (np.where(levels > ranked[i], ranked[i], ranked[i + 1]) for i in middles)
    return (low + high) / 2
