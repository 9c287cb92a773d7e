"""Empty droplets: barcodes that hold a little of every cell's RNA, and no cell."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._types import Flags, Floats, Positions, Vector

from .calibration import expit
from .cells import smallest
from .comparison import PSEUDOCOUNT

MOST_COUNTS, MOST_SHARE = 500, 0.1
"""Only a barcode with fewer counts, and with less than this share of a typical cell's, can be empty."""
AMBIENT = 0.3
"""The share of a shallow cell's counts that are taken to come from the soup."""

_EM_ROUNDS = 30


def shallow_limit(counts: Floats) -> float:
    """The counts below which a barcode may be empty. Weighted by their squares, droplets cannot outvote cells."""
    ranked = np.sort(counts).astype(np.float64)
    weights = np.cumsum(np.square(ranked))
    return min(MOST_SHARE * float(ranked[np.searchsorted(weights, weights[-1] / 2)]), MOST_COUNTS)


@dataclass(frozen=True)
class Soup:
    """Tells a shallow cell, whose counts are those of one type, from a droplet, whose counts are everyone's."""

    limit: float
    total: float
    """What a cell's levels add up to."""
    weights: Floats
    """Markers x types: the log odds that a count gives a type over the soup."""
    log_priors: Vector
    """For each type. A query of one type has that type for its soup, so its own prior is 1, and no cell is lost."""
    log_odds: float = 0.0
    """That a shallow barcode is empty, before its counts are seen."""

    @classmethod
    def of(cls, markers: Rows, counts: Floats, total: float, levels: Floats, calls: Positions) -> Soup:
        """From the sample's marker levels, counts and nearest types, and the types' `levels` of the markers."""
        shares = np.bincount(calls, counts, len(levels)) / max(float(counts.sum()), 1.0)
        soup = counts @ markers.to_scipy() + 1e-9
        # Types are taken relative to their mixture, so that the platform's effect on a gene cancels.
        ratios = (levels + PSEUDOCOUNT) / (shares @ levels + PSEUDOCOUNT)
        weights = np.log(AMBIENT + (1 - AMBIENT) * ratios / (ratios @ soup / soup.sum())[:, None])
        model = cls(
            shallow_limit(counts), total, np.ascontiguousarray(weights.T, np.float32), np.log(shares + 1 / len(shares))
        )
        evidence, log_odds = model._evidence_of_a_cell(markers, counts)[1], 0.0
        for _ in range(_EM_ROUNDS):
            n_empty = expit(log_odds - evidence).sum()
            log_odds = np.log((n_empty + 1) / (len(evidence) - n_empty + 1))
        return replace(model, log_odds=float(log_odds))

    def is_empty(self, markers: Rows, counts: Floats) -> Flags:
        """For each barcode, from its counts and its levels, with the markers first."""
        shallow, evidence = self._evidence_of_a_cell(markers, counts)
        empty = np.zeros(len(markers), np.bool_)
        empty[shallow] = evidence < self.log_odds
        return empty

    def _evidence_of_a_cell(self, markers: Rows, counts: Floats) -> tuple[Positions, Vector]:
        """The shallow barcodes, and the log of how much likelier their counts are from a type than from the soup."""
        shallow = np.flatnonzero((counts > 0) & (counts < self.limit))
        if not len(shallow):
            return shallow, np.empty(0)
        by_type = markers.take(shallow).to_scipy()[:, : len(self.weights)] @ self.weights
        return shallow, np.logaddexp.reduce(by_type * (counts[shallow] / self.total)[:, None] + self.log_priors, axis=1)


def depths(levels: Rows, total: float) -> Floats:
    """Each cell's counts, if its smallest level is one count."""
    return total / smallest(levels)
