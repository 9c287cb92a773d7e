from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from scanpy_scmap._anndata.columns import is_column_name
from scanpy_scmap._anndata.features import chosen_features, features_input, find_genes
from scanpy_scmap._anndata.labels import has_colors, read_groups
from scanpy_scmap._anndata.read import InputOptions, check_anndata, read_expression
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._arguments import ScaleName, check_count
from scanpy_scmap._expression.labels import UNASSIGNED_COLOR, Labels, default_colors
from scanpy_scmap._groups.ward import Heatmap, check_size
from scanpy_scmap._messages import logger
from scanpy_scmap._types import Column, Mask, MatrixName, Positions, Seed

from ._axes import finish, wants_showing
from ._heatmap_figure import draw_heatmap

_ALL_NAMED = 60


def expression_heatmap(
    adata: AnnData,
    groupby: Column | Sequence[Column] | None = None,
    *,
    mark: Iterable[str] | None = None,
    mask: Mask | None = None,
    key: str = KEY,
    max_cells: int | None = 5_000,
    rng: Seed = 0,
    mask_obs: Mask | None = None,
    use: MatrixName | None = None,
    scale: ScaleName | None = None,
    log_base: float | None = None,
    target_sum: float | None = None,
    gene_symbols: Column | None = None,
    n_jobs: int | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Plot the selected genes in each cell, with both ordered by Ward linkage.

    The values are `log2(1 + x)`, where `x` is normalised as for M3Drop (Andrews and Hemberg 2016).
    They are clustered as they are, and shown as each gene's z-scores, saturating at -2 and 2.
    Up to `max_cells`, the cells' tree is the one that :func:`~scanpy_scmap.tl.cluster_cells` cuts.

    Parameters
    ----------
    adata
        Cells with selected genes.
    groupby
        One or more `.obs` columns, each drawn as a bar above the cells, with a legend.
    mark
        The genes to name. By default, all if there are at most 60, and otherwise none.
    mask
        The genes to show, in place of the flagged ones; at most 20,000.
    key
        The `key_added` of the selection to show.
    max_cells
        Of more cells than this, show a uniform random sample, drawn with `rng`. The figure says so.
        None shows all, up to Ward clustering's limit of 20,000.
    rng, mask_obs, use, scale, log_base, target_sum, gene_symbols, n_jobs
        See :doc:`/input`. The matrix and scale default to those of the selection.
    ax
        The axes to draw in. They hold the trees and bars too.
    show
        Whether to show the figure. If not, the axes are returned.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scm.pp.dropout_features(adata, n_top_genes=200)
    >>> ax = scm.pl.expression_heatmap(adata, "bulk_labels", mark=["CD79A", "GNLY"], show=False)
    """
    check_anndata(adata, "data")
    check_count("max_cells", max_cells)
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    expression = read_expression(adata, options, earlier=features_input(adata, key))
    genes, caption = chosen_features(adata, expression, mask, key), f"{expression.n_obs:,} cells"
    if max_cells is not None and expression.n_obs > max_cells:
        expression = expression.take(np.sort(np.random.default_rng(rng).choice(expression.n_obs, max_cells, False)))
        caption = f"{max_cells:,} of {caption}, drawn at random{f' (seed {rng})' if isinstance(rng, Integral) else ''}"
    check_size(expression.n_obs, "cells", "Lower max_cells.")
    check_size(len(genes), "genes", "Select fewer, or pass mask.")
    bars = _label_bars(adata, groupby, expression.cells)
    shown = expression.genes.take(genes)
    marked = np.arange(len(genes) if len(genes) <= _ALL_NAMED else 0)
    if mark is not None:
        marked = find_genes(shown, mark, argument="mark", among="the heatmap's genes")

    heatmap = Heatmap.of(expression, genes)
    logger.info("Showing %s genes in %s, from %s.", f"{len(genes):,}", caption, expression)
    show = wants_showing(show, ax)
    names = dict(zip(marked.tolist(), shown.labels[marked], strict=True))
    return finish(draw_heatmap(ax, heatmap, bars, names, f"{len(genes):,} genes in {caption}"), show)


def _label_bars(adata: AnnData, groupby: Any, cells: Positions | None) -> list[Labels]:
    """The groups of each column. A later one without colours of its own gets some that no earlier bar has."""
    bars: list[Labels] = []
    for column in [] if groupby is None else [groupby] if is_column_name(groupby) else groupby:
        bar = read_groups(adata, column, cells=cells)
        if bars and not has_colors(adata, bar):
            taken = np.concatenate([earlier.colors for earlier in bars])
            palette = default_colors(len(taken) + len(bar.types))
            spare = np.resize(palette[~np.isin(palette, taken)], len(bar.types))
            bar = replace(bar, colors=np.where(bar.colors == UNASSIGNED_COLOR, bar.colors, spare))
        bars.append(bar)
    return bars
