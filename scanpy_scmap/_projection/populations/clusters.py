"""Clustering cells into groups that differ by genes which are on in one and off in the other."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from scanpy_scmap._projection.markers.cells import log1p, unit_length
from scanpy_scmap._projection.markers.comparison import PSEUDOCOUNT
from scanpy_scmap._types import Floats, Positions

from .summaries import prominence

LEAST_DIFFERENCE = 3.0
"""Two groups are apart if their genes' effects, each beyond one standard deviation, add up to this."""
LEAST_FOLD = 3
SAME_MARKERS = 0.6
"""From this cosine between their markers, two groups are one type from two donors, or in two states."""
OWN_FOLD = 50
"""Unless each has a gene that is this many times higher than in the other."""

_MOST_PIECES, _CELLS_PER_PIECE = 60, 12
_VARIANCE_FLOOR = 0.1


class Tallies:
    """For each group, its size and each gene's sums of levels, of their logs and of the squares of those."""

    def __init__(self, levels: Floats, groups: Positions, n_groups: int) -> None:
        cells = np.flatnonzero(groups >= 0)
        members = sparse.csr_array((np.ones(len(cells), np.float32), (groups[cells], cells)), (n_groups, len(levels)))
        logs = log1p(levels)
        self.sizes = members.sum(axis=1)
        self._sums = np.array([members @ values for values in (levels, logs, np.square(logs))])

    def join(self, kept: int, gone: int) -> None:
        """Add one group to another."""
        self.sizes[kept] += self.sizes[gone]
        self._sums[:, kept] += self._sums[:, gone]

    def differences(self, group: int, others: Positions) -> Floats:
        """How far each of the others lies from the group, by its clear genes, and less what chance would give."""
        sizes = self.sizes[np.append(group, others), None]
        means, log_means, squares = self._sums[:, np.append(group, others)] / sizes
        variances = squares - np.square(log_means)
        effects = np.abs(log_means[1:] - log_means[0]) / np.sqrt((variances[1:] + variances[0]) / 2 + _VARIANCE_FLOOR)
        effects -= 1 + 1.5 * np.sqrt(1 / sizes[0] + 1 / sizes[1:])
        folds = np.abs(np.log((means[1:] + PSEUDOCOUNT) / (means[0] + PSEUDOCOUNT)))
        return (np.maximum(effects, 0) * (folds > np.log(LEAST_FOLD))).sum(axis=1)


def cluster(places: Floats, levels: Floats) -> Positions:
    """Cut cells into small pieces by their `places`, and join the most alike for as long as they are not apart."""
    from scipy.cluster.hierarchy import fcluster, ward

    n_pieces = min(len(places) // _CELLS_PER_PIECE, _MOST_PIECES)
    if n_pieces < 2:
        return np.zeros(len(places), np.intp)
    groups = fcluster(ward(places), n_pieces, "maxclust").astype(np.intp) - 1
    left = np.arange(groups.max() + 1)
    tallies, centres = (
        Tallies(levels, groups, len(left)),
        np.array([places[groups == own].mean(axis=0) for own in left]),
    )
    # Small pieces differ from no other for sure, so of those that are not apart, the nearest are joined first.
    costs = np.full((len(left), len(left)), np.inf)

    def update(group: int) -> None:
        others = left[left != group]
        distances = np.square(centres[others] - centres[group]).sum(axis=1)
        distances[tallies.differences(group, others) >= LEAST_DIFFERENCE] = np.inf
        costs[group, others] = costs[others, group] = distances

    for group in left:
        update(group)
    while np.isfinite(costs.min()):
        kept, gone = map(int, np.unravel_index(costs.argmin(), costs.shape))
        centres[kept] = np.average(centres[[kept, gone]], axis=0, weights=tallies.sizes[[kept, gone]])
        tallies.join(kept, gone)
        groups[groups == gone], left = kept, left[left != gone]
        costs[gone] = costs[:, gone] = np.inf
        update(kept)
    return np.unique(groups, return_inverse=True)[1]


def join_by_markers(groups: Positions, levels: Floats, known: Floats) -> Positions:
    """Join the groups of these cells that the same genes set apart from the `known` types, which are types x genes."""
    from scipy.cluster.hierarchy import average, fcluster

    if not groups.any():
        return groups
    means = np.array([levels[groups == group].mean(axis=0) for group in range(groups.max() + 1)])
    others = [known if len(known) else np.delete(means, group, axis=0) for group in range(len(means))]
    markers = unit_length(np.square([prominence(own, theirs) for own, theirs in zip(means, others, strict=True)]))
    logs = np.log(means + PSEUDOCOUNT)
    has_own = np.array([(own - logs).max(axis=1) > np.log(OWN_FOLD) for own in logs])
    distances = np.where(has_own & has_own.T, 1, np.maximum(1 - markers @ markers.T, 0))
    joined = fcluster(average(distances[np.triu_indices(len(means), 1)]), 1 - SAME_MARKERS, "distance")
    return joined.astype(np.intp)[groups] - 1
