"""Cells that show the markers of two types at once: doublets, spots of several cells, and cells in transition.

Probabilities miss them. Between two distant types, a slight difference already gives a probability near 1.
"""

from __future__ import annotations

import numpy as np

from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._types import Flags, Floats, Positions

from .cells import chunks
from .classifier import Classifier
from .comparison import PSEUDOCOUNT

LEAST_SHARE = 0.25
"""A blend has at least this much of each type's own markers."""
LEAST_GAIN = 1.0
"""By how much a second type must raise the log-likelihood."""
SPOT_SHARE = 0.2
"""With more mixtures than this, a query is taken to hold spots."""

_OWN_FOLD = 8  # a marker is one type's own if it is this many times higher than in the other
_PRIOR_CELLS = 50  # so that a few odd cells make no query one of spots
_CELLS_AT_ONCE = 256


class Blends:
    """Finds blends of a cell's likeliest type and the type that best explains the rest."""

    def __init__(self, levels: Floats, classifier: Classifier) -> None:
        self._levels = levels
        self._correlations = classifier.correlations()
        self._scales = 1 / np.sqrt(np.maximum(1 - np.square(self._correlations), 1e-3))

    def find(self, log_likelihoods: Floats, cells: Rows, *, in_spots: bool = False) -> Positions:
        """2 x cells: the types that each blends, or -1, given its levels with the markers first.

        Among spots, less evidence will do.
        """
        pairs, (lesser, greater) = self._shares(log_likelihoods, cells, 0 if in_spots else LEAST_GAIN)
        return np.where(_is_mixed(lesser, greater) if in_spots else lesser > LEAST_SHARE, pairs, -1)

    def are_spots(self, log_likelihoods: Floats, cells: Rows) -> bool:
        """Whether these barcodes are mixtures as a rule."""
        n_mixed = np.count_nonzero(_is_mixed(*self._shares(log_likelihoods, cells, LEAST_GAIN)[1]))
        return bool(n_mixed > SPOT_SHARE * (len(cells) + _PRIOR_CELLS))

    def _shares(self, log_likelihoods: Floats, cells: Rows, least_gain: float) -> tuple[Positions, Floats]:
        """The two types, and the lesser and the greater of their shares; zeros where the second gains too little."""
        every, first = np.arange(len(cells)), log_likelihoods.argmax(axis=1)
        # The root of a log-likelihood is the cell's length along that centroid.
        along = np.sqrt(log_likelihoods)
        beyond = (along - self._correlations[first] * along[every, first, None]) * self._scales[first]
        second = beyond.argmax(axis=1)
        suspects = np.flatnonzero(beyond[every, second] > np.sqrt(least_gain))
        shares = np.zeros((2, len(cells)), np.float32)
        for part in chunks(len(suspects), _CELLS_AT_ONCE):
            some = suspects[part]
            levels = cells.take(some).to_dense(np.float32)[:, : self._levels.shape[1]]
            one, other = self._levels[first[some]], self._levels[second[some]]
            shares[:, some] = np.sort(
                [share_of_markers(levels, one, other), share_of_markers(levels, other, one)], axis=0
            )
        return np.array([first, second]), shares


def _is_mixed(lesser: Floats, greater: Floats) -> Flags:
    """Several cells dilute each other, so the shares are taken relative to each other."""
    return lesser > np.clip(greater / 5, LEAST_SHARE / 3, LEAST_SHARE)


def share_of_markers(levels: Floats, own: Floats, other: Floats) -> Floats:
    """How far the cells have come from `other` (0) to `own` (1), on the genes that only `own` expresses."""
    weights = (own > _OWN_FOLD * (other + PSEUDOCOUNT)) / np.sqrt(own + PSEUDOCOUNT)
    return np.vecdot(levels - other, weights) / (np.vecdot(own - other, weights) + 1)
