from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from scanpy_scmap._anndata.masks import gene_mask
from scanpy_scmap._anndata.read import InputOptions, read_expression
from scanpy_scmap._anndata.reference import labelled_cells
from scanpy_scmap._anndata.slots import KEY, check_writable
from scanpy_scmap._projection.checks import warn_if_unable_to_label_itself
from scanpy_scmap._projection.markers import build_index

from ._indexing import deliver_index

if TYPE_CHECKING:
    from anndata import AnnData

    from scanpy_scmap._types import Column, Mask, MatrixName, ScaleName, Seed


def index_markers(
    adata: AnnData,
    groupby: Column,
    *,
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
    mask
        The genes to index; all by default. Use it to keep out sex-linked or mitochondrial genes, for instance.
    max_cells_per_type
        Use at most this many cells of each type, drawn with `rng`.
    rng, mask_obs, use, scale, log_base, target_sum, gene_symbols, n_jobs, key_added, out
        See :doc:`/input`. Cells are always brought to 10,000 counts, whatever `target_sum` is.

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
        The genes, the types and their colours, the parameters and the input used.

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
    expression = read_expression(adata, options, role="reference")
    if not out:
        check_writable(adata, key_added)
    expression, labels = labelled_cells(adata, expression, groupby, max_cells_per_type=max_cells_per_type, rng=rng)

    genes = np.flatnonzero(gene_mask(adata, expression, mask))
    index = build_index(expression, labels, genes, np.random.default_rng(rng))
    warn_if_unable_to_label_itself(index, expression, labels)

    params = {"groupby": labels.column, "max_cells_per_type": max_cells_per_type}
    return deliver_index(adata, index, expression, options=options, params=params, key_added=key_added, out=out)
