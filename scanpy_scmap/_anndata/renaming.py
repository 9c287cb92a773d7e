"""What the user has done to the labels since they were written: renamed or merged types, and corrected cells."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._types import Flags, Names, Positions


def current_names(column: pd.Categorical[Any], written: Names, given: Positions) -> Names:
    """What each of the `written` categories is called now. `given` is each cell's position among them, or -1."""
    categories, names = as_text([str(name) for name in column.categories]), written.copy()
    if np.array_equal(categories, written):
        return names
    if len(categories) == len(written) and not (np.isin(categories, written) & (categories != written)).any():
        names = categories.copy()
    # Subsetting drops categories, and merging reorders them. The cells still tell what became of their label.
    known = (given >= 0) & (column.codes >= 0)
    pairs, sizes = np.unique(given[known] * len(categories) + column.codes[known], return_counts=True)
    before, now = np.divmod(pairs[np.argsort(sizes, kind="stable")], len(categories))
    unchanged = before[categories[now] == names[before]]
    moved = ~np.isin(before, unchanged)
    names[before[moved]] = categories[now[moved]]  # the commonest comes last
    return names


def corrected_cells(column: pd.Categorical[Any], names: Names, given: Positions) -> Flags:
    """The cells whose label is not the current name of the one that they were given."""
    positions = pd.Index([str(name) for name in column.categories], dtype=object).get_indexer(names)
    return (given >= 0) & (column.codes >= 0) & (positions[given] != column.codes)
