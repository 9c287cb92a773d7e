"""Cell types as integer codes."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scanpy_scmap._types import Array, Names, Positions

from .genes import as_text

UNASSIGNED = "unassigned"
UNASSIGNED_COLOR = "#bdbdbd"
MOST_TYPES = 10_000

# Tableau's twenty without its greys, which would be confused with unassigned.
_PALETTE = (
    "#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#bcbd22", "#17becf",
    "#aec7e8", "#ffbb78", "#98df8a", "#ff9896", "#c5b0d5", "#c49c94", "#f7b6d2", "#dbdb8d", "#9edae5",
)  # fmt: skip


@dataclass(frozen=True)
class Labels:
    """The groups that cells belong to."""

    column: str
    codes: Positions
    """Each cell's position in `types`, or -1 without a label."""
    types: Names
    """The names of the groups that have cells, as strings."""
    colors: Names


def default_colors(n: int) -> Names:
    """Distinct colours, none of them grey."""
    golden_hues = (colorsys.hls_to_rgb(i * 0.618 % 1, (0.35, 0.5, 0.68)[i % 3], 0.7) for i in range(n - len(_PALETTE)))
    return as_text([*_PALETTE[:n], *("#" + bytes(round(255 * part) for part in rgb).hex() for rgb in golden_hues)])


def distinct_colors(wanted: Sequence[str] | Names) -> Names:
    """These colours, with an unused one in place of each repeat."""
    colors, repeated = as_text(wanted).copy(), pd.Index(wanted, dtype=object).duplicated()
    colors[repeated] = more_colors(wanted, len(colors) + int(repeated.sum()))[len(colors) :]
    return colors


def more_colors(colors: Sequence[str] | Names, n: int) -> Names:
    """These colours, then unused ones up to `n`."""
    taken = set(colors)
    return as_text([*colors, *(color for color in default_colors(n + len(taken)) if color not in taken)][:n])


def some_of_each(groups: Positions, n: int, rng: np.random.Generator) -> Positions:
    """At most `n` random cells of each group, ascending. Cells of group -1 are left out."""
    shuffled = rng.permutation(np.flatnonzero(groups >= 0))
    by_group = shuffled[np.argsort(groups[shuffled], kind="stable")]
    places = np.arange(len(by_group)) - np.searchsorted(groups[by_group], groups[by_group])
    return np.sort(by_group[places < n])


def as_name(category: object) -> str:
    """A label as text. A column of integers turns into floats as soon as one label is missing."""
    return str(int(category)) if isinstance(category, float) and category.is_integer() else str(category)


def categorical(codes: Array, names: Any) -> pd.Categorical[Any]:
    """A column that anndata saves in a form which its older releases can read, unlike pandas' own strings."""
    return pd.Categorical.from_codes(codes, categories=pd.Index(as_text(names), dtype=object))
