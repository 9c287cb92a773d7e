"""The commonest label in each group of cells."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

if TYPE_CHECKING:
    from numpy.typing import NDArray


def vote_by_group(
    groups: NDArray[Any], labels: NDArray[Any], *, unassigned: int, min_fraction: float
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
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
