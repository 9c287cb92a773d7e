from __future__ import annotations

from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator, PercentFormatter

from scanpy_scmap._anndata.given_labels import read_given_labels
from scanpy_scmap._anndata.labels import has_colors, read_groups
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._expression.labels import UNASSIGNED
from scanpy_scmap._groups.counts import CrossTable
from scanpy_scmap._types import Array, Column, Flags

from ._axes import INK, axes_or_new, finish, wants_showing
from ._margins import color_strip, guide_lines
from ._names import (
    FONT,
    MANY_TYPES,
    POINTS_PER_INCH,
    SMALLEST_FONT,
    color_bar,
    column_style,
    display_names,
    inches,
    name_ticks,
    side_for,
    text_width,
    title_axes,
)

# Text is the slow part of a figure, and more numbers than this are not read.
_MOST_NUMBERS = 500
_BLUES = LinearSegmentedColormap.from_list("scmap_blues", ["#e8f1fa", "#6baed6", "#08306b"])
_GREYS = LinearSegmentedColormap.from_list("scmap_greys", ["#f0f0f0", "#a8a8a8", "#3d3d3d"])


def confusion(
    adata: AnnData,
    groupby: Column,
    *,
    level: int | str | None = None,
    key: str = KEY,
    normalize: bool = True,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Plot a table of the labels that the cells of each group were given.

    Labels are ordered to bring out the diagonal, with unassigned cells in a grey last column.
    Labels that no cell got are left out. Of over 40 groups, those that share labels are put side by side.

    Parameters
    ----------
    adata
        Labelled cells.
    groupby
        The `.obs` column for the rows: clusters, or labels from another source.
    level
        For labels with levels: a depth from 1, or its column. Finer labels count as their ancestors there.
    key
        The `key_added` of the projection; `"scmap_NAME"` for one of several references.
    normalize
        Whether to show percentages of each row. If not, numbers of cells.
    ax
        The axes to draw in.
    show
        Whether to show the figure. If not, the axes are returned.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> scm.tl.annotate(cells, cells, "bulk_labels")
    >>> ax = scm.pl.confusion(cells, "louvain", show=False)
    """
    labels, groups = read_given_labels(adata, key, level), read_groups(adata, groupby)
    table = CrossTable.between(groups, labels)
    if len(table.groups) > MANY_TYPES:
        table = table.untangled(labels.types == UNASSIGNED)
    sizes = table.counts.sum(axis=1)
    values = 100 * table.counts / sizes[:, None] if normalize else table.counts
    rows = [f"{name} ({n:,})" for name, n in zip(display_names(groups.types[table.groups]), sizes, strict=True)]
    columns = display_names(labels.types[table.labels])

    pitch = float(np.clip(3.6 / max(values.shape), 0.19, 0.36))
    height, width = (side_for(n, pitch, least=1.3) for n in values.shape)
    show, given = wants_showing(show, ax), ax
    ax = axes_or_new(ax, (width + text_width(rows) + 1.5, height + column_style(columns, pitch)[1] + 0.5))
    if given is not None:
        width, height = inches(ax)

    largest = 100 if normalize else int(values.max())
    _shade(ax, values, largest, labels.types[table.labels] == UNASSIGNED)
    guide_lines(ax, *values.shape)
    _write_numbers(ax, values, largest, width / len(columns), height / len(rows))
    name_ticks(ax.yaxis, rows, height)
    name_ticks(ax.xaxis, columns, width, **column_style(columns, width / len(columns))[0])
    if has_colors(adata, groups):
        color_strip(ax, "left", groups.colors[table.groups])
    color_strip(ax, "bottom", labels.colors[table.labels])
    title_axes(ax, labels.column, f"{groups.column} (cells)")
    scale = {"format": PercentFormatter(decimals=0)} if normalize else {"ticks": MaxNLocator(4, integer=True)}
    color_bar(ax, ax.images[0], "Share of the row" if normalize else "Cells", height, **scale)
    return finish(ax, show)


def _shade(ax: Axes, values: Array, largest: float, rejected: Flags) -> None:
    style: dict[str, Any] = {"vmin": 0, "aspect": "auto", "interpolation": "nearest"}
    # Empty cells stay white, so that even the smallest count shows.
    ax.imshow(np.ma.masked_where((values == 0) | rejected, values), cmap=_BLUES, vmax=largest, **style)
    if rejected.any():
        ax.imshow(np.ma.masked_where((values == 0) | ~rejected, values), cmap=_GREYS, vmax=largest, **style)
        ax.axvline(len(rejected) - 1.5, color=INK, lw=0.5)
    ax.spines[:].set(visible=True, linewidth=0.5, color=INK)


def _write_numbers(ax: Axes, values: Array, largest: float, width: float, height: float) -> None:
    """Print the values that do not round to zero, where they fit in cells of that many inches."""
    fitting = min(0.85 * width / text_width([f"{largest:,.0f}"], size=1), 0.8 * height * POINTS_PER_INCH)
    if fitting < SMALLEST_FONT:
        return
    floor = np.sort(values, axis=None)[-_MOST_NUMBERS - 1] if values.size > _MOST_NUMBERS else 0
    style: dict[str, Any] = {"ha": "center", "va": "center_baseline", "fontsize": min(fitting, FONT - 1)}
    for row, column in np.argwhere(values > max(floor, 0.5)):
        value = values[row, column]
        ax.text(column, row, f"{value:,.0f}", color="white" if value > 0.6 * largest else INK, in_layout=False, **style)
