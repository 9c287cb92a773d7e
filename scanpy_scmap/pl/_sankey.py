from __future__ import annotations

from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.path import Path

from scanpy_scmap._anndata.given_labels import read_given_labels
from scanpy_scmap._anndata.labels import has_colors, read_groups
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._expression.labels import UNASSIGNED, UNASSIGNED_COLOR
from scanpy_scmap._groups.counts import CrossTable
from scanpy_scmap._types import Array, Column, Vector

from ._axes import INK, axes_or_new, finish, plain, wants_showing
from ._names import (
    LINE_SPACING,
    POINTS_PER_INCH,
    TITLE_FONT,
    display_names,
    font_for,
    inches,
    name_ticks,
    side_for,
    text_width,
)

_FLOW_INCHES = 3.2
_BAR_WIDTH = 0.04
_TEXT_SHARE = 0.85  # of the height at most, so that large groups still stand out
_CURVE = [Path.CURVE4] * 3
_RIBBON = np.array([Path.MOVETO, *_CURVE, Path.LINETO, *_CURVE, Path.CLOSEPOLY], Path.code_type)
# Beyond the largest few thousand, ribbons are thinner than a pixel.
_MOST_RIBBONS = 5_000


def sankey(
    adata: AnnData,
    groupby: Column,
    *,
    level: int | str | None = None,
    key: str = KEY,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Plot how the cells of each group flow to the labels that they were given.

    Bars and ribbons are as thick as their numbers of cells. Ribbons take their label's colour, so
    unassigned cells show in grey. Both sides are ordered so that few ribbons cross.

    Parameters
    ----------
    adata
        Labelled cells.
    groupby
        The `.obs` column for the left side: clusters, or labels from another source.
    level
        For labels with levels: a depth from 1, or its column. Finer labels count as their ancestors there.
    key
        The `key_added` of the projection; `"scmap_NAME"` for one of several references.
    ax
        The axes to draw in.
    show
        Whether to show the figure. If not, the axes are returned.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> scm.tl.annotate(cells, cells, "bulk_labels")
    >>> ax = scm.pl.sankey(cells, "louvain", show=False)
    """
    labels, groups = read_given_labels(adata, key, level), read_groups(adata, groupby)
    table = CrossTable.between(groups, labels).untangled(labels.types == UNASSIGNED)
    sizes = table.counts.sum(axis=1), table.counts.sum(axis=0)
    names = [
        [f"{name} ({n:,})" for name, n in zip(display_names(types), side, strict=True)]
        for types, side in zip((groups.types[table.groups], labels.types[table.labels]), sizes, strict=True)
    ]
    n_lines = max(table.counts.shape)
    height = side_for(n_lines + 10, 0.2)
    show, given = wants_showing(show, ax), ax
    widths = (max(text_width(side), 1.0) for side in names)
    ax = axes_or_new(ax, (max(_FLOW_INCHES, height / 3) + sum(widths) + 0.3, height + 0.4))
    if given is not None:
        height = inches(ax)[1]

    pitch = _TEXT_SHARE * height / n_lines
    line = min(font_for(pitch) * LINE_SPACING / POINTS_PER_INCH, pitch) / height
    thickness = min(_thickness_of_a_cell(side, line) for side in sizes)
    tops = [_bar_tops(side * thickness, line) for side in sizes]
    colors = labels.colors[table.labels]
    _draw_ribbons(ax, table.counts * thickness, tops, colors)
    own_colors = list(groups.colors[table.groups]) if has_colors(adata, groups) else INK
    ax.bar(0, sizes[0] * thickness, _BAR_WIDTH, tops[0], align="edge", color=own_colors, lw=0)
    ax.bar(1, sizes[1] * thickness, -_BAR_WIDTH, tops[1], align="edge", color=list(colors), lw=0)

    ax.set(xlim=(0, 1), ylim=(1, 0), xticks=[])
    for side, (axes, column) in enumerate(((ax, groups.column), (ax.secondary_yaxis("right"), labels.column))):
        name_ticks(axes.yaxis, names[side], pitch * len(names[side]), tops[side] + sizes[side] * thickness / 2)
        axes.spines[:].set_visible(False)
        _head_side(ax, side, column)
    return finish(ax, show)


def _gap(line: float) -> float:
    return line / 4


def _thickness_of_a_cell(sizes: Array, line: float) -> float:
    """The most that fits in a height of 1, when each bar takes a gap and at least one line of text."""
    descending = np.sort(sizes)[::-1]
    n_large = np.arange(1, len(sizes) + 1)
    return float(np.min((1 - n_large * _gap(line) - (len(sizes) - n_large) * line) / np.cumsum(descending)))


def _bar_tops(heights: Array, line: float) -> Vector:
    """Where each bar begins, with the spare height shared out between them."""
    slots = np.maximum(heights + _gap(line), line)
    slots += (1 - slots.sum()) / len(slots)
    return np.cumsum(slots) - (slots + heights) / 2


def _draw_ribbons(ax: Axes, flows: Array, tops: list[Array], colors: Array) -> None:
    starts = tops[0][:, None] + np.cumsum(flows, axis=1) - flows
    ends = tops[1] + np.cumsum(flows, axis=0) - flows
    rows, columns = np.nonzero(flows)
    thick_first = np.argsort(-flows[rows, columns], kind="stable")[:_MOST_RIBBONS]
    # Grey goes underneath, or it would cover the types' colours.
    drawn = thick_first[np.argsort(colors[columns[thick_first]] != UNASSIGNED_COLOR, kind="stable")]
    pairs = zip(rows[drawn], columns[drawn], strict=True)
    paths = [_ribbon(starts[pair], ends[pair], flows[pair]) for pair in pairs]
    ribbons = PathCollection(paths, facecolors=list(colors[columns[drawn]]), linewidths=0, alpha=0.55)
    ax.add_collection(ribbons, autolim=False)


def _ribbon(start: float, end: float, thickness: float) -> Path:
    edge = np.array([(_BAR_WIDTH, start), (0.5, start), (0.5, end), (1 - _BAR_WIDTH, end)])
    return Path(np.vstack([edge, edge[::-1] + np.array([0, thickness]), edge[:1]]), _RIBBON)


def _head_side(ax: Axes, side: int, column: str) -> None:
    """Put the column's name above the names of its groups."""
    place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": ("right", "left")[side]}
    ax.annotate(plain(column), (side, 1), ((-3, 3)[side], 4), fontsize=TITLE_FONT, fontweight="bold", **place)
