"""Pools of cells beside their types, gene by gene. Levels are compared by their logs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scanpy_scmap._types import Flags, Floats, Positions

from .cells import Sample

PSEUDOCOUNT = 0.5
"""Levels below this, in 10,000, count as off."""
SIGNATURE_GENES = 200
WITNESS_CELLS = 5
"""A smaller pool is too noisy to estimate the platform effect from."""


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

    @classmethod
    def of(cls, sample: Sample, groups: Positions, types: Positions) -> Profiles:
        """The sample's cells, averaged by group; -1 leaves a cell out. Each group has cells, and a type."""
        inside = groups >= 0
        sizes = np.bincount(groups[inside]).astype(np.float32)
        steps = np.bincount(groups[inside], sample.steps()[inside]).astype(np.float32) / sizes**2
        return cls(typical_levels(*sample.means(groups)), types, sizes, steps)

    def take(self, pools: Positions) -> Profiles:
        """Some of the pools."""
        return Profiles(self.levels[pools], self.types[pools], self.sizes[pools], self.steps[pools])

    @property
    def witnesses(self) -> Flags:
        return self.sizes >= WITNESS_CELLS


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


class Comparison:
    """How far each pool lies from its type, on the genes of `expected`."""

    def __init__(self, pools: Profiles, expected: Expectations) -> None:
        self.pools, self.expected = pools, expected
        levels = pools.levels.take(expected.genes, axis=1)
        self.floors = np.maximum(pools.steps, PSEUDOCOUNT)[:, None]
        self.wanted = expected.levels[pools.types]
        self.log_wanted = np.log(self.wanted + self.floors)

        # A few dominant genes can shift a cell's total, so the scale is taken from all expressed genes.
        ratios = np.log(levels + self.floors) - self.log_wanted
        expressed = (levels + self.wanted > 2 * self.floors).astype(np.float32)
        n_expressed = np.maximum(expressed.sum(axis=1), 1)
        offsets = np.vecdot(ratios, expressed) / n_expressed
        variances = np.vecdot(np.square(ratios), expressed) / n_expressed - offsets**2
        self.spreads = np.sqrt(np.maximum(variances, 0))[:, None]
        """The standard deviation of the genes from the reference: the size of the platform effect."""
        self.levels = levels * np.exp(-offsets)[:, None]
        self.logs = np.log(self.levels + self.floors)
        self.residuals = self.logs - self.log_wanted

    def on_signature(self, values: Floats) -> Floats:
        """From pools x genes, each pool's values on its type's signature."""
        return np.take_along_axis(values, self.expected.signatures[self.pools.types], axis=1)

    @cached_property
    def heights(self) -> Floats:
        """How far each signature gene should stand above its level in other types."""
        backgrounds = np.log(self.expected.backgrounds[self.pools.types] + self.floors)
        return np.maximum(self.on_signature(self.log_wanted) - backgrounds, 0)

    @cached_property
    def platform(self) -> Floats:
        """Pools x genes: how far the cells of all *other* types lie from the reference, on average."""
        present, places = np.unique(self.pools.types, return_inverse=True)
        members = (places == np.arange(len(present))[:, None]) * self.pools.sizes
        sizes = members.sum(axis=1, keepdims=True)
        ratios = np.log((members @ self.levels / sizes + PSEUDOCOUNT) / (self.expected.levels[present] + PSEUDOCOUNT))
        weights = sizes / (sizes + WITNESS_CELLS)
        ratios *= weights
        return ((ratios.sum(axis=0) - ratios) / np.maximum(weights.sum() - weights, 1))[places]

    def drops(self, *, corrected: bool) -> Floats:
        """How much of its height each signature gene has lost, perhaps allowing for the platform."""
        drops = -self.on_signature(self.residuals)
        if corrected:
            drops += self.on_signature(self.platform) / 2  # other types barely express it, so they say little
        return np.clip(drops, 0, self.heights)

    def rises(self) -> Floats:
        """How far each gene is above its type's level, beyond what other types show of the platform."""
        return self.residuals - np.maximum(self.platform, 0)


def _median_of_others(levels: Floats) -> Floats:
    """For each type and gene, the median over all other types."""
    ranked = np.sort(levels.T).T
    middles = (len(levels) - 2) // 2, (len(levels) - 1) // 2
    low, high = (np.where(levels > ranked[i], ranked[i], ranked[i + 1]) for i in middles)
    return (low + high) / 2
