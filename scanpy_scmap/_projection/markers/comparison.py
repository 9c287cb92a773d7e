"""Groups of cells beside their types, gene by gene. Levels are compared by their logs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scanpy_scmap._types import Flags, Floats, Positions

from . import gene_kernels
from .cells import chunks_of_values
from .highest import highest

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
        self.heeded = np.ones(levels.shape[1], np.float32) * heeded
        levels = np.multiply(levels, self.heeded, order="C", dtype=np.float32)
        self.levels, self.leeways = levels, leeways
        self.backgrounds = np.ascontiguousarray(_median_of_others(levels))
        contrasts = (levels + PSEUDOCOUNT) / (self.backgrounds + PSEUDOCOUNT)
        n = min(n_signature_genes, max(levels.shape[1] // 3, 5), levels.shape[1])
        self.signatures = highest(contrasts, n)[0].astype(np.intp)
        """For each type, the genes that most set it above the others, the strongest first."""
        ranges = np.log((levels.max(axis=0) + PSEUDOCOUNT) / (levels.min(axis=0) + PSEUDOCOUNT))
        self.specificities = ((1 + ranges) / 2) ** (2 / 3)
        """Higher for genes that tell the reference's types apart: those sooner mark a new type than a new state."""


class Comparison:
    """How far each profile lies from its type."""

    def __init__(self, profiles: Profiles, expected: Expectations) -> None:
        self.types, self.expected = profiles.types, expected
        self.floors = np.maximum(profiles.steps, PSEUDOCOUNT, dtype=np.float32)[:, None]
        self.levels, self.logs, self.log_wanted = np.empty((3, *profiles.levels.shape), np.float32)
        self.spreads = np.empty_like(self.floors)
        """The standard deviation of the expressed genes from the reference: the size of the platform effect."""
        gene_kernels.compare(
            (np.ascontiguousarray(profiles.levels, np.float32), self.types.astype(np.intp), self.floors.ravel()),
            expected.levels,
            expected.heeded,
            (self.levels, self.logs, self.log_wanted, self.spreads.ravel()),
        )

    @cached_property
    def residuals(self) -> Floats:
        """The log ratios of the profiles to their types."""
        return self.logs - self.log_wanted

    def log(self, levels: Floats) -> Floats:
        """Above a floor that follows each profile's depth."""
        logs = levels + self.floors
        return np.log(logs, out=logs)

    def on_signature(self, values: Floats) -> Floats:
        """From profiles x genes, each profile's values on its type's signature."""
        return values.take(self._signatures + np.arange(len(values))[:, None] * values.shape[1])

    def of_signature(self, table: Floats) -> Floats:
        """The same from types x genes."""
        return table.take(self._signatures + self.types[:, None] * table.shape[1])

    @cached_property
    def heights(self) -> Floats:
        """How far each signature gene should stand above its level in other types."""
        return np.maximum(
            self.on_signature(self.log_wanted) - self.log(self.of_signature(self.expected.backgrounds)), 0
        )

    @cached_property
    def _signatures(self) -> Positions:
        return self.expected.signatures[self.types]


def over_other_types(values: Floats, sizes: Positions) -> Floats:
    """From types x genes, for each type the mean over all others that the query holds; zero if it holds none."""
    weights = (sizes / (sizes + HALF_WEIGHT_CELLS)).astype(np.float32)[:, None]
    weighted = weights * values
    return (weighted.sum(axis=0) - weighted) / np.maximum(weights.sum() - weights, 1)


def _median_of_others(levels: Floats) -> Floats:
    """For each type and gene, the median over all other types."""
    first = (len(levels) - 2) // 2
    pieces = (levels[:, genes].T.copy() for genes in chunks_of_values(*levels.shape[::-1]))
    a, b, *c = np.concatenate([np.sort(piece)[:, first : first + 2 + len(levels) % 2] for piece in pieces]).T.copy()
    low = np.where(levels > a, a, b)
    return (low + np.where(levels > b, b, c[0])) / 2 if c else low
