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
from .highest import best_genes

GROUP_GENES = 30

_SPREAD_WEIGHT = 0.5


def type_distances(index: Index) -> Floats:
    """Types x types: one less their correlation, as the classifier sees it."""
    log_means, variances = (index.per_gene[f"marker_log_{name}"].T.copy() for name in ("means", "variances"))
    markers = choose_markers(log_means, variances)
    factors = index.per_gene["marker_factors"][markers]
    return 1 - Classifier.of(log_means[:, markers], variances[:, markers], factors).correlations()


class Contrasts:
    """The genes that set each group of a tree above some other types, as arrays of groups x those genes."""

    def __init__(self, tree: Tree, levels: Floats, *, among_siblings: bool) -> None:
        """From types x genes. The others are the parent's other types or, below the top level, all other types."""
        inside = np.vstack([tree.within[: len(levels)].T, np.ones(len(levels), np.bool_)])
        beside = inside[tree.parents] & ~inside[:-1]
        outside = beside if among_siblings else ~inside[:-1] & (~inside[tree.parents]).any(axis=1, keepdims=True)
        groups = np.flatnonzero(np.isin(np.arange(len(tree)), tree.parents) & beside.any(axis=1) & outside.any(axis=1))
        self.places = positions_in(groups, len(tree) + 1)[tree.paths[: len(levels)]]
        """Types x levels: the row of each type's ancestor, or -1."""
        logs = np.log(levels + PSEUDOCOUNT)
        bounds = _bound(logs, inside[groups], -_SPREAD_WEIGHT), _bound(logs, outside[groups], _SPREAD_WEIGHT)
        ranked = [best_genes(own - others, GROUP_GENES) for own, others in zip(*bounds, strict=True)]
        self.genes = np.array(
            [np.pad(genes, (0, GROUP_GENES - len(genes)), constant_values=-1) for genes in ranked], np.intp
        )
        self.genes = self.genes.reshape(-1, GROUP_GENES)
        """The strongest first, then -1."""
        self._inside, self._outside = (
            np.maximum(np.exp(np.take_along_axis(bound, self.genes, axis=1)) - PSEUDOCOUNT, 0) * (self.genes >= 0)
            for bound in bounds
        )

    def shown(self, profiles: Profiles, columns: Positions) -> tuple[Positions, Positions, Floats]:
        """The profile and the level of each group above a profile's type, and the share of its genes that is there.

        `columns` says where the profiles have each gene.
        """
        cells, levels = np.nonzero(self.places[profiles.types] >= 0)
        groups, floors = (
            self.places[profiles.types[cells], levels],
            np.maximum(profiles.steps[cells, None], PSEUDOCOUNT),
        )
        outside = np.log(self._outside[groups] + floors)
        heights = np.maximum(np.log(self._inside[groups] + floors) - outside, 0)
        found = np.log(profiles.levels[cells[:, None], columns[self.genes[groups]]] + floors) - outside
        return cells, levels, np.vecdot(heights, np.clip(found, -heights, heights)) / (np.vecdot(heights, heights) + 2)


def _bound(logs: Floats, members: Flags, spreads: float) -> Floats:
    """For each set of types, their mean plus so many standard deviations."""
    shares = sparse.csr_array(members / members.sum(axis=1, keepdims=True), dtype=np.float32)
    means = shares @ logs
    return means + spreads * np.sqrt(np.maximum(shares @ np.square(logs) - np.square(means), 0))


class Levels:
    """A tree on the genes that a query shares. Arrays of cells x levels follow the way to each cell's nearest type."""

    def __init__(self, tree: Tree, levels: Floats) -> None:
        self.tree, self._members = tree, tree.within[: len(levels)].astype(np.float32)
        self.narrow, self._wide = (Contrasts(tree, levels, among_siblings=choice) for choice in (True, False))
        self.genes = np.union1d(np.append(self.narrow.genes, self._wide.genes).clip(0), [0])
        """The shared genes that tell the groups; never none."""
        self._columns = positions_in(self.genes, levels.shape[1] + 1)

    def shares(self, probabilities: Floats, nearest: Positions) -> tuple[Floats, Floats]:
        """The probability of the node at each level, and the log of its odds against the likeliest other there."""
        of_nodes, paths = probabilities @ self._members, self.tree.paths[nearest]
        leads = np.full(paths.shape, -np.inf, np.float32)
        for level, nodes in enumerate(paths.T):
            cells, rivals = np.flatnonzero(nodes >= 0), np.flatnonzero(self.tree.depths == level + 1)
            logs, own = np.log(of_nodes[np.ix_(cells, rivals)]), np.searchsorted(rivals, nodes[cells])
            leads[cells, level] = lead(logs, own)[0] if len(rivals) > 1 else np.inf
        return np.where(paths >= 0, np.take_along_axis(of_nodes, paths, axis=1), np.nan), leads

    def split_by(self, blends: Positions, nearest: Positions) -> Flags:
        """Whether the node at each level lacks one of the two types that a cell blends."""
        holds = self.tree.within[blends[:, :, None], self.tree.paths[nearest]]
        return (blends[0] >= 0)[:, None] & ~holds.all(axis=0)

    def measure(
        self, contrasts: Contrasts, profiles: Profiles, of_type: Measures
    ) -> tuple[Positions, Positions, Measures]:
        """As `Contrasts.shown`, with the measures `of_type` too. `top` is 1 where the others are all other types."""
        cells, levels, shown = contrasts.shown(profiles, self._columns)
        is_top = (contrasts is self._wide) | (self._wide.places[profiles.types[cells], levels] < 0)
        own = {"shown": shown, "top": is_top.astype(np.float32)}
        return cells, levels, {name: values[cells] for name, values in of_type.items()} | own

    def similarity(
        self, tests: Tests, profiles: Profiles, of_type: Measures, similarity: Floats, same_tissue: float
    ) -> Floats:
        """The type's `similarity`, then for each level the probability that the profile lies in its node.

        A group must pass its test among its siblings, after its parent has passed. Some parents, such as "other", have
        no genes in common, so the group's own test against all other types may stand in for the parent's.
        """
        paths, of_type = self.tree.paths[profiles.types], of_type | {"known": log_odds(similarity)}
        narrow, wide = np.full(paths.shape, np.nan, np.float32), np.zeros(paths.shape, np.float32)
        for contrasts, passes in ((self.narrow, narrow), (self._wide, wide)):
            cells, levels, measures = self.measure(contrasts, profiles, of_type)
            passes[cells, levels] = probability(tests, measures)
        chances, so_far = np.zeros_like(wide), np.full(len(paths), np.nan, np.float32)
        for level, is_group in enumerate(np.isin(paths, self.tree.parents[self.tree.parents >= 0]).T):
            passed = np.where(np.isnan(so_far), 1, np.maximum(so_far, wide[:, level])) * narrow[:, level]
            so_far = np.where(np.isnan(passed), so_far, passed)  # a group without siblings has no test
            chances[:, level] = np.nan_to_num(so_far) * is_group
        chances = np.maximum(
            same_tissue * np.maximum.accumulate(chances[:, ::-1], axis=1)[:, ::-1], similarity[:, None]
        )
        return np.column_stack([similarity, np.where(paths >= 0, chances, np.nan)])
