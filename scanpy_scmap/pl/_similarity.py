from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array

from scanpy_scmap._anndata.given_labels import Scores, read_scores
from scanpy_scmap._anndata.labels import read_groups
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._expression.labels import UNASSIGNED_COLOR, Labels
from scanpy_scmap._groups.counts import count_pairs
from scanpy_scmap._types import Array, Column, Names, Positions, Vector

from ._axes import INK, axes_or_new, finish, plain, wants_showing
from ._names import FONT, TITLE_FONT, display_names, inches, name_ticks, side_for, text_width, title_axes

_BINS = 60
_ROW_FILL = 0.85
_SECTION_GAP, _PANEL_GAP = 1.2, 0.12


@dataclass(frozen=True)
class _Histograms:
    """Rows x bins of cells."""

    edges: Vector
    exact: Positions
    """Those that did not stop at a group."""
    assigned: Positions
    total: Positions


@dataclass(frozen=True)
class _Section:
    """The rows of one projection."""

    title: str
    threshold: float | None
    names: list[str]
    colors: Names
    similarity: _Histograms
    confidence: _Histograms | None


def similarity(
    adata: AnnData,
    *,
    groupby: Column | None = None,
    key: str = KEY,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Plot a histogram of the similarities of the cells nearest to each type, with the threshold.

    Assigned cells have their type's colour, paler if they got only a group above it. Unassigned cells are grey:
    below the threshold they match too weakly, and above it they lie between types. Each row is scaled to its
    own peak. Cells without signal have no similarity, and are only counted. Labels from markers also have a
    confidence, whose histograms stand to the right.

    Several references of different kinds or thresholds get a section each, since their similarities
    cannot be compared.

    Parameters
    ----------
    adata
        Labelled cells.
    groupby
        An `.obs` column for the rows, such as clusters or samples, in place of the nearest type.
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
    >>> ax = scm.pl.similarity(cells, show=False)
    """
    parts = read_scores(adata, key)
    groups = None if groupby is None else read_groups(adata, groupby)
    sections = [found for name, part in parts.items() if (found := _count(part, groups, name))]
    if not sections:
        among = "" if groupby is None else f" with a value in {groupby!r}"
        raise ValueError(f"No cell{among} has a similarity under the key {key!r}. They lack signal, or were masked.")

    rows = np.concatenate([np.full(len(part.names), i * _SECTION_GAP) for i, part in enumerate(sections)])
    rows += np.arange(len(rows))
    names, notes = ([text for part in sections for text in texts(part)] for texts in (lambda s: s.names, _notes))
    height = side_for(int(rows[-1]) + 1, 0.32 if len(rows) <= 20 else 0.22)
    show, given = wants_showing(show, ax), ax
    has_confidence = any(part.confidence for part in sections)
    ax = axes_or_new(ax, ((6.6 if has_confidence else 4.1) + text_width(names) + text_width(notes), height + 0.8))
    height = (height if given is None else inches(ax)[1]) * len(rows) / (rows[-1] + 1)

    low, high = min(part.similarity.edges[0] for part in sections), max(part.similarity.edges[-1] for part in sections)
    beside = high + _PANEL_GAP  # where a confidence of 0 lies
    firsts = np.cumsum([0, *(len(part.names) for part in sections[:-1])])
    for part, first in zip(sections, rows[firsts], strict=True):
        _draw_histograms(ax, part.similarity, part.colors, first, 0)
        if part.confidence:
            _draw_histograms(ax, part.confidence, part.colors, first, beside)
        _head_section(ax, part, first)
    ax.set(xlim=(low, beside + 1 if has_confidence else high), ylim=(rows[-1] + 0.6, -0.6))
    right = ax.secondary_yaxis("right")
    for axes, texts in ((ax, names), (right, notes)):
        name_ticks(axes.yaxis, texts, height, rows + 0.15)
        axes.spines[["left", "right"]].set_visible(False)
    ax.tick_params(axis="x", labelsize=FONT)
    ax.locator_params(axis="x", nbins=5)
    _write_above(ax, "Assigned", (1, -0.6), ax.get_yaxis_transform(), ha="left")
    n_blank = np.all([(part.labels.codes >= 0) & np.isnan(part.similarity) for part in parts.values()], axis=0).sum()
    by = "Nearest type" if groups is None else groups.column
    title = f"Similarity (cells without one: {n_blank:,})" if n_blank else "Similarity"
    title_axes(ax, "" if has_confidence else title, by)
    if has_confidence:
        _name_panels(ax, {title: 0, "Confidence": beside})
    return finish(ax, show)


def _count(scores: Scores, groups: Labels | None, name: str) -> _Section | None:
    labels, values = scores.labels, scores.similarity
    groups, codes = (labels, scores.nearest) if groups is None else (groups, groups.codes)
    known = np.isfinite(values) & (codes >= 0)
    if not known.any():
        return None
    rows, codes = np.unique(codes[known], return_inverse=True)
    assigned = labels.codes[known] < len(labels.types) - 1
    exact = assigned & ~scores.is_broad[known]

    def histograms(values: Vector, edges: Vector) -> _Histograms:
        shape = len(rows), len(edges) - 1
        bins = np.nan_to_num((values - edges[0]) / (edges[1] - edges[0]), nan=-1).clip(max=shape[1] - 1).astype(np.intp)
        counts = (count_pairs(np.where(which, codes, -1), bins, shape) for which in (exact, assigned, True))
        return _Histograms(edges, *counts)

    confidence = scores.confidence
    covered = values[known] if confidence is None else np.array([0, 1])
    return _Section(
        title=f"{name} ({scores.method})" if name else "",
        threshold=scores.threshold,
        names=display_names(groups.types[rows]),
        colors=groups.colors[rows],
        similarity=histograms(values[known], _edges(covered, scores.threshold)),
        confidence=None if confidence is None else histograms(confidence[known], np.linspace(0, 1, _BINS + 1)),
    )


def _edges(values: Array, threshold: float | None) -> Vector:
    """Even bins that cover the values, with the threshold on an edge."""
    anchor = values.min() if threshold is None else threshold
    low, high = min(values.min(), anchor), max(values.max(), anchor)
    step = max(high - low, 0.01) / _BINS
    return anchor + step * np.arange((low - anchor) // step - 1, (high - anchor) // step + 3)


def _notes(section: _Section) -> list[str]:
    counts = zip(section.similarity.assigned.sum(axis=1), section.similarity.total.sum(axis=1), strict=True)
    return [f"{assigned:,} of {total:,}" for assigned, total in counts]


def _name_panels(ax: Axes, starts: dict[str, float]) -> None:
    """Ticks from 0 to 1 and a title, for each panel of probabilities."""
    ticks = np.linspace(0, 1, 5)
    ax.set_xticks(np.add.outer(list(starts.values()), ticks).ravel(), [f"{tick:g}" for tick in ticks] * len(starts))
    for title, start in starts.items():
        ax.annotate(
            title,
            (start + 0.5, 0),
            (0, -20),
            xycoords=ax.get_xaxis_transform(),
            textcoords="offset points",
            ha="center",
            va="top",
            fontsize=TITLE_FONT,
        )


def _draw_histograms(ax: Axes, cells: _Histograms, type_colors: Names, first: float, shift: float) -> None:
    floors = first + np.arange(len(type_colors)) + 0.45
    scale, x = _ROW_FILL / np.maximum(cells.total.max(axis=1, keepdims=True), 1), np.repeat(cells.edges, 2) + shift
    layers = [(cells.total, [UNASSIGNED_COLOR]), (cells.exact, list(type_colors))]
    if (cells.assigned > cells.exact).any():
        layers.insert(1, (cells.assigned, list(0.6 + 0.4 * to_rgba_array(list(type_colors)))))
    for counts, colors in layers:
        outlines = floors[:, None] - np.pad(np.repeat(counts * scale, 2, axis=1), ((0, 0), (1, 1)))
        ax.add_collection(PolyCollection([np.column_stack([x, y]) for y in outlines], facecolors=colors, linewidths=0))
    ax.hlines(floors, 0, 1, transform=ax.get_yaxis_transform(), color="#dfe2e6", lw=0.5, zorder=0)


def _head_section(ax: Axes, section: _Section, first: float) -> None:
    top = first - 0.6
    if section.title:
        _write_above(ax, plain(section.title), (0, top), ax.get_yaxis_transform(), ha="right", fontweight="bold")
    if section.threshold is not None:
        ax.plot([section.threshold] * 2, [top, first + len(section.names) - 0.4], color=INK, lw=0.9, ls=(0, (4, 2)))
        _write_above(ax, f"threshold {section.threshold:.3g}", (section.threshold, top), ax.transData, ha="center")


def _write_above(ax: Axes, text: str, xy: tuple[float, float], transform: Any, *, ha: str, **style: Any) -> None:
    offset = {"left": 3, "center": 0, "right": -3}[ha], 3
    place = {"xycoords": transform, "textcoords": "offset points", "annotation_clip": False}
    ax.annotate(text, xy, offset, ha=ha, fontsize=FONT, **place | style)
