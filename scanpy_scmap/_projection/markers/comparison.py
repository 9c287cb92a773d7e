"""Groups of cells beside their types, gene by gene. Levels are compared by their logs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scanpy_scmap._types import Flags, Floats, Positions

PSEUDOCOUNT = 0.5
"""Levels below this, in 10,000, count as off."""
SIGNATURE_GENES = 50
HALF_WEIGHT_CELLS = 5
"""A type with this few cells in the query says half as much about the platform as a common one."""


def typical_levels(means: Floats, log_means: Floats) -> Floats:
    """Mostly the mean, which is free of depth; partly the mean log, which a few stray cells cannot inflate."""
    return np.sqrt(means * np.sqrt(means * np.maximum(np.exp(log_means) - 1, 0)))  # weights of 3/4 and 1/4


@dataclass(frozen=True)
class Profiles:
    """The means of groups of cells, or single cells, with the type that each is nearest to."""

    levels: Floats
    """Profiles x genes."""
    types: Positions
    steps: Floats
    """What one count adds to a level."""


class Expectations:
    """What each type should show, as types x genes. Genes that are not `heeded` read as zero on both sides."""

    def __init__(
        self, levels: Floats, leeways: Floats, n_signature_genes: int = SIGNATURE_GENES, *, heeded: Flags | bool = True
    ) -> None:
        self.heeded = np.float32(1) * heeded
        levels = levels * self.heeded
        self.levels, self.leeways = levels, leeways
        self.backgrounds = _median_of_others(levels)
        contrasts = (levels + PSEUDOCOUNT) / (self.backgrounds + PSEUDOCOUNT)
        n = min(n_signature_genes, max(levels.shape[1] // 3, 5))
        self.signatures = np.argsort(-contrasts, kind="stable")[:, :n].copy()
        """For each type, the genes that most set it above the others, the strongest first."""
        ranges = np.log((levels.max(axis=0) + PSEUDOCOUNT) / (levels.min(axis=0) + PSEUDOCOUNT))
        self.specificities = ((1 + ranges) / 2) ** (2 / 3)
        """Higher for genes that tell the reference's types apart: those sooner mark a new type than a new state."""


class Comparison:
    """How far each profile lies from its type."""

    def __init__(self, profiles: Profiles, expected: Expectations) -> None:
        self.types, self.expected = profiles.types, expected
        self.floors = np.maximum(profiles.steps, PSEUDOCOUNT)[:, None]
        self.wanted = expected.levels[self.types]
        self.log_wanted = self.log(self.wanted)

        # A few dominant genes can shift a cell's total, so the scale is taken from all expressed genes.
        levels = profiles.levels * expected.heeded
        ratios = self.log(levels) - self.log_wanted
        expressed = (levels + self.wanted > 2 * self.floors).astype(np.float32)
        n_expressed = np.maximum(expressed.sum(axis=1), 1)
        self.levels = levels * np.exp(-np.vecdot(ratios, expressed) / n_expressed)[:, None]
        self.logs = self.log(self.levels)
        self.residuals = self.logs - self.log_wanted
        self.spreads = np.sqrt(np.vecdot(self.residuals * expressed, self.residuals) / n_expressed)[:, None]
        """The standard deviation of those genes from the reference: the size of the platform effect."""

    def log(self, levels: Floats) -> Floats:
        """Above a floor that follows each profile's depth."""
        logs = levels + self.floors
        return np.log(logs, out=logs)

    def on_signature(self, values: Floats) -> Floats:
        """From profiles x genes, each profile's values on its type's signature."""
        return np.take_along_axis(values, self.expected.signatures[self.types], axis=1)

    @cached_property
    def heights(self) -> Floats:
        """How far each signature gene should stand above its level in other types."""
        backgrounds = self.expected.backgrounds[self.types[:, None], self.expected.signatures[self.types]]
        return np.maximum(self.on_signature(self.log_wanted) - self.log(backgrounds), 0)


def over_other_types(values: Floats, sizes: Positions) -> Floats:
    """From types x genes, for each type the mean over all others that the query holds; zero if it holds none."""
    weights = (sizes / (sizes + HALF_WEIGHT_CELLS)).astype(np.float32)[:, None]
    weighted = weights * values
    return (weighted.sum(axis=0) - weighted) / np.maximum(weights.sum() - weights, 1)


def _median_of_others(levels: Floats) -> Floats:
    """For each type and gene, the median over all other types."""
    ranked = np.sort(levels.T).T
    middles = (len(levels) - 2) // 2, (len(levels) - 1) // 2
    low, high = (np.where(levels > ranked[i], ranked[i], ranked[i + 1]) for i in middles)
    return (low + high) / 2
