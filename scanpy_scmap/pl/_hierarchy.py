from __future__ import annotations

from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from scanpy_scmap._anndata.given_labels import labels_of
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._anndata.stored_projection import read_projection
from scanpy_scmap._expression.labels import UNASSIGNED
from scanpy_scmap._hierarchy.tree import Tree
from scanpy_scmap._types import Positions

from ._axes import INK, MUTED, axes_or_new, finish, wants_showing
from ._names import FONT, display_names, font_for, inches, text_width

_ROW, _INDENT, _BARS = 0.2, 0.24, 2.4  # inches
_MOST_ROWS = 300


def hierarchy(
    adata: AnnData, *, empty: bool = False, key: str = KEY, ax: Axes | None = None, show: bool | None = None
) -> Axes | None:
    """Plot the tree of types, with how many cells stopped at each node.

    A coloured bar shows the cells that have that very label, and a group's pale bar all cells in it.
    The numbers are those of :func:`~scanpy_scmap.get.hierarchy`. Of over 300 nodes, the largest are drawn.

    Parameters
    ----------
    adata
        Labelled cells.
    empty
        Whether to draw the nodes without any cell too.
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
    >>> scm.tl.annotate(cells, cells, "bulk_labels", hierarchy="learned")
    >>> ax = scm.pl.hierarchy(cells, show=False)
    """
    stored = read_projection(adata, key)
    tree, sizes, totals = stored.cells_by_node()
    largest = np.lexsort((tree.depths, -totals))[:_MOST_ROWS]
    nodes = tree.outline()
    nodes = nodes[np.isin(nodes, largest) & (empty | (totals[nodes] > 0) | (tree.names[nodes] == UNASSIGNED))]
    names, colors, rows = (
        display_names(tree.names[nodes]),
        labels_of(adata, stored).colors[nodes],
        np.arange(len(nodes)),
    )
    is_group = np.isin(nodes, tree.parents)
    notes = [
        f" {n:,} of {total:,}" if group else f" {n:,}"
        for n, total, group in zip(sizes[nodes], totals[nodes], is_group, strict=True)
    ]

    # The x axis is in inches of a figure of the natural size.
    lefts = _INDENT * (tree.depths[nodes] - 0.5)
    start = max(left + 1.12 * text_width([name]) for left, name in zip(lefts, names, strict=True)) + 0.25
    width, height = start + _BARS + text_width(notes, FONT - 1), _ROW * len(nodes)
    show, given = wants_showing(show, ax), ax
    ax = axes_or_new(ax, (width + 0.1, height + 0.45))
    font = FONT if given is None else min(font_for(inches(ax)[1] / len(nodes)), FONT * inches(ax)[0] / width)

    lengths = _BARS / totals.max(initial=1) * np.array([totals[nodes], sizes[nodes]])
    ax.barh(rows[is_group], lengths[0, is_group], 0.7, start, color="#e4e7eb", lw=0)
    ax.barh(rows, lengths[1], 0.7, start, color=list(colors), lw=0)
    _draw_branches(ax, tree, nodes, lefts)
    ax.scatter(lefts, rows, 3 * font, list(colors), linewidths=0, zorder=3)
    for row, name in enumerate(names):
        style: dict[str, Any] = {
            "va": "center_baseline",
            "color": INK if totals[nodes[row]] else "grey",
            "in_layout": False,
        }
        ax.text(lefts[row] + 0.08, row, name, fontsize=font, fontweight="bold" if is_group[row] else None, **style)
        ax.text(start + lengths[0, row], row, notes[row], fontsize=font - 1, **style)
    ax.set(xlim=(0, width), ylim=(len(nodes) - 0.4, -0.6))
    ax.annotate("Cells that stopped here", (start, -0.6), (0, 3), textcoords="offset points", fontsize=font)
    ax.set_axis_off()
    return finish(ax, show)


def _draw_branches(ax: Axes, tree: Tree, nodes: Positions, lefts: Positions) -> None:
    row_of = {node: row for row, node in enumerate(nodes)}
    pairs = [(row_of[parent], row) for row, parent in enumerate(tree.parents[nodes]) if parent >= 0]
    elbows = [[(lefts[above], above), (lefts[above], row), (lefts[row], row)] for above, row in pairs]
    ax.add_collection(LineCollection(elbows, colors=MUTED, linewidths=0.8), autolim=False)
