"""Cell types as integer codes."""

from __future__ import annotations

import colorsys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from scanpy_scmap._anndata.columns import column_name, in_memory
from scanpy_scmap._messages import logger

from .genes import as_text

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import NDArray

UNASSIGNED = "unassigned"
UNASSIGNED_COLOR = "#bdbdbd"
MOST_TYPES = 10_000

# Tableau's twenty without its greys, which would pass for unassigned.
_PALETTE = (
    "#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#bcbd22", "#17becf",
    "#aec7e8", "#ffbb78", "#98df8a", "#ff9896", "#c5b0d5", "#c49c94", "#f7b6d2", "#dbdb8d", "#9edae5",
)  # fmt: skip


@dataclass(frozen=True)
class Labels:
    """The groups that cells belong to."""

    column: str
    codes: NDArray[np.intp]
    """Each cell's position in `types`, or -1 without a label."""
    types: NDArray[np.object_]
    """The names of the groups that have cells, as strings."""
    colors: NDArray[np.object_]


def read_labels(
    adata: AnnData, groupby: object, cells: NDArray[Any] | None = None, *, keep_unassigned: bool = False
) -> Labels:
    """Encode a column of `.obs` for the given cells. Missing labels, and `unassigned`, get no group."""
    name = column_name(adata.obs, groupby, axis="obs", argument="groupby")
    column = pd.Categorical(in_memory(adata.obs, name))
    if len(column.categories) > MOST_TYPES or _is_continuous(column.categories):
        raise ValueError(
            f".obs[{name!r}] has {len(column.categories):,} different values, and looks like measurements or cell "
            f"names. Pass a column of cell types or clusters, with at most {MOST_TYPES:,} of them."
        )
    names = as_text([as_name(category) for category in column.categories])
    codes = column.codes if cells is None else column.codes[cells]
    sizes = np.bincount(codes.astype(np.intp) + 1, minlength=len(names) + 1)[1:]
    blank = np.isin(names, ("", "nan"))
    rejected = np.array([name.lower() == UNASSIGNED and not keep_unassigned for name in names], dtype=bool)
    kept = np.flatnonzero((sizes > 0) & ~blank & ~rejected)
    if not len(kept):
        raise ValueError(f"No cell has a label in .obs[{name!r}]. Pass a column that holds cell types.")

    recode = np.full(len(names) + 1, -1)
    recode[kept], types = pd.factorize(names[kept])  # 1 and "1" become one type
    first = kept[np.unique(recode[kept], return_index=True)[1]]
    _report_left_out(name, n_missing=len(codes) - int(sizes[~blank].sum()), n_rejected=int(sizes[rejected].sum()))
    return Labels(name, recode[codes], as_text(types), _colors(adata, name, len(names))[first])


def default_colors(n: int) -> NDArray[np.object_]:
    """Distinct colours, none of them grey."""
    golden_hues = (colorsys.hls_to_rgb(i * 0.618 % 1, (0.35, 0.5, 0.68)[i % 3], 0.7) for i in range(n - len(_PALETTE)))
    return as_text([*_PALETTE[:n], *("#" + bytes(round(255 * part) for part in rgb).hex() for rgb in golden_hues)])


def _is_continuous(categories: pd.Index[Any]) -> bool:
    return categories.dtype.kind == "f" and len(categories) > 100 and bool((categories % 1 != 0).any())


def as_name(category: object) -> str:
    """A label as text. A column of integers turns into floats as soon as one label is missing."""
    return str(int(category)) if isinstance(category, float) and category.is_integer() else str(category)


def _colors(adata: AnnData, column: str, n_categories: int) -> NDArray[np.object_]:
    stored = adata.uns.get(f"{column}_colors")
    if stored is None or isinstance(stored, dict) or len(stored) < n_categories:
        return default_colors(n_categories)
    colors = as_text(stored)
    if all(isinstance(color, str) for color in colors):
        return colors
    from matplotlib.colors import to_hex

    return as_text([to_hex(color) for color in stored])


def _report_left_out(column: str, *, n_missing: int, n_rejected: int) -> None:
    parts = [f"{n_missing:,} cells without a label"] if n_missing else []
    parts += [f"{n_rejected:,} cells labelled {UNASSIGNED!r}, which is no type"] if n_rejected else []
    if parts:
        logger.info("Left out of .obs[%r]: %s.", column, " and ".join(parts))
