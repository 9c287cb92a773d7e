from __future__ import annotations

import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.labels import labelled_cells
from scanpy_scmap._anndata.read import InputOptions, check_anndata, read_expression
from scanpy_scmap._anndata.slots import KEY, check_writable
from scanpy_scmap._arguments import UNNAMED, ScaleName, thresholds_by_name
from scanpy_scmap._expression.matching import MIN_GENES
from scanpy_scmap._projection.engine import Reference
from scanpy_scmap._projection.labelling import Settings
from scanpy_scmap._types import Column, Mask, MatrixName, Seed

from ._indexing import marker_index
from ._projecting import label_query


def annotate(
    adata: AnnData,
    reference: AnnData,
    groupby: Column,
    *,
    threshold: float | None = None,
    adapt: bool = True,
    batch: Column | None = None,
    mask: Mask | None = None,
    min_genes: int = MIN_GENES,
    store_scores: bool = False,
    reference_use: MatrixName | None = None,
    reference_scale: ScaleName | None = None,
    reference_log_base: float | None = None,
    reference_gene_symbols: Column | None = None,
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
) -> pd.DataFrame | None:
    """Label cells from an annotated reference, and leave those that fit no type unassigned.

    Each cell gets its nearest type on marker genes. Similar cells are then pooled, and a pool that has lost
    its type's markers, or shows genes that the type cannot explain, is unassigned (:doc:`/annotate`).
    The result is that of :func:`~scanpy_scmap.tl.index_markers` and :func:`~scanpy_scmap.tl.project`.
    The reference stays as it was. :func:`~scanpy_scmap.get.evidence` tells why a cell got its label.

    Parameters
    ----------
    adata
        The query.
    reference
        Labelled single cells, or bulk samples with as few as one a type.
    groupby
        The reference's `.obs` column with the cell types.
    threshold
        The similarity from which a cell is assigned; 0.5 by default. :func:`~scanpy_scmap.tl.reassign` moves it later.
    adapt
        Whether to learn from a sample of the query, drawn with `rng`. If not, each label depends on its cell
        alone, which is less accurate, notices fewer unknown types, and takes longer.
    batch
        The query's `.obs` column of samples to learn from separately. Use it where they differ in protocol or
        treatment. Cells without a value form one more sample.
    mask
        The reference's genes to use; all by default.
    min_genes
        Refuse to label from fewer shared genes.
    store_scores
        Also keep every cell's similarity to every type.
    reference_use, reference_scale, reference_log_base, reference_gene_symbols
        As `use`, `scale`, `log_base` and `gene_symbols`, for the reference.
    rng, mask_obs, use, scale, log_base, target_sum, gene_symbols, n_jobs, key_added, out
        See :doc:`/input`. They describe the query.

    Returns
    -------
    With `out=True`, the `.obs` columns as a table. Otherwise it writes what :func:`~scanpy_scmap.tl.project`
    writes, above all:

    `.obs["scmap_label"]` (category)
        The cell's type, or `"unassigned"`.
    `.obs["scmap_similarity"]` (float)
        From 0 to 1: how well the cell's population fits its nearest type.
    `.obs["scmap_nearest"]` (category)
        The nearest type, also for unassigned cells.
    `.obs["scmap_reason"]` (category)
        `"low_similarity"` for cells like no type, `"ambiguous"` for cells between types, or `"no_signal"`.
    `.obsm["scmap_runner_up"]` (int)
        The second nearest type, as a position among the types.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> reference, query = cells[:500].copy(), cells[500:].copy()
    >>> scm.tl.annotate(query, reference, "bulk_labels")
    >>> b_cells = query.obs["bulk_labels"] == "CD19+ B"
    >>> query.obs["scmap_label"][b_cells].mode()[0]
    'CD19+ B'
    """
    check_anndata(adata, "query")
    if not out:
        check_writable(adata, key_added)
    thresholds = thresholds_by_name(threshold, {UNNAMED: "markers"})
    settings = Settings(min_genes=min_genes, store_scores=store_scores, adapt=adapt, rng=rng)
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    of_reference = InputOptions(
        reference_use, None, reference_scale, reference_log_base, None, reference_gene_symbols, n_jobs
    )
    cells, labels = labelled_cells(reference, read_expression(reference, of_reference, role="reference"), groupby)
    index = marker_index(reference, cells, labels, mask, rng)
    references = {UNNAMED: Reference.of(index, thresholds.get(UNNAMED), reference_key=KEY)}
    return label_query(adata, references, options, settings, batch=batch, key_added=key_added, out=out)
