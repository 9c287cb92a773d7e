from __future__ import annotations

import os
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from anndata import read_h5ad

from scanpy_scmap._input.arguments import check_between, check_choice, check_count
from scanpy_scmap._input.genes import as_text
from scanpy_scmap._input.labels import read_labels
from scanpy_scmap._input.matching import MIN_GENES, match_genes
from scanpy_scmap._input.read import InputOptions, check_anndata, input_record, read_expression
from scanpy_scmap._messages import logger
from scanpy_scmap._projection.checks import warn_if_mostly_unassigned
from scanpy_scmap._projection.labelling import Flavor, Settings, default_threshold, label_cells, make_labeller
from scanpy_scmap._projection.result import Projection
from scanpy_scmap._store.indexes import read_index
from scanpy_scmap._store.projections import fields_of, fields_table, write_projection
from scanpy_scmap._store.slots import KEY, check_writable

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

    from scanpy_scmap._types import Column, Mask, MatrixName, ScaleName, Seed


def project(
    adata: AnnData,
    reference: AnnData | str | os.PathLike[str],
    *,
    method: Literal["centroids", "cells", "markers"] | None = None,
    threshold: float | None = None,
    flavor: Flavor = "paper",
    min_genes: int = MIN_GENES,
    store_scores: bool = False,
    adapt: bool = True,
    batch: Column | None = None,
    rng: Seed = 0,
    reference_key: str = KEY,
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
    """Label cells with an indexed reference.

    With centroids, cosine, Pearson and Spearman each vote for a type. A cell gets the type that
    two of them agree on, if its similarity reaches the threshold (Kiselev et al. 2018).

    Parameters
    ----------
    adata
        The query.
    reference
        An indexed reference, an index, or the path of either.
    method
        Which index to use, where the reference holds several.
    threshold
        The similarity from which a cell is assigned; 0.7 for centroids.
    flavor
        For centroids. `"paper"` drops features that no query cell expresses and reports the best of the
        three measures. `"bioconductor"` keeps them and reports the best of those that voted for the winner.
    min_genes
        Refuse to label from fewer shared genes.
    store_scores
        Also keep every cell's similarity to every type.
    adapt
        For markers: whether to learn from a sample of the query, drawn with `rng`.
    batch
        For markers: an `.obs` column of samples to learn from separately.
    reference_key
        The `key_added` under which the reference was indexed.
    rng, mask_obs, use, scale, log_base, target_sum, gene_symbols, n_jobs, key_added, out
        See :doc:`/input`. They describe the query.

    Returns
    -------
    With `out=True`, the `.obs` columns as a table. Otherwise it writes:

    `.obs["scmap_label"]` (category)
        The cell's type, or `"unassigned"`.
    `.obs["scmap_similarity"]` (float)
        How well the cell matches.
    `.obs["scmap_nearest"]` (category)
        The nearest type, also for unassigned cells.
    `.obs["scmap_reason"]` (category)
        For unassigned cells: `"low_similarity"`, `"ambiguous"` or `"no_signal"`.
    `.obs["scmap_ambiguous"]` (bool)
        Whether the cell lies between types, whatever its similarity.
    `.obsm["scmap_similarities"]` (float)
        Cells x types, with `store_scores`.
    `.uns["scmap"]`
        The parameters, the input used, and the genes matched and missed.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> reference, query = cells[:500].copy(), cells[500:].copy()
    >>> scm.pp.dropout_features(reference)
    >>> scm.tl.index_centroids(reference, "bulk_labels")
    >>> scm.tl.project(query, reference)
    >>> query.obs["scmap_label"].cat.categories[-1]
    'unassigned'
    """
    check_choice("flavor", flavor, get_args(Flavor))
    check_between("threshold", threshold, -1, 1)
    check_count("min_genes", min_genes, least=0)
    if isinstance(reference, str | os.PathLike):
        reference = read_h5ad(reference)
    check_anndata(reference, "reference")
    index = read_index(reference, reference_key, method)
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    query = read_expression(adata, options, role="query")
    if not out:
        check_writable(adata, key_added)
    batches = None if batch is None else read_labels(adata, batch, query.cells, keep_unassigned=True)

    match = match_genes(query.genes, index.genes)
    settings = Settings(flavor, min_genes, store_scores, adapt, batches.codes if batches else None, rng)
    [(labeller, matches)] = label_cells(query, [make_labeller(index, query, match, settings)])
    learned = labeller.conclude()
    threshold = default_threshold(index.method) if threshold is None else float(threshold)
    found = match.found
    logger.info(
        "Labelled %s cells from %s; %s of the index's %s genes matched.",
        f"{query.n_obs:,}", query, f"{len(found):,}", f"{len(index.genes):,}",
    )  # fmt: skip
    warn_if_mostly_unassigned(matches.reasons(threshold), index.method)

    projection = Projection(index.method, matches, threshold, index.types, index.colors, query.cells)
    names = as_text(index.genes.names)
    record = {
        "params": {"method": index.method, "threshold": threshold, "flavor": flavor, "min_genes": min_genes},
        "input": input_record(adata, query, options),
        "genes": {"matched": names[found], "missed": np.delete(names, found), "used": names[labeller.used]},
        "learned": learned,
    }
    fields = [fields_of(key_added, projection, record, adata.n_obs)]
    if out:
        return fields_table(adata, fields)
    write_projection(adata, fields)
    return None
