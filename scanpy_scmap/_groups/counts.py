"""Counting cells by two labellings at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from scanpy_scmap._expression.labels import UNASSIGNED

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from scanpy_scmap._expression.labels import Labels


def count_pairs(rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int]) -> NDArray[np.intp]:
    """How many cells have each pair of codes. Cells with a code of -1 are left out."""
    n_rows, n_columns = shape[0] + 1, shape[1] + 1
    counts = np.bincount((rows + 1) * n_columns + columns + 1, minlength=n_rows * n_columns)
    return counts.reshape(n_rows, n_columns)[1:, 1:]


@dataclass(frozen=True)
class Agreement:
    """The user's groups x the labels that their cells were given, ordered to bring out the diagonal."""

    counts: NDArray[np.intp]
    groups: NDArray[np.intp]
    """The group of each row. Groups keep their order."""
    labels: NDArray[np.intp]
    """The label of each column. Each stands at its namesake or else at its largest group, and unassigned last."""

    @classmethod
    def between(cls, groups: Labels, labels: Labels) -> Agreement:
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
