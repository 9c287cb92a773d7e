from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from scanpy_scmap._anndata.features import find_genes
from scanpy_scmap._anndata.indexes import read_index
from scanpy_scmap._anndata.read import check_anndata
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._arguments import check_count
from scanpy_scmap._features.selectors import DEFAULT_TOP_GENES
from scanpy_scmap._hierarchy.tree import Tree
from scanpy_scmap._projection.markers.cells import unit_length
from scanpy_scmap._types import Array, Positions, Vector

from ._axes import INK, axes_or_new, finish, wants_showing
from ._margins import POINTER_LENGTH, color_strip, guide_lines, point_at_genes
from ._names import MANY_TYPES, color_bar, display_names, inches, name_ticks, side_for, text_width, title_axes

_PROFILES = {"centroids": "centroids", "markers": "marker_log_means"}
_NAMED_BY_DEFAULT = 30
_MOST_NAMED = 130
_GENE_INCHES = 0.155
_SHADED_SHARE = 0.85


def centroid_heatmap(
    adata: AnnData,
    *,
    n_genes: int | None = None,
    mark: Iterable[str] | None = None,
    relative: bool = False,
    method: Literal["centroids", "markers"] | None = None,
    key: str = KEY,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Plot the centroids of a reference, as types x genes.

    Each gene stands with the type in which it is highest, and within a type, genes are ordered by
    their lead over the next type. The leading genes of each type are named. Types follow their tree; without one,
    over 40 of them are ordered by their likeness.

    Parameters
    ----------
    adata
        A reference after :func:`~scanpy_scmap.tl.index_centroids` or
        :func:`~scanpy_scmap.tl.index_markers`, or such an index. A marker index shows mean log values.
    n_genes
        Show only this many leading genes of each type. By default, all genes of a centroid index,
        and about 500 of a marker index.
    mark
        The genes to name, in place of the leading ones.
    relative
        Whether to divide each gene by its highest centroid.
    method
        Which index to show, where the reference holds several.
    key
        The `key_added` under which the reference was indexed.
    ax
        The axes to draw in.
    show
        Whether to show the figure. If not, the axes are returned.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> reference = sc.datasets.pbmc68k_reduced()
    >>> scm.pp.dropout_features(reference)
    >>> scm.tl.index_centroids(reference, "bulk_labels")
    >>> ax = scm.pl.centroid_heatmap(reference, n_genes=4, show=False)
    """
    check_anndata(adata, "reference")
    check_count("n_genes", n_genes)
    index = read_index(adata, key, method)
    if index.method not in _PROFILES:
        raise ValueError("A cell index has no centroids. Run tl.index_centroids, or draw pl.expression_heatmap.")
    centroids = np.nan_to_num(index.per_gene[_PROFILES[index.method]])
    rows = _type_order(index.hierarchy, centroids)
    centroids = centroids[:, rows]
    order, places = _by_highest_type(centroids)
    if n_genes is None and index.method == "markers":
        n_genes = math.ceil(DEFAULT_TOP_GENES / len(index.types))
    marked = None if mark is None else find_genes(index.genes, mark, argument="mark", among="the index's genes")
    if n_genes is not None:
        kept = (places < n_genes) | np.isin(order, () if marked is None else marked)
        order, places = order[kept], places[kept]
    named = (
        _leading(places, everything=n_genes is not None) if marked is None else np.flatnonzero(np.isin(order, marked))
    )
    values = centroids[order].T
    if relative:
        values = values / np.where(values.any(axis=0), values.max(axis=0), 1)

    types, genes = display_names(index.types[rows]), display_names(index.genes.labels[order[named]])
    width = side_for(min(len(order), max(len(named) + 6, 38)), _GENE_INCHES, least=2.0)
    height = side_for(len(types), 0.2, least=1.4)
    show, given = wants_showing(show, ax), ax
    ax = axes_or_new(ax, (width + text_width(types) + 1.2, height + text_width(genes) + POINTER_LENGTH + 0.45))
    if given is not None:
        width, height = inches(ax)

    # A few very high genes would leave all others pale.
    limits = min(values.min(), 0), np.quantile(values.max(axis=0), _SHADED_SHARE)
    image = ax.imshow(values, cmap="Blues", aspect="auto", interpolation="nearest", clim=limits)
    ax.spines[:].set(visible=True, linewidth=0.5, color=INK)
    name_ticks(ax.yaxis, types, height)
    color_strip(ax, "left", index.colors[rows])
    guide_lines(ax, len(rows))
    point_at_genes(ax, "bottom", genes, named, n_genes=len(order), length=width)
    part = "" if len(order) == len(centroids) else f"{len(order):,} of "
    title_axes(ax, f"{part}{len(centroids):,} genes")
    color_bar(
        ax,
        image,
        "Share of the highest" if relative else "Log expression",
        height,
        extend="max" if values.max() > limits[1] else "neither",
    )
    return finish(ax, show)


def _type_order(tree: Tree, centroids: Array) -> Positions:
    n_types = centroids.shape[1]
    if tree.has_levels or n_types <= MANY_TYPES:
        return tree.outline()[tree.outline() < n_types]
    from scipy.cluster.hierarchy import average, leaves_list

    directions = unit_length((centroids - centroids.mean(axis=1, keepdims=True)).T)
    return leaves_list(average(np.maximum(1 - directions @ directions.T, 0)[np.triu_indices(n_types, 1)]))


def _by_highest_type(centroids: Array) -> tuple[Positions, Vector]:
    """The genes in order, and each one's place within its type. Those that are zero throughout have none."""
    ranked = np.sort(np.pad(centroids, ((0, 0), (1, 0))), axis=1)
    homes = np.where(centroids.any(axis=1), centroids.argmax(axis=1), centroids.shape[1])
    order = np.lexsort((ranked[:, -2] - ranked[:, -1], homes))
    homes = homes[order]
    places = np.arange(len(homes)) - np.searchsorted(homes, homes)
    return order, np.where(homes < centroids.shape[1], places, np.inf)


def _leading(places: Array, *, everything: bool) -> Positions:
    """The genes to name: all of a few, or else the same number from each type."""
    if len(places) <= (_MOST_NAMED if everything else _NAMED_BY_DEFAULT):
        return np.arange(len(places))
    named = np.flatnonzero(places < np.clip(np.sort(places)[_NAMED_BY_DEFAULT], 1, 5))
    return named[:: len(named) // _MOST_NAMED + 1]
