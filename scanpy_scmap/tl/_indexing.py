"""The three ways to index a reference."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from anndata import AnnData

from scanpy_scmap._anndata.cells import read_annotations
from scanpy_scmap._anndata.features import chosen_features, features_input, gene_mask, selection_key
from scanpy_scmap._anndata.indexes import index_as_anndata, write_index
from scanpy_scmap._anndata.labels import labelled_cells
from scanpy_scmap._anndata.provenance import about_cells
from scanpy_scmap._anndata.read import InputOptions, input_record, read_expression
from scanpy_scmap._anndata.slots import KEY, check_writable
from scanpy_scmap._anndata.trees import read_types
from scanpy_scmap._arguments import ScaleName
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.labels import Labels
from scanpy_scmap._hierarchy.tree import Tree
from scanpy_scmap._messages import control, logger
from scanpy_scmap._projection import cells, centroids, markers
from scanpy_scmap._projection.checks import warn_if_unable_to_label_itself, warn_of_twin_types
from scanpy_scmap._projection.hierarchies import check_hierarchy, with_hierarchy
from scanpy_scmap._projection.index import Index
from scanpy_scmap._types import Column, Hierarchy, Mask, MatrixName, Seed


def index_markers(
    adata: AnnData,
    groupby: Column | Sequence[Column],
    *,
    hierarchy: Hierarchy | None = None,
    mask: Mask | None = None,
    max_cells_per_type: int | None = None,
    rng: Seed = 0,
    mask_obs: Mask | None = None,
    use: MatrixName | None = None,
    scale: ScaleName | None = None,
    log_base: float | None = None,
    target_sum: float | None = None,
    gene_symbols: Column | None = None,
    n_jobs: int | None = None,
    key_added: str = KEY,
    out: bool = False,
) -> AnnData | None:
    """Index a reference for the method of :func:`~scanpy_scmap.tl.annotate`, to label many queries with it.

    The index describes every gene in every type. Markers are chosen later, among the genes that a query
    shares, so it needs no feature selection and serves any query. :doc:`/annotate` explains the method.

    Parameters
    ----------
    adata
        The reference: single cells, or bulk samples with as few as one a type.
    groupby
        The `.obs` column with the cell types, at least two. Cells without one are left out.
        Or a list of columns, from coarse to fine, for labels at several levels (:doc:`/levels`).
    hierarchy
        Levels for a single column: a mapping of names to their parents, `"ontology"` or `"learned"`.
    mask
        The genes to index; all by default. Use it to keep out sex-linked or mitochondrial genes, for instance.
    max_cells_per_type
        Use at most this many cells of each type, drawn with `rng`.
    rng, mask_obs, use, scale, log_base, target_sum, gene_symbols, n_jobs, key_added, out
        See :doc:`/input`. Cells are always brought to 10,000 counts, so `target_sum` is refused.

    Returns
    -------
    With `out=True`, the index as :func:`~scanpy_scmap.get.index` gives it. Otherwise it writes:

    `.varm["scmap_marker_means"]` (float)
        Genes x types: the mean of counts per 10,000.
    `.varm["scmap_marker_log_means"]`, `.varm["scmap_marker_log_variances"]` (float)
        Genes x types: the mean and the variance of their `log1p`.
    `.varm["scmap_marker_factors"]` (float)
        Genes x at most 30 factors of the variation within types, from a sample drawn with `rng`.
    `.uns["scmap"]["markers"]`
        The genes, the types with their colours and their tree, the parameters and the input used.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> reference, query = cells[:500].copy(), cells[500:].copy()
    >>> scm.tl.index_markers(reference, "bulk_labels")
    >>> reference.varm["scmap_marker_means"].shape
    (765, 10)
    >>> scm.tl.project(query, reference)
    """
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    options.refuse_target_sum("the marker method")
    expression = read_expression(adata, options, role="reference")
    if not out:
        check_writable(adata, key_added)
    labels, tree = read_types(adata, groupby, expression.cells)
    check_hierarchy(hierarchy, tree)
    expression, labels = labelled_cells(expression, labels, max_cells_per_type=max_cells_per_type, rng=rng)

    index = with_hierarchy(marker_index(adata, expression, labels, tree, mask, rng), hierarchy)
    params = {
        "groupby": as_text(tree.columns) if tree and tree.columns else labels.column,
        "max_cells_per_type": max_cells_per_type,
    }
    return _return_or_write(adata, index, expression, options, params, key_added, out)


def index_centroids(
    adata: AnnData,
    groupby: Column,
    *,
    mask: Mask | None = None,
    key: str | None = None,
    max_cells_per_type: int | None = None,
    rng: Seed = 0,
    mask_obs: Mask | None = None,
    use: MatrixName | None = None,
    scale: ScaleName | None = None,
    log_base: float | None = None,
    target_sum: float | None = None,
    gene_symbols: Column | None = None,
    n_jobs: int | None = None,
    key_added: str = KEY,
    out: bool = False,
) -> AnnData | None:
    """Index a reference by the median log value of each selected gene in each type.

    This is the index of scmap-cluster (Kiselev et al. 2018).

    Parameters
    ----------
    adata
        The reference.
    groupby
        The `.obs` column with the cell types. Cells without one are left out.
    mask
        The genes to use, in place of the flagged ones.
    key
        The `key_added` of the selection to use. By default, this call's `key_added` if it has one, else `"scmap"`.
    max_cells_per_type
        Use at most this many cells of each type, drawn with `rng`.
    rng, mask_obs, use, scale, log_base, target_sum, gene_symbols, n_jobs, key_added, out
        See :doc:`/input`. The matrix and scale default to those of the selection.

    Returns
    -------
    With `out=True`, the index as :func:`~scanpy_scmap.get.index` gives it. Otherwise it writes:

    `.varm["scmap_centroids"]` (float)
        Genes x types, NaN on the genes that are not used.
    `.uns["scmap"]["centroids"]`
        The genes, the types and their colours, the parameters and the input used.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> reference = sc.datasets.pbmc68k_reduced()
    >>> scm.pp.dropout_features(reference)
    >>> scm.tl.index_centroids(reference, "bulk_labels")
    >>> reference.varm["scmap_centroids"].shape
    (765, 10)
    """
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    key = selection_key(adata, key, key_added)
    expression = read_expression(adata, options, earlier=features_input(adata, key), role="reference")
    if not out:
        check_writable(adata, key_added)
    labels, tree = _flat_types(adata, groupby, expression)
    expression, labels = labelled_cells(expression, labels, max_cells_per_type=max_cells_per_type, rng=rng)

    index = replace(centroids.build_index(expression, labels, chosen_features(adata, expression, mask, key)), tree=tree)
    _check_and_report(index, expression, labels)
    params = {
        "groupby": labels.column,
        "features_key": key if mask is None else None,
        "max_cells_per_type": max_cells_per_type,
    }
    return _return_or_write(adata, index, expression, options, params, key_added, out)


def index_cells(
    adata: AnnData,
    groupby: Column | None = None,
    *,
    transfer: str | Sequence[str] | None = None,
    mask: Mask | None = None,
    key: str | None = None,
    max_cells_per_type: int | None = None,
    rng: Seed = 0,
    mask_obs: Mask | None = None,
    use: MatrixName | None = None,
    scale: ScaleName | None = None,
    log_base: float | None = None,
    target_sum: float | None = None,
    gene_symbols: Column | None = None,
    n_jobs: int | None = None,
    key_added: str = KEY,
    out: bool = False,
) -> AnnData | None:
    """Index a reference by the log values of the selected genes in each of its cells.

    This is the index of scmap-cell (Kiselev et al. 2018), without its product quantisation: the search is exact.
    It is a snapshot. Reordering the reference's cells afterwards is harmless, and cutting some out is an error.

    Parameters
    ----------
    adata
        The reference.
    groupby
        The `.obs` column with the cell types. Cells without one are left out.
        Without it, a projection gives neighbours and no labels.
    transfer
        The `.obs` columns and `.obsm` embeddings that projections take over by default, and that a saved index keeps.
    mask
        The genes to use, in place of the flagged ones.
    key
        The `key_added` of the selection to use. By default, this call's `key_added` if it has one, else `"scmap"`.
    max_cells_per_type
        Keep at most this many cells of each type, drawn with `rng`.
    rng, mask_obs, use, scale, log_base, target_sum, gene_symbols, n_jobs, key_added, out
        See :doc:`/input`. The matrix and scale default to those of the selection.

    Returns
    -------
    With `out=True`, the index as :func:`~scanpy_scmap.get.index` gives it. Otherwise it writes:

    `.obsm["scmap_cells"]` (sparse float32)
        Cells x selected genes; empty for the cells that were left out.
    `.obs["scmap_cell_number"]` (int)
        Each indexed cell's number, from 0; -1 for the others.
    `.uns["scmap"]["cells"]`
        The genes, the cells' types and their colours, the parameters and the input used.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> reference, query = cells[:500].copy(), cells[500:].copy()
    >>> scm.pp.dropout_features(reference)
    >>> scm.tl.index_cells(reference, "bulk_labels")
    >>> scm.tl.project(query, reference, transfer="X_umap")
    >>> query.obsm["scmap_neighbors"].shape, query.obsm["scmap_ref_X_umap"].shape
    ((200, 10), (200, 2))
    """
    if groupby is None and max_cells_per_type is not None:
        raise ValueError("max_cells_per_type needs types. Pass groupby, or choose cells with mask_obs.")
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    key = selection_key(adata, key, key_added)
    expression = read_expression(adata, options, earlier=features_input(adata, key), role="reference")
    if not out:
        check_writable(adata, key_added)
    labels = tree = None
    if groupby is not None:
        labels, tree = _flat_types(adata, groupby, expression)
        expression, labels = labelled_cells(expression, labels, max_cells_per_type=max_cells_per_type, rng=rng)

    annotations = read_annotations(adata, transfer, expression.cells)
    index = cells.build_index(expression, labels, chosen_features(adata, expression, mask, key), annotations)
    index = replace(index, tree=tree)
    _check_and_report(index, expression, labels)
    params = {
        "groupby": None if labels is None else labels.column,
        "features_key": key if mask is None else None,
        "max_cells_per_type": max_cells_per_type,
    }
    return _return_or_write(adata, index, expression, options, params, key_added, out)


def marker_index(
    adata: AnnData, expression: Expression, labels: Labels, tree: Tree | None, mask: Mask | None, rng: Seed
) -> Index:
    """The marker index of these labelled cells of `adata`."""
    genes = np.flatnonzero(gene_mask(adata, expression, mask))
    index = replace(markers.build_index(expression, labels, genes, np.random.default_rng(rng)), tree=tree)
    warn_of_twin_types(index, labels)
    _check_and_report(index, expression, labels)
    return index


def _flat_types(adata: AnnData, groupby: Column, expression: Expression) -> tuple[Labels, Tree | None]:
    labels, tree = read_types(adata, groupby, expression.cells)
    if tree is not None and tree.has_levels:
        raise ValueError(f"The published methods have no levels. Give one column, or use {control('tl.annotate')}.")
    return labels, tree


def _check_and_report(index: Index, expression: Expression, labels: Labels | None) -> None:
    if labels is not None:
        warn_if_unable_to_label_itself(index, expression, labels)
    sizes = f"{len(index.types):,} types on {len(index.genes):,} genes from {expression.n_obs:,} cells"
    logger.info("Indexed %s of %s.", sizes, expression)


def _return_or_write(
    adata: AnnData,
    index: Index,
    expression: Expression,
    options: InputOptions,
    params: dict[str, Any],
    key_added: str,
    out: bool,
) -> AnnData | None:
    index = replace(index, about=about_cells(adata, index.genes))
    if out:
        return index_as_anndata(key_added, index)
    given = {name: value for name, value in params.items() if value is not None}
    record = {"params": given, "input": input_record(adata, expression, options)}
    write_index(adata, key_added, index, expression, record)
    return None
