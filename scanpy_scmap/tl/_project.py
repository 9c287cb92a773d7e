from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.read import InputOptions
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._arguments import Flavor, IndexKind, ScaleName
from scanpy_scmap._expression.matching import MIN_GENES
from scanpy_scmap._projection.labelling import Settings
from scanpy_scmap._types import Column, Mask, MatrixName, Seed

from ._projecting import label_query, open_references


def project(
    adata: AnnData,
    reference: AnnData | str | os.PathLike[str] | Mapping[str, AnnData | str | os.PathLike[str]],
    *,
    method: IndexKind | Mapping[str, IndexKind] | None = None,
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
    settings = Settings(flavor, min_genes, store_scores, adapt, None, rng, n_neighbors, n_agree, approximate)
    references = open_references(reference, method=method, key=reference_key, threshold=threshold, transfer=transfer)
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    return label_query(adata, references, options, settings, batch=batch, key_added=key_added, out=out)
