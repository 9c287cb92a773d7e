"""How far down a tree of types a cell's label can go.

A cell that fits no type may still be of a known group. That shows in the genes which set the group apart from its
siblings, and which its types have in common.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from scanpy_scmap._blocks.rows import positions_in
from scanpy_scmap._hierarchy.tree import Tree
from scanpy_scmap._projection.index import Index
from scanpy_scmap._types import Flags, Floats, Positions

from .calibration import Measures, Tests, log_odds, probability
from .classifier import Classifier, choose_markers, lead
from .comparison import PSEUDOCOUNT, Profiles

GROUP_GENES = 30

_SPREAD_WEIGHT = 0.5


def type_distances(index: Index) -> Floats:
    """Types x types: one less their correlation, as the classifier sees it."""
    log_means, variances = (index.per_gene[f"marker_log_{name}"].T for name in ("means", "variances"))
    markers = choose_markers(log_means, variances)
    factors = index.per_gene["marker_factors"][markers]
    return 1 - Classifier.of(log_means[:, markers], variances[:, markers], factors).correlations()


def group_contrasts(tree: Tree, levels: Floats) -> tuple[Positions, Floats, Floats]:
    """The groups that have siblings; and groups x genes of the logs that their types reach, and that those stay below.

    `levels` is types x genes.
    """
    inside = np.vstack([tree.within[: len(levels)].T, np.ones(len(levels), np.bool_)])
    outside = inside[tree.parents] & ~inside[:-1]
    groups = np.flatnonzero(np.isin(np.arange(len(tree)), tree.parents) & outside.any(axis=1))
    logs = np.log(levels + PSEUDOCOUNT)

    def bound(members: Flags, side: float) -> Floats:
        shares = sparse.csr_array(members / members.sum(axis=1, keepdims=True), dtype=np.float32)
        means = shares @ logs
        return means + side * np.sqrt(np.maximum(shares @ np.square(logs) - np.square(means), 0))

    return groups, bound(inside[groups], -_SPREAD_WEIGHT), bound(outside[groups], _SPREAD_WEIGHT)


class Levels:
    """A tree on the genes that a query shares. Arrays of cells x levels follow the way to each cell's nearest type."""

    def __init__(self, tree: Tree, levels: Floats) -> None:
        self.tree, self._members = tree, tree.within[: len(levels)].astype(np.float32)
        groups, inside, outside = group_contrasts(tree, levels)
        n = min(GROUP_GENES, levels.shape[1])
        signatures = np.argsort(np.minimum(outside - inside, 0), kind="stable")[:, :n]
        self.genes = np.union1d(signatures, [0])
        """The shared genes that tell the groups; never none."""
        self._signatures = np.searchsorted(self.genes, signatures)
        self._inside, self._outside = (
            np.maximum(np.exp(np.take_along_axis(logs, signatures, axis=1)) - PSEUDOCOUNT, 0)
            for logs in (inside, outside)
        )
        self._groups = positions_in(groups, len(tree) + 1)[tree.paths[: len(levels)]]

    def shares(self, probabilities: Floats, nearest: Positions) -> tuple[Floats, Floats]:
        """The probability of the node at each level, and the log of its odds against the likeliest other there."""
        of_nodes, paths = probabilities @ self._members, self.tree.paths[nearest]
        leads = np.full(paths.shape, -np.inf, np.float32)
        for level, nodes in enumerate(paths.T):
            cells, rivals = np.flatnonzero(nodes >= 0), np.flatnonzero(self.tree.depths == level + 1)
            leads[cells, level] = lead(np.log(of_nodes[np.ix_(cells, rivals)]), np.searchsorted(rivals, nodes[cells]))[
                0
            ]
        return np.where(paths >= 0, np.take_along_axis(of_nodes, paths, axis=1), np.nan), leads

    def split_by(self, blends: Positions, nearest: Positions) -> Flags:
        """Whether the node at each level lacks one of the two types that a cell blends."""
        holds = self.tree.within[blends[:, :, None], self.tree.paths[nearest]]
        return (blends[0] >= 0)[:, None] & ~holds.all(axis=0)

    def measure(self, profiles: Profiles, of_type: Measures) -> tuple[tuple[Positions, Positions], Measures]:
        """The profile and the level of each group that can be tested, and its measures, with those `of_type`.

        `shown` is the share of the group's genes that is there. `top` is 1 where no group above it was tested.
        """
        tested = self._groups[profiles.types] >= 0
        cells, levels = np.nonzero(tested)
        groups, floors = (
            self._groups[profiles.types[cells], levels],
            np.maximum(profiles.steps[cells, None], PSEUDOCOUNT),
        )
        outside = np.log(self._outside[groups] + floors)
        heights = np.maximum(np.log(self._inside[groups] + floors) - outside, 0)
        found = np.log(profiles.levels[cells[:, None], self._signatures[groups]] + floors) - outside
        shown = np.vecdot(heights, np.clip(found, -heights, heights)) / (np.vecdot(heights, heights) + 2)
        own = {"shown": shown, "top": (levels == tested.argmax(axis=1)[cells]).astype(np.float32)}
        return (cells, levels), {name: values[cells] for name, values in of_type.items()} | own

    def similarity(
        self, tests: Tests, profiles: Profiles, of_type: Measures, similarity: Floats, same_tissue: float
    ) -> Floats:
        """The type's `similarity`, then for each level the probability that the profile lies in its node."""
        paths = self.tree.paths[profiles.types]
        places, measures = self.measure(profiles, of_type | {"known": log_odds(similarity)})
        passes, tested = np.ones(paths.shape, np.float32), np.zeros(paths.shape, np.bool_)
        passes[places], tested[places] = probability(tests, measures), True
        chances = np.maximum(same_tissue * np.cumprod(passes, axis=1) * tested, similarity[:, None])
        # A group without siblings has no test. It is as likely as the group that it is, or as the likeliest below it.
        sizes = self._members.sum(axis=0)[paths]
        for level in range(1, paths.shape[1]):
            is_parent = (sizes[:, level] == sizes[:, level - 1]) & (paths[:, level] != profiles.types)
            chances[:, level] = np.where(is_parent & (paths[:, level] >= 0), chances[:, level - 1], chances[:, level])
        chances = np.maximum.accumulate(chances[:, ::-1], axis=1)[:, ::-1]
        return np.column_stack([similarity, np.where(paths >= 0, chances, np.nan)])
