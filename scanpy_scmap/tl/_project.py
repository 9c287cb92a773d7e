from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, get_args

from scanpy_scmap._anndata.columns import column_name, is_column_name
from scanpy_scmap._anndata.projections import combined_fields, fields_of, fields_table, write_projection
from scanpy_scmap._anndata.read import InputOptions, input_record, read_expression
from scanpy_scmap._anndata.slots import KEY, check_writable, field
from scanpy_scmap._arguments import check_choice, check_count
from scanpy_scmap._expression.labels import read_labels
from scanpy_scmap._expression.matching import MIN_GENES
from scanpy_scmap._messages import logger
from scanpy_scmap._projection.checks import warn_if_mostly_unassigned
from scanpy_scmap._projection.engine import open_references, project_on
from scanpy_scmap._projection.labelling import Flavor, Settings

from ._per_reference import UNNAMED

if TYPE_CHECKING:
    import os
    from collections.abc import Mapping, Sequence

    import pandas as pd
    from anndata import AnnData

    from scanpy_scmap._types import Column, Mask, MatrixName, ScaleName, Seed

Method = Literal["centroids", "cells", "markers"]
MOST_NEIGHBORS = 1_000


def project(
    adata: AnnData,
    reference: AnnData | str | os.PathLike[str] | Mapping[str, AnnData | str | os.PathLike[str]],
    *,
    method: Method | Mapping[str, Method] | None = None,
    threshold: float | Mapping[str, float] | None = None,
    flavor: Flavor = "paper",
    min_genes: int = MIN_GENES,
    store_scores: bool = False,
    adapt: bool = True,
    batch: Column | None = None,
    n_neighbors: int = 10,
    n_agree: int = 3,
    transfer: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None = None,
    approximate: bool = False,
    rng: Seed = 0,
    reference_key: str | Mapping[str, str] = KEY,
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
    """Label cells with an indexed reference, or with several.

    With centroids, cosine, Pearson and Spearman each vote for a type. A cell gets the type that
    two of them agree on, if its similarity reaches the threshold. With cells, it gets the type that
    its three nearest reference cells share, if the best cosine exceeds the threshold (Kiselev et al. 2018).
    With markers, see :func:`~scanpy_scmap.tl.annotate`. :doc:`/projection` has the rules in full.

    Parameters
    ----------
    adata
        The query.
    reference
        An indexed reference, an index, or the h5ad or zarr path of either; or a mapping of names to these.
        With a mapping, `method`, `threshold`, `transfer` and `reference_key` may be given by name too.
        Among indexes of one kind, the assigned label with the highest similarity wins.
        Between kinds, whose similarities cannot be compared, the kind that comes first wins.
    method
        Which index to use, where the reference holds several.
    threshold
        The similarity from which a cell is assigned; 0.7 for centroids, 0.5 for cells and markers.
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
    n_neighbors
        For cells: how many neighbours to keep.
    n_agree
        For cells: how many of the nearest must share a type.
    transfer
        For cells: the reference's `.obs` columns and `.obsm` embeddings to take over, as the neighbours'
        median or commonest category. By default, those given to :func:`~scanpy_scmap.tl.index_cells`.
    approximate
        For cells: search with faiss, tuned on a sample of the query to find at least 95% of the exact neighbours.
    reference_key
        The `key_added` under which the reference was indexed.
    rng, mask_obs, use, scale, log_base, target_sum, gene_symbols, n_jobs, key_added, out
        See :doc:`/input`. They describe the query.

    Returns
    -------
    With `out=True`, a table of the `.obs` columns, followed by the columns of the `.obsm` arrays.
    Otherwise it writes:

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
    `.obsm["scmap_neighbors"]` (int), `.obsm["scmap_neighbor_similarities"]` (float)
        For cells: the nearest rows of `reference`, nearest first, and their cosines; -1 and NaN where there is none.
    `.obs["scmap_ref_NAME"]`, `.obsm["scmap_ref_NAME"]`
        For cells: each `NAME` in `transfer`.
    `.uns["scmap"]`
        The parameters, the input used, and the genes matched and missed.

    With a mapping, each reference writes these under `scmap_NAME`. The `.obs` columns above then hold the
    combined result, beside:

    `.obs["scmap_reference"]` (category)
        The reference that gave the label.
    `.uns["scmap"]["references"]`
        A table of how well each reference fits.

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
    check_count("min_genes", min_genes, least=0)
    _check_search(n_neighbors, n_agree, approximate=approximate, store_scores=store_scores)
    references = open_references(reference, method=method, key=reference_key, threshold=threshold, transfer=transfer)
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    query = read_expression(adata, options, role="query")
    if not out:
        for key in (key_added, *(field(key_added, name) for name in references if name != UNNAMED)):
            check_writable(adata, key)
    batches = None if batch is None else read_labels(adata, batch, query.cells, keep_unassigned=True)

    codes = None if batches is None else batches.codes
    settings = Settings(flavor, min_genes, store_scores, adapt, codes, rng, n_neighbors, n_agree, approximate)
    record = {"params": _params(adata, settings, batch, mask_obs), "input": input_record(adata, query, options)}
    parts = project_on(references, query, settings, record)

    if UNNAMED in parts:
        projection, record = parts[UNNAMED]
        fields = [fields_of(key_added, projection, record, adata.n_obs)]
        n_matched, n_genes = len(record["genes"]["matched"]), len(references[UNNAMED].index.genes)
        outcome = f"; {n_matched:,} of the index's {n_genes:,} genes matched."
    else:
        projection, fields = combined_fields(key_added, parts, adata.n_obs)
        outcome = f" with these references:\n{fields[0].record['references'].round(2).to_string()}"
    logger.info("Labelled %s cells from %s%s", f"{query.n_obs:,}", query, outcome)
    if len(projection.types):
        warn_if_mostly_unassigned(projection.reasons, projection.method)
    if out:
        return fields_table(adata, fields)
    write_projection(adata, fields)
    return None


def _check_search(n_neighbors: int, n_agree: int, *, approximate: bool, store_scores: bool) -> None:
    for name, value in (("n_neighbors", n_neighbors), ("n_agree", n_agree)):
        check_count(name, 0 if value is None else value)
        if value > MOST_NEIGHBORS:
            raise ValueError(f"{name}={value:,} is above the limit of {MOST_NEIGHBORS:,}.")
    if approximate and store_scores:
        raise ValueError("store_scores compares cells with every type, which approximate=True avoids. Choose one.")


def _params(adata: AnnData, settings: Settings, batch: Column | None, mask_obs: Mask | None) -> dict[str, Any]:
    """The arguments in a form that can be saved. Arrays and generators are only named as such."""
    params = {name: value for name, value in vars(settings).items() if name != "batches" and value is not None}
    if not isinstance(settings.rng, Integral):
        params["rng"] = type(settings.rng).__name__
    for name, value in (("batch", batch), ("mask_obs", mask_obs)):
        if value is not None:
            is_column = is_column_name(value)
            params[name] = column_name(adata.obs, value, axis="obs", argument=name) if is_column else "array"
    return params
