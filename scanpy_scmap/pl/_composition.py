from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import PercentFormatter

from scanpy_scmap._anndata.given_labels import read_given_labels
from scanpy_scmap._anndata.labels import read_groups
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._arguments import check_choice
from scanpy_scmap._expression.labels import Labels
from scanpy_scmap._groups.counts import Composition, compose
from scanpy_scmap._types import Array, Column

from ._axes import INK, axes_or_new, finish, plain, wants_showing
from ._names import (
    FONT,
    TITLE_FONT,
    color_legend,
    column_style,
    display_names,
    inches,
    legend_size,
    most_common,
    name_ticks,
    side_for,
    text_width,
    title_axes,
)

_LEGEND_ROWS = 45
_MOST_IN_LEGEND = 4 * _LEGEND_ROWS
_BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.02, 1)}


def composition(
    adata: AnnData,
    sample: Column | None = None,
    *,
    condition: Column | None = None,
    kind: Literal["stacked", "by_type"] | None = None,
    level: int | str | None = None,
    key: str = KEY,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Plot each type's share of the cells, by sample and condition.

    The numbers are those of :func:`~scanpy_scmap.get.composition`. Unassigned cells are always
    shown; types without any cell are not.

    Parameters
    ----------
    adata
        Labelled cells, or several labelled objects joined by :func:`anndata.concat`.
    sample
        The `.obs` column with the samples. Without it, the cells of each condition are one sample.
    condition
        The `.obs` column by which samples are grouped.
    kind
        `"stacked"` gives each sample one bar. `"by_type"` gives each type a row, with a bar for each
        condition's mean and a dot for each sample, which suits many types or replicates.
        The default is `"stacked"`, or `"by_type"` with neither `sample` nor `condition`.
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
    >>> ax = scm.pl.composition(cells, "phase", show=False)
    """
    if kind is None:
        kind = "by_type" if sample is None and condition is None else "stacked"
    check_choice("kind", kind, _DRAWERS)
    labels = read_given_labels(adata, key, level)
    samples = None if sample is None else read_groups(adata, sample, argument="sample")
    conditions = None if condition is None else read_groups(adata, condition, argument="condition")
    if samples is None and kind == "stacked":
        samples, conditions = conditions, None
    found = compose(labels, samples, conditions)

    shown = np.append(found.counts[:, :-1].any(axis=0), True)
    found = replace(found, counts=found.counts[:, shown])
    labels = replace(labels, types=labels.types[shown], colors=labels.colors[shown])
    show = wants_showing(show, ax)
    return finish(_DRAWERS[kind](ax, found, labels, samples, conditions), show)


def _stacked(
    given: Axes | None, found: Composition, labels: Labels, samples: Labels | None, conditions: Labels | None
) -> Axes:
    positions = np.arange(len(found.counts)) + 0.5 * np.unique(found.conditions, return_inverse=True)[1]
    names = display_names(["all cells"] if samples is None else samples.types)
    names = [f"{names[i]} ({n:,})" for i, n in zip(found.samples, found.counts.sum(axis=1), strict=True)]
    # The legend runs as the bars do, from unassigned down; of very many types it names the largest.
    largest = most_common(found.counts[:, :-1].sum(axis=0), _MOST_IN_LEGEND - 1)
    listed = np.append(len(labels.types) - 1, largest[::-1])
    entries, n_columns = display_names(labels.types[listed]), math.ceil(len(listed) / _LEGEND_ROWS)
    legend_width, legend_height = legend_size(entries, n_columns)
    width = side_for(len(names), 1.0 if len(names) <= 4 else 0.42 if len(names) <= 12 else 0.2, least=1.2)
    below = column_style(names, width / len(names))[1]
    ax = axes_or_new(given, (width + legend_width + 1.0, max(3.0, legend_height) + below + 0.7))
    if given is not None:
        width = inches(ax)[0]

    tops = np.cumsum(found.fractions, axis=1)
    rows, types = np.nonzero(found.counts)
    spans = (positions[rows] - 0.42, positions[rows] + 0.42), ((tops - found.fractions)[rows, types], tops[rows, types])
    _draw_boxes(ax, *spans, labels.colors[types], edgecolors="white", linewidths=0.3 if len(names) <= 100 else 0)
    ax.set(xlim=(-0.6, positions[-1] + 0.6), ylim=(0, 1))
    name_ticks(ax.xaxis, names, width, positions, **column_style(names, width / len(names))[0])
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.tick_params(axis="y", labelsize=FONT)
    title_axes(ax, "" if samples is None else f"{samples.column} (cells)", "Share of cells")
    if conditions is not None:
        _head_conditions(ax, positions, found.conditions, display_names(conditions.types), width / len(names))
    color_legend(ax, entries, labels.colors[listed], ncols=n_columns, **_BESIDE)
    return ax


def _head_conditions(ax: Axes, positions: Array, codes: Array, names: list[str], pitch: float) -> None:
    """Name each condition above its bars, upright if any name is wider than they are."""
    runs = {names[code]: positions[codes == code] for code in np.unique(codes)}
    crowded = any(text_width([name], TITLE_FONT) > (len(run) + 0.4) * pitch for name, run in runs.items())
    style: dict[str, Any] = {"ha": "center", "va": "bottom", "fontsize": TITLE_FONT, "rotation": 90 * crowded}
    above = ax.get_xaxis_transform()
    for name, run in runs.items():
        ax.plot([run[0] - 0.42, run[-1] + 0.42], [1.015] * 2, color=INK, lw=1, transform=above, clip_on=False)
        ax.annotate(name, (run.mean(), 1.015), (0, 2), xycoords=above, textcoords="offset points", **style)


def _by_type(
    given: Axes | None, found: Composition, labels: Labels, samples: Labels | None, conditions: Labels | None
) -> Axes:
    names, rows = display_names(labels.types), np.arange(len(labels.types))
    present = np.unique(found.conditions)
    entries = [] if conditions is None else display_names(conditions.types[present])
    height = side_for(len(names), 0.12 + (0.1 if len(names) <= 20 else 0.05) * len(present), least=1.4)
    ax = axes_or_new(given, (3.8 + text_width(names) + (legend_size(entries, 1)[0] if entries else 0), height + 0.6))
    if given is not None:
        height = inches(ax)[1]

    thickness = 0.8 / len(present)
    for place, code in enumerate(present):
        shares, tops = found.fractions[found.conditions == code], rows - 0.4 + place * thickness
        colors = labels.colors if conditions is None else conditions.colors[[code]]
        _draw_boxes(ax, (0 * rows, shares.mean(axis=0)), (tops, tops + thickness), colors, linewidths=0)
        if len(shares) > 1:
            spread = tops + thickness * np.linspace(0.3, 0.7, len(shares))[:, None]
            ax.scatter(shares, spread, s=7, c=INK, edgecolors="white", linewidths=0.3, clip_on=False, zorder=3)
    if samples is None and conditions is None:
        _write_counts(ax, found)
    ax.set(xlim=(0, found.fractions.max() * 1.05), ylim=(len(names) - 0.4, -0.6))
    name_ticks(ax.yaxis, names, height)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=None if found.fractions.max() < 0.05 else 0))
    ax.locator_params(axis="x", nbins=6, steps=[1, 2, 5, 10])
    ax.tick_params(axis="x", labelsize=FONT)
    title_axes(ax, "Share of cells" if len(found.counts) == len(present) else "Share of cells (mean and samples)")
    if conditions is not None:
        color_legend(ax, entries, conditions.colors[present], title=plain(conditions.column), **_BESIDE)
    return ax


def _write_counts(ax: Axes, found: Composition) -> None:
    if found.counts.size <= _MOST_IN_LEGEND:
        for row, (n, share) in enumerate(zip(found.counts[0], found.fractions[0], strict=True)):
            ax.text(share, row, f" {n:,}", fontsize=FONT - 1, color=INK, va="center_baseline")


def _draw_boxes(ax: Axes, x: tuple[Any, Any], y: tuple[Any, Any], colors: Array, **style: Any) -> None:
    """Many rectangles as one artist, which `Axes.bar` would take seconds over."""
    corners = np.array([(x[0], y[0]), (x[1], y[0]), (x[1], y[1]), (x[0], y[1])]).transpose(2, 0, 1)
    ax.add_collection(PolyCollection(list(corners), facecolors=list(colors), **style), autolim=False)


_DRAWERS = {"stacked": _stacked, "by_type": _by_type}
