"""The table behind a dot plot: groups of cells on their markers, beside the reference."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.labels import some_of_each
from scanpy_scmap._projection.markers.comparison import PSEUDOCOUNT
from scanpy_scmap._projection.markers.highest import best_genes
from scanpy_scmap._types import Flags, Floats, Positions

from .summaries import Summaries, are_informative, load_cells, prominence

SAMPLE_CELLS, LEAST_CELLS_OF_EACH = 8_000, 100

_LEAST_SHARE = 0.1


@dataclass(frozen=True)
class Expected:
    """What a reference says of one group."""

    levels: Floats
    """Types x the query's genes; NaN where they are not recorded."""
    expressed: Positions
    """The genes that some type is recorded to express. On the others, all types are alike."""
    nearest: Positions
    """Of the group's cells."""

    @cached_property
    def profile(self) -> Floats:
        """The levels of the types that are common in the group, averaged on the log scale."""
        is_own = self._shares > 0
        logs = np.average(np.log(self.levels[is_own] + PSEUDOCOUNT), axis=0, weights=self._shares[is_own])
        return np.exp(logs) - PSEUDOCOUNT

    def scores(self) -> Floats:
        """Each gene's prominence in the profile, over the other types."""
        scores, others = np.zeros(len(self.profile)), self.levels[:, self.expressed][self._shares == 0]
        scores[self.expressed] = prominence(self.profile[self.expressed], others)
        return scores

    @cached_property
    def _shares(self) -> Floats:
        """Each type's share of the group; 0 where it is not common there."""
        shares = np.bincount(self.nearest, minlength=len(self.levels)) / len(self.nearest)
        return shares * (shares >= min(_LEAST_SHARE, shares.max()))


@dataclass(frozen=True)
class Dots:
    """Groups x genes."""

    genes: Positions
    owners: Positions
    """The group that each gene was chosen for."""
    levels: Floats
    detected: Floats
    expected: Floats
    """In the reference; NaN where that is not known."""


def dot_table(
    query: Expression,
    groups: Positions,
    expectations: list[Expected | None],
    has_type: Flags,
    *,
    genes: Positions | None,
    n_markers: Positions,
) -> Dots:
    """On the given genes, or on so many for each group: the reference's markers if it `has_type`, and else its own."""
    n_groups = len(expectations)
    cells = some_of_each(groups, max(SAMPLE_CELLS // n_groups, LEAST_CELLS_OF_EACH), np.random.default_rng(0))
    summaries = Summaries.of(load_cells(query, cells), groups[cells], n_groups)
    owners, is_free = {} if genes is None else dict.fromkeys(genes.tolist(), -1), are_informative(query.genes)
    largest_first = np.argsort(-np.bincount(groups + 1)[1:], kind="stable")
    for group in largest_first if genes is None else ():
        if (own := expectations[group]) is not None and has_type[group]:
            scores = own.scores()
        else:
            scores = summaries.scores(group, np.delete(np.arange(n_groups), group))
        chosen = best_genes(scores * is_free, n_markers[group])
        owners |= dict.fromkeys(chosen.tolist(), group)
        is_free[chosen] = False
    shown = np.array(sorted(owners, key=owners.__getitem__), np.intp)
    expected = np.array([np.full(len(shown), np.nan) if own is None else own.profile[shown] for own in expectations])
    return Dots(
        shown, np.sort(list(owners.values())), summaries.levels[:, shown], summaries.detected[:, shown], expected
    )
