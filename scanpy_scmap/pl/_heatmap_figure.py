"""The expression heatmap's drawing. All of it lies in one axes, where a unit is one cell or one gene."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.transforms import offset_copy

from scanpy_scmap._expression.labels import Labels
from scanpy_scmap._groups.ward import Heatmap
from scanpy_scmap._types import Array, Vector

from ._axes import INK, axes_or_new, plain
from ._margins import POINTER_LENGTH, point_at_genes
from ._names import FONT, color_legend, display_names, inches, legend_size, most_common, side_for, text_width

_SATURATION = 2
_MOST_PIXELS = 2_000
_MOST_IN_LEGEND = 60
# In inches.
_WIDTH, _HEIGHT, _TREE, _BAR, _CAPTION = 6.6, 4.6, 0.85, 0.17, 0.28


def draw_heatmap(
    given: Axes | None, heatmap: Heatmap, bars: Sequence[Labels], marked: Mapping[int, str], caption: str
) -> Axes:
    """The image with trees to its left and above, label bars, the names of `marked` genes, and legends below."""
    n_genes, n_cells = heatmap.z_scores.shape
    names, above = display_names(marked.values()), _TREE + _BAR * len(bars)
    width, height = _WIDTH, above + side_for(len(names), 0.15, least=min(_HEIGHT, 1 + 0.2 * n_genes))
    right = max(text_width(names) + POINTER_LENGTH, text_width([plain(bar.column) for bar in bars])) + 0.2
    width = max([width, *(_Legend.width_wanted(bar) - right + 0.25 for bar in bars)])
    room = width + right - 0.2 if given is None else inches(given)[0]
    legends = [_Legend(bar, room) for bar in bars]
    ax = axes_or_new(given, (width + right, height + _CAPTION + sum(legend.height for legend in legends) + 0.15))
    if given is not None:
        width, height = inches(ax)
    # In small axes the margins shrink, so that the image keeps most of the room.
    shrink = min(1, 0.25 * width / _TREE, 0.4 * height / above)
    cells_per_inch = n_cells / (width / shrink - _TREE)
    genes_per_inch = n_genes / (height / shrink - above)

    style: dict[str, Any] = {"aspect": "auto", "interpolation": "nearest"}
    image = ax.imshow(
        _reduced(heatmap.z_scores),
        extent=(-0.5, n_cells - 0.5, n_genes - 0.5, -0.5),
        cmap="RdBu_r",
        vmin=-_SATURATION,
        vmax=_SATURATION,
        **style,
    )
    for place, bar in enumerate(reversed(bars)):
        low, high = -0.5 - genes_per_inch * _BAR * (place + np.array([0.15, 1]))
        colors = to_rgba_array([*bar.colors, "white"])[bar.codes[heatmap.cell_order]]
        ax.imshow(colors[None], extent=(-0.5, n_cells - 0.5, low, high), **style)
        ax.text(n_cells - 0.5, (low + high) / 2, f" {plain(bar.column)}", fontsize=FONT, va="center_baseline")
    along, up = branches(heatmap.cell_tree, heatmap.cell_order)
    ax.plot(along, -0.5 - genes_per_inch * (above - _TREE + _tree_inches(up)), **_tree_style(n_cells))
    along, up = branches(heatmap.gene_tree, heatmap.gene_order)
    ax.plot(-0.5 - cells_per_inch * _tree_inches(up), along, **_tree_style(n_genes))
    left, top = -0.5 - cells_per_inch * _TREE, -0.5 - genes_per_inch * above
    ax.set(xlim=(left, n_cells - 0.5), ylim=(n_genes - 0.5, top), xticks=[])
    ax.spines[:].set_visible(False)

    rows = np.argsort(heatmap.gene_order)[list(marked)]
    point_at_genes(ax, "right", names, rows, n_genes=n_genes, length=height - shrink * above)
    _draw_key(ax, image, shrink * _TREE / width, shrink * _TREE / height)
    ax.set_xlabel(caption, fontsize=FONT, x=(1 + shrink * _TREE / width) / 2)
    for place, legend in enumerate(legends):
        legend.draw(ax, _CAPTION + sum(earlier.height for earlier in legends[:place]))
    return ax


class _Legend:
    """One bar's groups, in as many columns as fit. Of very many, the largest."""

    def __init__(self, bar: Labels, width: float) -> None:
        listed = most_common(np.bincount(bar.codes + 1)[1:], _MOST_IN_LEGEND)
        self._names, self._colors = display_names(bar.types[listed]), bar.colors[listed]
        part = f" (the {len(listed)} largest of {len(bar.types):,})" if len(listed) < len(bar.types) else ""
        self._title = plain(bar.column) + part
        self._n_columns = int(np.clip(width // legend_size(self._names, 1)[0], 1, len(listed)))
        self.height = legend_size(self._names, self._n_columns)[1] + 0.08

    @staticmethod
    def width_wanted(bar: Labels) -> float:
        """Two columns for many groups, so that long names do not make the legend taller than the plot."""
        return legend_size(display_names(bar.types), 2 if len(bar.types) > 10 else 1)[0]

    def draw(self, ax: Axes, inches_below: float) -> None:
        below = offset_copy(ax.transAxes, ax.figure, y=-inches_below)  # type: ignore[arg-type]
        place = {"loc": "upper left", "bbox_to_anchor": (0, 0), "bbox_transform": below}
        if earlier := ax.get_legend():  # axes keep only their last legend by themselves
            ax.add_artist(earlier).set_clip_on(False)
        color_legend(ax, self._names, self._colors, title=self._title, ncols=self._n_columns, **place)


def _reduced(z_scores: Array) -> Array:
    """Neighbours averaged, where there are more of them than a page has dots."""
    for axis, n in enumerate(z_scores.shape):
        if n > _MOST_PIXELS:
            edges = np.arange(_MOST_PIXELS + 1) * n // _MOST_PIXELS
            sums = np.add.reduceat(np.clip(z_scores, -_SATURATION, _SATURATION), edges[:-1], axis=axis)
            z_scores = sums / np.expand_dims(np.diff(edges), 1 - axis).astype(np.float32)
    return z_scores


def _tree_inches(heights: Array) -> Array:
    return 0.03 + (_TREE - 0.05) * heights


def _tree_style(n_leaves: int) -> dict[str, Any]:
    return {"color": INK, "lw": 0.6 if n_leaves <= 200 else 0.35, "solid_joinstyle": "miter"}


def _draw_key(ax: Axes, image: Any, width: float, height: float) -> None:
    """The colour bar, in the corner that the trees leave free; its size is given as shares of the axes."""
    key = ax.inset_axes((0.1 * width, 1 - 0.55 * height, 0.72 * width, 0.13 * height))
    bar = ax.figure.colorbar(image, cax=key, orientation="horizontal", ticks=[-_SATURATION, 0, _SATURATION])
    bar.ax.spines["outline"].set_linewidth(0.4)
    key.tick_params(labelsize=FONT - 1, length=2, pad=1.5)
    key.set_title("z-score", fontsize=FONT, pad=3)


def branches(tree: Array, order: Array) -> tuple[Vector, Vector]:
    """One line through all merges, broken by NaN: its places among the leaves, and its heights from 0 to 1.

    SciPy's own drawing recurses, which overflows on deep trees.
    """
    left, right = tree[:, :2].astype(np.intp).T
    along = np.argsort(order).tolist()
    for first, second in zip(left.tolist(), right.tolist(), strict=True):
        along.append((along[first] + along[second]) / 2)
    heights = np.append(np.zeros(len(order)), tree[:, 2] / (tree[:, 2].max(initial=0) or 1))
    merged, gap = np.arange(len(order), len(heights)), np.full(len(tree), -1)
    return (
        np.append(along, np.nan)[np.column_stack([left, left, right, right, gap]).ravel()],
        np.append(heights, np.nan)[np.column_stack([left, merged, merged, right, gap]).ravel()],
    )
