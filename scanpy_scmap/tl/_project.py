"""Labelling a query."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.read import InputOptions, check_anndata
from scanpy_scmap._anndata.slots import KEY, check_writable
from scanpy_scmap._arguments import UNNAMED, Flavor, IndexKind, ScaleName, thresholds_by_name
from scanpy_scmap._projection.engine import Reference
from scanpy_scmap._projection.hierarchies import check_hierarchy
from scanpy_scmap._projection.labelling import Settings
from scanpy_scmap._types import Column, Hierarchy, Mask, MatrixName, Seed

from ._query import Query
from ._ranking import choose_builtin
from ._references import CommonNames, Learning, Orthologues, Source, builtin_references, learn_indexes, open_indexes


def annotate(
    adata: AnnData,
    reference: Source | Mapping[str, Source] | None = None,
    groupby: Column | Sequence[Column] | Mapping[str, Column | Sequence[Column]] | None = None,
    *,
    hierarchy: Hierarchy | None = None,
    names: CommonNames | None = None,
    orthologues: Orthologues | None = None,
    threshold: float | Mapping[str, float] | None = None,
    adapt: bool = True,
    batch: Column | None = None,
    mask: Mask | None = None,
    min_genes: int | None = None,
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
    """Label cells from a reference, and leave those that fit no type unassigned.

    Without a reference, it chooses among the built-in tissues of human and mouse (:doc:`/builtin`), and says which.
    Each cell gets its nearest type on marker genes. Where its neighbours have lost that type's markers, or
    show genes that the type cannot explain, it is unassigned (:doc:`/annotate`).
    The result is that of :func:`~scanpy_scmap.tl.index_markers` and :func:`~scanpy_scmap.tl.project`.
    The reference stays as it was. :func:`~scanpy_scmap.get.evidence` tells why a cell got its label.

    Parameters
    ----------
    adata
        The query.
    reference
        Labelled single cells or bulk samples, an index, the path of either, or a name from
        :func:`~scanpy_scmap.datasets.list_references`. Or a mapping of names to these, whose labels are combined
        (:doc:`/combining`); `groupby` and `threshold` may then be given by name too.
    groupby
        The reference's `.obs` column with the cell types; an index needs none. With a list of columns, from coarse
        to fine, each cell gets the finest label that is safe (:doc:`/levels`).
    hierarchy
        Levels for a single column, or for an index: a mapping of names to their parents, `"ontology"` for the
        Cell Ontology, or `"learned"` for groups of types that are hard to tell apart.
    names
        With several references: a mapping from their types' names to common ones, or one such for each reference.
    orthologues
        For other species than mouse and human: the query's genes and the reference's, as a mapping, or as the first two
        columns of a table or its file. With built-in references, the second are human or mouse genes.
    threshold
        The similarity from which a cell is assigned; 0.5 by default. :func:`~scanpy_scmap.tl.reassign` moves it later.
    adapt
        Whether to learn from a sample of the query, drawn with `rng`. If not, each label depends on its cell
        alone, which is less accurate and notices fewer unknown types.
    batch
        The query's `.obs` column of samples to learn from separately. Use it where they differ in protocol or
        treatment, or were joined with different genes. Cells without a value form one more sample.
    mask
        The reference's genes to use; all by default.
    min_genes
        Refuse to label from fewer shared genes. By default 50 are needed, or a panel with 15 that tell the types apart.
    store_scores
        Also keep every cell's similarity to every type.
    reference_use, reference_scale, reference_log_base, reference_gene_symbols
        As `use`, `scale`, `log_base` and `gene_symbols`, for the reference.
    rng, mask_obs, use, scale, log_base, target_sum, gene_symbols, n_jobs, key_added, out
        See :doc:`/input`. They describe the query. `target_sum` would have no effect here, and is refused.

    Returns
    -------
    With `out=True`, the `.obs` columns as a table. Otherwise it writes what :func:`~scanpy_scmap.tl.project`
    writes, above all:

    `.obs["scmap_label"]` (category)
        The cell's type, with levels perhaps a group above it, or `"unassigned"`.
    `.obs["scmap_confidence"]` (float)
        The probability that the nearest type is right.
    `.obs["scmap_similarity"]` (float)
        The probability that the reference holds the cell's type.
    `.obs["scmap_nearest"]`, `.obs["scmap_second"]` (category)
        The likeliest type and the runner-up, also for unassigned cells.
    `.obs["scmap_reason"]` (category)
        `"low_similarity"` for cells like no type, `"ambiguous"` for cells between types, or `"no_signal"`.
    `.obs["scmap_level"]` (int)
        With levels: the depth of the label, from 1; 0 without a label.
    `.obs["scmap_label_COLUMN"]` (category), `.obs["scmap_confidence_COLUMN"]` (float)
        For each column in a list: the call at that level, and the probability that the likeliest one there is right.
    `.obs["scmap_ontology_id"]` (category)
        The label's Cell Ontology id, where the reference has ids.
    `.uns["scmap"]["ranking"]`
        Without a reference: the table of :func:`~scanpy_scmap.tl.rank_references`, for the query's species.
    `.obsm["scmap_runner_up"]`, and with levels `.obsm["scmap_node"]`, `"scmap_clear_levels"` and `"scmap_level_*"`
        What :func:`~scanpy_scmap.get.evidence` and :func:`~scanpy_scmap.tl.reassign` need.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> scm.tl.annotate(cells)
    >>> cells.uns["scmap"]["params"]["reference"]
    'human-blood'
    >>> reference, query = cells[:500].copy(), cells[500:].copy()
    >>> scm.tl.annotate(query, reference, "bulk_labels")
    >>> query.obs["scmap_label"][query.obs["bulk_labels"] == "CD19+ B"].mode()[0]
    'CD19+ B'
    """
    check_anndata(adata, "query")
    if not out:
        check_writable(adata, key_added)
    settings = Settings(min_genes=min_genes, store_scores=store_scores, adapt=adapt, rng=rng)
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    of_reference = InputOptions(
        reference_use, None, reference_scale, reference_log_base, None, reference_gene_symbols, n_jobs
    )
    check_hierarchy(hierarchy)
    learning = Learning(groupby, hierarchy, of_reference, mask, rng)
    read_query = partial(
        Query.read, adata, options, settings, batch=batch, orthologues=orthologues, key=key_added, out=out
    )
    if reference is not None:
        references = learn_indexes(reference, learning, threshold=threshold, names=names)
        _refuse_target_sum(options, references)
        return read_query().label(references)

    learning.refuse_unused("No reference is given", names=names)
    options.refuse_target_sum("the marker method")
    thresholds_by_name(threshold, {UNNAMED: "markers"})
    query = read_query()
    chosen, ranking = choose_builtin(query)
    if not chosen:
        return query.leave_unassigned(ranking=ranking)
    return query.label(builtin_references(chosen, hierarchy, threshold), ranking=ranking)


def project(
    adata: AnnData,
    reference: Source | Mapping[str, Source],
    *,
    names: CommonNames | None = None,
    orthologues: Orthologues | None = None,
    method: IndexKind | Mapping[str, IndexKind] | None = None,
    threshold: float | Mapping[str, float] | None = None,
    flavor: Flavor = "paper",
    min_genes: int | None = None,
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
    An option that none of the references' kinds would use is refused.

    Parameters
    ----------
    adata
        The query.
    reference
        An indexed reference, an index, the h5ad or zarr path of either, or a built-in or published name;
        or a mapping of names to these.
        With a mapping, `method`, `threshold`, `transfer` and `reference_key` may be given by name too.
        The label with the most evidence wins, whatever their order (:doc:`/combining`).
    names
        With several references: a mapping from their types' names to common ones, or one such for each reference.
    orthologues
        For other species than mouse and human: the query's genes and the reference's, as a mapping, or as the first two
        columns of a table or its file. With built-in references, the second are human or mouse genes.
    method
        Which index to use, where the reference holds several.
    threshold
        The similarity from which a cell is assigned; 0.7 for centroids, 0.5 for cells and markers.
    flavor
        For centroids. `"paper"` drops features that no query cell expresses and reports the best of the
        three measures. `"bioconductor"` keeps them and reports the best of those that voted for the winner.
    min_genes
        Refuse to label from fewer shared genes; 50 by default. Markers also take a panel with 15 telling genes.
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
    `.obs["scmap_confidence"]` (float), `.obs["scmap_second"]` (category)
        For markers: the probability that the nearest type is right, and the runner-up.
    `.obs["scmap_ontology_id"]` (category), `.obs["scmap_level"]` (int)
        For an index with Cell Ontology ids or with levels, as :func:`~scanpy_scmap.tl.annotate` describes.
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
        The reference with the most evidence for the label.
    `.obs["scmap_agreement"]` (float)
        The share of the references that assign the cell which agree with its label.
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
    references = open_indexes(
        reference, method=method, key=reference_key, threshold=threshold, transfer=transfer, names=names
    )
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    _refuse_target_sum(options, references)
    return Query.read(adata, options, settings, batch=batch, orthologues=orthologues, key=key_added, out=out).label(
        references
    )


def _refuse_target_sum(options: InputOptions, references: Mapping[str, Reference]) -> None:
    if all(reference.index.method == "markers" for reference in references.values()):
        options.refuse_target_sum("the marker method")
