"""Cells that show the markers of two types at once: doublets, and cells in transition.

Probabilities miss them. Between two distant types, a slight difference already gives a probability near 1.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from scanpy_scmap._types import Floats, Positions

from .classifier import Classifier
from .comparison import PSEUDOCOUNT

LEAST_SHARE = 0.3
"""A blend has at least this much of each type's own markers."""

_OWN_FOLD = 4  # a marker is one type's own if it is this many times higher than in the other
_CLEAR_GAP = 30.0  # types that are closer in log-likelihood are left to the probabilities
_CELLS_AT_ONCE = 256


class Blends:
    """Finds blends of a cell's two likeliest types."""

    def __init__(self, levels: Floats, classifier: Classifier) -> None:
        self._levels = levels
        products = classifier.centroids @ classifier.weights()
        self._separations = 1 - np.square(products / np.maximum(products.diagonal(), 1e-12)[:, None])

    def find(self, log_likelihoods: Floats, logs_of: Callable[[Positions], Floats]) -> Positions:
        """The cells that are blends. `logs_of` gives some cells' log levels, with the markers first."""
        every, rest = np.arange(len(log_likelihoods)), log_likelihoods.copy()
        first = rest.argmax(axis=1)
        best, rest[every, first] = rest[every, first], -1
        second = rest.argmax(axis=1)
        # A pure cell would lead by this much. Only those with less than half of it are worth a look.
        pure_gaps = best * self._separations[first, second]
        suspects = np.flatnonzero((pure_gaps > _CLEAR_GAP) & (best - rest[every, second] < pure_gaps / 2))
        shares = np.empty(len(suspects))
        for start in range(0, len(suspects), _CELLS_AT_ONCE):
            cells = suspects[start : start + _CELLS_AT_ONCE]
            levels = np.exp(logs_of(cells)[:, : self._levels.shape[1]]) - 1
            one, other = self._levels[first[cells]], self._levels[second[cells]]
            shares[start : start + len(cells)] = np.minimum(_share(levels, one, other), _share(levels, other, one))
        return suspects[shares > LEAST_SHARE]


def _share(levels: Floats, own: Floats, other: Floats) -> Floats:
    """How far the cells have come from `other` (0) to `own` (1), on the genes that only `own` expresses."""
    weights = (own > _OWN_FOLD * (other + PSEUDOCOUNT)) / np.sqrt(own + PSEUDOCOUNT)
    return np.vecdot(levels - other, weights) / (np.vecdot(own - other, weights) + 1)
