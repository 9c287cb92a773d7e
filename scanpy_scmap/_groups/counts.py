"""Counting cells by two labellings: cross tables, the composition of samples, and votes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse

from scanpy_scmap._expression.labels import UNASSIGNED, Labels
from scanpy_scmap._types import Array, Flags, Positions, Vector

_SWEEPS, _MOST_CLUSTERED = 8, 300
_LAST_WEIGHT = 100  # flows to the last label cross whatever the order, so they count this many times less


def count_pairs(rows: Array, columns: Array, shape: tuple[int, int]) -> Positions:
    """How many cells have each pair of codes. Cells with a code of -1 are left out."""
    n_rows, n_columns = shape[0] + 1, shape[1] + 1
    counts = np.bincount((rows + 1) * n_columns + columns + 1, minlength=n_rows * n_columns)
    return counts.reshape(n_rows, n_columns)[1:, 1:]


@dataclass(frozen=True)
class CrossTable:
    """The user's groups x the labels that their cells were given, ordered to bring out the diagonal."""

    counts: Positions
    groups: Positions
    """The group of each row."""
    labels: Positions
    """The label of each column. Each is placed by the group of its name, or else its largest; unassigned is last."""

    @classmethod
    def between(cls, groups: Labels, labels: Labels) -> CrossTable:
        """Count the cells that have both, and leave out empty rows and columns."""
        counts = count_pairs(groups.codes, labels.codes, (len(groups.types), len(labels.types)))
        if not counts.any():
            raise ValueError(
                f"No cell has a value in both .obs[{groups.column!r}] and .obs[{labels.column!r}]. "
                "Choose a column that covers the projected cells."
            )
        namesakes = {name: row for row, name in enumerate(groups.types)}
        homes = [namesakes.get(name, row) for name, row in zip(labels.types, counts.argmax(axis=0), strict=True)]
        order = np.lexsort((-counts.max(axis=0), np.array(homes), labels.types == UNASSIGNED))
        rows, columns = np.flatnonzero(counts.any(axis=1)), order[counts.sum(axis=0)[order] > 0]
        return cls(counts[np.ix_(rows, columns)], rows, columns)

    def untangled(self, last: Flags) -> CrossTable:
        """With both sides in an order in which few flows cross. Labels that are flagged as `last` stay there.

        Groups start in their own order, and again with those that share labels side by side. Then each side
        in turn moves to the mean place of its cells on the other, and the best order that was seen is kept.
        """
        from scipy.cluster.hierarchy import leaves_list, linkage
        from scipy.spatial.distance import pdist

        is_last = last[self.labels]
        flows = self.counts / np.where(is_last, _LAST_WEIGHT, 1)
        rows = np.arange(len(flows))
        starts = [rows]
        if 1 < len(rows) <= _MOST_CLUSTERED:
            distances = pdist(np.sqrt(flows), "cosine")
            starts.append(leaves_list(linkage(np.maximum(distances, 0), "average", optimal_ordering=True)))
        orders = [(rows, np.arange(len(is_last)))]
        for rows in starts:
            for _ in range(_SWEEPS):
                columns = np.lexsort((_mean_places(flows[rows].T), is_last))
                orders.append((rows, columns))
                rows = rows[np.argsort(_mean_places(flows[np.ix_(rows, columns)]), kind="stable")]
        rows, columns = min(orders, key=lambda order: _crossings(self.counts[np.ix_(*order)]))
        return CrossTable(self.counts[np.ix_(rows, columns)], self.groups[rows], self.labels[columns])


def _mean_places(flows: Array) -> Vector:
    """Where each row's cells lie along the columns. Squares let its main flow decide."""
    weights = np.square(flows)
    return weights @ np.arange(flows.shape[1]) / weights.sum(axis=1)


def _crossings(counts: Array) -> float:
    """How many pairs of cells cross: one lies above the other on the left, and below it on the right."""
    above_right = np.cumsum(np.cumsum(counts[:, ::-1], axis=1, dtype=np.float64), axis=0)[:, ::-1]
    return float((counts[1:, :-1] * above_right[:-1, 1:]).sum())


@dataclass(frozen=True)
class Composition:
    """One row for each sample in each of its conditions, ordered by condition."""

    counts: Positions
    """Rows x types."""
    samples: Positions
    conditions: Positions

    @property
    def fractions(self) -> Vector:
        """Each type's share of its row."""
        return self.counts / self.counts.sum(axis=1, keepdims=True)


def compose(labels: Labels, samples: Labels | None, conditions: Labels | None) -> Composition:
    """Count the cells that have a label, a sample and a condition. What is None counts as one group."""
    sample, condition = (np.zeros_like(labels.codes) if part is None else part.codes for part in (samples, conditions))
    n_samples = int(sample.max()) + 1
    known = (labels.codes >= 0) & (sample >= 0) & (condition >= 0)
    if not known.any():
        columns = " and ".join(f".obs[{part.column!r}]" for part in (samples, conditions) if part)
        raise ValueError(f"No projected cell has a value in {columns}. Choose columns that cover those cells.")
    pairs = (condition * n_samples + sample)[known]
    occurs = np.bincount(pairs) > 0
    present, row_of_pair = np.flatnonzero(occurs), np.cumsum(occurs) - 1
    counts = count_pairs(row_of_pair[pairs], labels.codes[known], (len(present), len(labels.types)))
    return Composition(counts, present % n_samples, present // n_samples)


def vote_by_level(
    groups: Array, labels: Array, levels: list[Positions], min_fraction: float
) -> tuple[Positions, Vector]:
    """Each cell's group's label and its share of the votes, going down while the winner lies below the last one.

    Each of the `levels` has every label's ancestor there. The label after those is unassigned.
    """
    unassigned = len(levels[0])
    levels = [np.append(ancestors, [unassigned, -1]) for ancestors in levels]
    vote = partial(_vote_by_group, groups, unassigned=unassigned, min_fraction=min_fraction)
    votes, fractions = vote(levels[0][labels])
    for upper, lower in pairwise(levels):
        finer, shares = vote(lower[labels])
        goes_on = (upper[finer] == votes) & (finer != votes)
        votes, fractions = np.where(goes_on, finer, votes), np.where(goes_on, shares, fractions)
    return votes, fractions


def _vote_by_group(groups: Array, labels: Array, *, unassigned: int, min_fraction: float) -> tuple[Positions, Vector]:
    """For each cell, the label of its group and the share of the group that has its commonest label.

    `unassigned` is the last label, and -1 marks a missing group or label. Cells without a label do not vote.
    """
    voting = (groups >= 0) & (labels >= 0)
    shape = (groups.max() + 2, unassigned + 1)  # the last row stays empty, for the cells without a group
    counts = sparse.csr_array((np.ones(voting.sum(), np.intp), (groups[voting], labels[voting])), shape=shape)
    most, sizes = counts.max(axis=1).toarray().ravel(), counts.sum(axis=1)
    entries = counts.tocoo()
    n_leaders = np.bincount(entries.row[entries.data == most[entries.row]], minlength=shape[0])

    fractions = np.where(sizes > 0, most / np.maximum(sizes, 1), np.nan)
    winners = np.where((n_leaders == 1) & (fractions >= min_fraction), counts.argmax(axis=1).ravel(), unassigned)
    return np.where(sizes > 0, winners, -1)[groups], fractions[groups]
