from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from scanpy_scmap._anndata.evidence import Witness, best_witness, read_query, read_witnesses
from scanpy_scmap._anndata.features import find_genes
from scanpy_scmap._anndata.given_labels import read_given_labels, reading_order
from scanpy_scmap._anndata.labels import read_groups
from scanpy_scmap._anndata.read import InputOptions
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._anndata.stored_projection import StoredProjection, read_projection
from scanpy_scmap._arguments import check_count
from scanpy_scmap._blocks.rows import positions_in
from scanpy_scmap._expression.genes import Genes
from scanpy_scmap._groups.counts import count_pairs
from scanpy_scmap._projection.markers.evidence import recorded_levels
from scanpy_scmap._projection.populations.dots import Dots, Expected, dot_table
from scanpy_scmap._types import Array, Column, Flags, Names, Positions

from ._axes import INK, MUTED, axes_or_new, finish, wants_showing
from ._margins import color_strip, guide_lines
from ._names import FONT, POINTS_PER_INCH, display_names, inches, name_ticks, side_for, text_width

_MOST_ROWS, _USUAL_GENES, _MOST_GENES = 100, 48, 500
_ROW, _COLUMN, _LEGEND = 0.21, 0.17, 1.7  # inches
_QUERY = LinearSegmentedColormap.from_list("scmap_query", ["#fbe3dc", "#ef6548", "#7f0000"])
_REFERENCE = LinearSegmentedColormap.from_list("scmap_reference", ["white", "#8fbbe0"])


@dataclass(frozen=True)
class _Rows:
    codes: Positions
    """Each cell's row, or -1."""
    names: list[str]
    colors: Names
    has_type: Flags
    is_group: Flags
    """False for the labels that are only there for comparison."""


