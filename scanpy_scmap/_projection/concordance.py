"""Whether two references divide the cells that both assign in the same way, whatever they call them."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from scanpy_scmap._types import Positions

LEAST_CONCORDANCE = 0.5
"""For an unrelated reference it is near 0, and for a finer or a coarser one near 1."""

_LEAST_CELLS = 20
_SAME_SHARE = 0.7


def is_unrelated(labels: Positions, judges: Iterable[Positions]) -> bool:
    """Whether some judge can be compared with these labels, and none concurs."""
    found = [value for judge in judges if (value := _concordance(labels, judge)) is not None]
    return bool(found) and max(found) < LEAST_CONCORDANCE


def counterparts(first: Positions, second: Positions) -> list[tuple[int, int]]:
    """The pairs of labels that go to nearly the same cells."""
    table = _cross_table(first, second)
    larger = np.maximum(table.sum(axis=1)[table.row], table.sum(axis=0)[table.col])
    same = table.data >= np.maximum(_SAME_SHARE * larger, _LEAST_CELLS)
    return list(zip(table.row[same].tolist(), table.col[same].tolist(), strict=True))


def _concordance(labels: Positions, judge: Positions) -> float | None:
    """Goodman and Kruskal's lambda, in the better direction: the share of wrong guesses at one that the other saves."""
    table, savings = _cross_table(labels, judge), []
    for axis in (0, 1):
        by_chance = table.sum(axis=axis).max()
        if (n_wrong := table.sum() - by_chance) >= _LEAST_CELLS:
            savings.append((table.max(axis=1 - axis).sum() - by_chance) / n_wrong)
        elif axis == 0:  # the judge sees one type, which cannot show whether the labels tell types apart
            return None
    return float(max(savings))


def _cross_table(first: Positions, second: Positions) -> sparse.coo_array:
    both, shape = (first >= 0) & (second >= 0), (first.max() + 2, second.max() + 2)
    return sparse.csr_array((np.ones(both.sum(), np.intp), (first[both], second[both])), shape).tocoo()