def evidence(
    adata: AnnData,
    groupby: Column | None = None,
    *,
    n_genes: int | None = None,
    genes: Iterable[str] | None = None,
    level: int | str | None = None,
    key: str = KEY,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Plot the markers of each label as dots for the query, on squares for the reference.

    A dot's area is the share of the cells that show the gene, and its shade their level. The square behind it
    has the level in the cells' nearest reference types. So a dark square without a dot is a missing marker, and a
    dot on white is a gene that the type lacks. Each gene is scaled to its highest row.

    The markers come from the reference. Groups of unassigned cells, and labels from the published methods, get the
    genes that set them apart in the query. Of over 100 groups, the largest are drawn.

    Parameters
    ----------
    adata
        Labelled cells.
    groupby
        An `.obs` column for the rows, such as clusters or `"scmap_unknown"`. By default, the labels.
        Labelled cells without a value in it follow below, for comparison.
    n_genes
        How many markers to show for each row; by default from 8 for a few rows to 1 for many.
    genes
        The genes to show, in place of the markers.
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
    >>> ax = scm.pl.evidence(cells, show=False)
    """
    check_count("n_genes", n_genes)
    if genes is not None and n_genes is not None:
        raise ValueError("genes says which genes to show, so n_genes would have no effect. Leave one out.")
    stored = read_projection(adata, key)
    witnesses, rows = read_witnesses(adata, stored, required=False), _rows(adata, stored, groupby, level)
    query = read_query(adata, stored, witnesses, InputOptions())
    n_groups = np.count_nonzero(rows.is_group)
    n_markers = rows.is_group * int(
        n_genes or np.clip(round(_USUAL_GENES / n_groups), 1 + (n_groups <= _USUAL_GENES), 8)
    )
    given_genes = None if genes is None else find_genes(query.genes, genes, argument="genes", among="the query's genes")
    expectations = _expectations(stored, witnesses, rows, query.genes)
    dots = dot_table(query, rows.codes, expectations, rows.has_type, genes=given_genes, n_markers=n_markers)
    if not 0 < len(dots.genes) <= _MOST_GENES:
        raise ValueError(f"There are {len(dots.genes):,} genes to show. Pass from 1 to {_MOST_GENES} as genes.")

    symbols = display_names(query.genes.labels[dots.genes])
    width, height = side_for(len(symbols), _COLUMN), side_for(len(rows.names), _ROW, least=1.2)
    show, given = wants_showing(show, ax), ax
    ax = axes_or_new(ax, (width + text_width(rows.names) + _LEGEND + 0.3, height + text_width(symbols) + 0.25))
    if given is not None:
        width, height = inches(ax)
    _draw(ax, dots, 0.85 * POINTS_PER_INCH * min(width / len(symbols), height / len(rows.names)))
    name_ticks(ax.yaxis, rows.names, height)
    name_ticks(ax.xaxis, symbols, width, rotation=90, ha="right", va="center", rotation_mode="anchor", style="italic")
    color_strip(ax, "left", rows.colors)
    return finish(ax, show)


def _rows(adata: AnnData, stored: StoredProjection, groupby: Column | None, level: int | str | None) -> _Rows:
    """Groups go in the order of their commonest labels. Labelled cells without a group follow, by label."""
    labels = read_given_labels(adata, stored.key, level)
    groups = labels if groupby is None else read_groups(adata, groupby, report=False)
    n_groups, unassigned = len(groups.types), len(labels.types) - 1
    codes = np.where(groups.codes >= 0, groups.codes, np.where(labels.codes < unassigned, n_groups + labels.codes, -1))
    counts = count_pairs(codes, labels.codes, (n_groups + len(labels.types), len(labels.types)))
    sizes, usual, is_group = counts.sum(axis=1), counts.argmax(axis=1), np.arange(len(counts)) < n_groups
    if not sizes[is_group].any():
        raise ValueError(f"No projected cell has a value in .obs[{groups.column!r}]. Choose another column.")
    shown = np.lexsort((-sizes, ~is_group, sizes == 0))[: min(np.count_nonzero(sizes), _MOST_ROWS)]
    shown = shown[np.lexsort((shown, reading_order(stored, labels)[usual[shown]], ~is_group[shown]))]

    names, has_type = display_names(np.append(groups.types, labels.types)[shown]), usual[shown] < unassigned
    for row, label in enumerate(display_names(labels.types[usual[shown]])):
        names[row] += f": {label}" * bool(has_type[row] and label != names[row]) + f" ({sizes[shown[row]]:,})"
    codes = np.where(labels.codes >= 0, positions_in(shown, len(counts) + 1)[codes], -1)
    return _Rows(codes, names, np.append(groups.colors, labels.colors)[shown], has_type, is_group[shown])


def _expectations(
    stored: StoredProjection, witnesses: Sequence[Witness], rows: _Rows, genes: Genes
) -> list[Expected | None]:
    levels, found = {witness.name: recorded_levels(genes, witness.learned) for witness in witnesses}, []
    expressed = {name: np.flatnonzero((own > 0).any(axis=0)) for name, own in levels.items()}
    for row in range(len(rows.names)):
        cells = np.flatnonzero(rows.codes == row)
        witness = best_witness(witnesses, stored, cells) if witnesses else None
        givers = stored.table["reference"].array[cells] if stored.references and rows.has_type[row] else None
        is_silent = witness is None or (givers is not None and not (givers == witness.name).any())
        nearest = cells[:0] if witness is None or is_silent else witness.nearest[cells]
        found.append(
            Expected(levels[witness.name], expressed[witness.name], nearest[nearest >= 0])
            if witness and (nearest >= 0).any()
            else None
        )
    return found


def _shades(dots: Dots) -> tuple[Array, Array]:
    """The logs in the query and in the reference, from 0 to 1. A gene that is faint in the reference stays pale."""
    found, expected = (np.log1p(np.maximum(levels, 0)) for levels in (dots.levels, dots.expected))
    highest = np.maximum(found.max(axis=0), np.log(2))
    return found / highest, expected / np.maximum(np.nan_to_num(expected).max(axis=0), highest)


def _draw(ax: Axes, dots: Dots, diameter: float) -> None:
    n_rows, n_genes = dots.levels.shape
    found, expected = _shades(dots)
    ax.imshow(expected, _REFERENCE, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    rows, columns = np.nonzero(dots.detected > 0.02)
    areas, shades = diameter**2 * dots.detected[rows, columns], found[rows, columns]
    ax.scatter(columns, rows, areas, shades, cmap=_QUERY, vmin=0, vmax=1, linewidths=0)
    ax.vlines(np.flatnonzero(np.diff(dots.owners)) + 0.5, -0.5, n_rows - 0.5, color=MUTED, lw=0.4)
    guide_lines(ax, n_rows)
    ax.set(xlim=(-0.5, n_genes - 0.5), ylim=(n_rows - 0.5, -0.5))
    ax.spines[:].set(visible=True, linewidth=0.5, color=INK)

    def dot(share: float, color: Any) -> Line2D:
        return Line2D([], [], marker="o", ls="", markersize=diameter * share**0.5, mew=0, color=color)

    entries: dict[str, Any] = {f"In {share:.0%} of cells": dot(share, "grey") for share in (1, 0.5, 0.1)}
    entries |= {"High in the query": dot(1, _QUERY(1.0)), "Low in the query": dot(1, _QUERY(0.15))}
    if np.isfinite(dots.expected).any():
        entries["High in the reference"] = Patch(color=_REFERENCE(1.0), lw=0)
    ax.legend(
        entries.values(),
        entries,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        fontsize=FONT - 1,
        frameon=False,
        handlelength=1.3,
        borderpad=0,
    )
