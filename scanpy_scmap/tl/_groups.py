"""M3Drop's clusters, and the genes that mark them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.features import chosen_features, features_input, gene_mask, selection_key
from scanpy_scmap._anndata.labels import clusters_column, read_labels, write_clusters
from scanpy_scmap._anndata.read import InputOptions, check_anndata, input_record, read_expression
from scanpy_scmap._anndata.slots import KEY, check_writable
from scanpy_scmap._arguments import ScaleName, check_count
from scanpy_scmap._expression.labels import categorical
from scanpy_scmap._groups.rank_sums import rank_sum_test
from scanpy_scmap._groups.ward import check_size, cut_tree, heatmap_values, ward_tree
from scanpy_scmap._messages import logger
from scanpy_scmap._types import Column, Mask, MatrixName


def cluster_cells(
    adata: AnnData,
    n_clusters: int,
    *,
    mask: Mask | None = None,
    key: str | None = None,
    mask_obs: Mask | None = None,
    use: MatrixName | None = None,
    scale: ScaleName | None = None,
    log_base: float | None = None,
    target_sum: float | None = None,
    gene_symbols: Column | None = None,
    n_jobs: int | None = None,
    key_added: str = KEY,
    out: bool = False,
) -> pd.Series[Any] | None:
    """Cluster cells by cutting the tree of :func:`~scanpy_scmap.pl.expression_heatmap`.

    The tree is Ward's linkage on `log2(1 + x)` of the selected genes, where `x` is normalised as for
    M3Drop (Andrews and Hemberg 2016). It compares every pair of cells, so more than 20,000 cells,
    which take 3.2 GB, are refused.

    Parameters
    ----------
    adata
        Cells with selected genes.
    n_clusters
        How many clusters to make.
    mask
        The genes to use, in place of the flagged ones.
    key
        The `key_added` of the selection to use. By default, this call's `key_added` if it has one, else `"scmap"`.
    mask_obs, use, scale, log_base, target_sum, gene_symbols, n_jobs, key_added, out
        See :doc:`/input`. The matrix and scale default to those of the selection.

    Returns
    -------
    With `out=True`, the column. Otherwise it writes:

    `.obs["scmap_cluster"]` (category)
        `"1"`, `"2"` and so on, from the left of the heatmap.
    `.uns["scmap"]["clusters"]`
        The parameters and the input used.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scm.pp.dropout_features(adata, n_top_genes=200)
    >>> scm.tl.cluster_cells(adata, 4)
    >>> list(adata.obs["scmap_cluster"].cat.categories)
    ['1', '2', '3', '4']
    """
    check_count("n_clusters", n_clusters)
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    key = selection_key(adata, key, key_added)
    expression = read_expression(adata, options, earlier=features_input(adata, key))
    if not out:
        check_writable(adata, key_added)
    if n_clusters is None or n_clusters > expression.n_obs:
        raise ValueError(f"n_clusters={n_clusters} must be from 1 to the number of cells, {expression.n_obs:,}.")
    check_size(expression.n_obs, "cells", "Choose fewer with mask_obs, or cluster with sc.tl.leiden.")
    genes = chosen_features(adata, expression, mask, key)

    clusters = cut_tree(ward_tree(heatmap_values(expression, genes), n_jobs), n_clusters)
    logger.info("Clustered %s cells on %s genes from %s.", f"{expression.n_obs:,}", f"{len(genes):,}", expression)

    column = clusters_column(adata, key_added, clusters, expression.cells)
    if out:
        return column
    params = {"n_clusters": int(n_clusters), "n_genes": len(genes)}
    write_clusters(adata, key_added, column, {"params": params, "input": input_record(adata, expression, options)})
    return None


def auc_markers(
    adata: AnnData,
    groupby: Column,
    *,
    mask: Mask | None = None,
    key: str = KEY,
    mask_obs: Mask | None = None,
    use: MatrixName | None = None,
    scale: ScaleName | None = None,
    log_base: float | None = None,
    target_sum: float | None = None,
    gene_symbols: Column | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Find the group that each gene marks, and how well it does so.

    A gene marks the group in which its mean rank is highest; with a tie for highest, it marks none.
    That group is compared with all other cells by the two-sided Wilcoxon rank-sum test, in the normal
    approximation with tie and continuity corrections, as in M3Drop (Andrews and Hemberg 2016).
    Counts are divided by their cell's total first. Genes are ranked in batches of about 1 GB,
    so the matrix need not fit in memory.

    Parameters
    ----------
    adata
        The cells. Nothing is written to it.
    groupby
        The `.obs` column with the groups. Cells without one are left out; `"unassigned"` is a group.
    mask
        The genes to test; all by default.
    key
        The `key_added` of a gene selection whose matrix and scale to use, if there is one.
    gene_symbols
        A `.var` column to add to the table as `symbol`.
    mask_obs, use, scale, log_base, target_sum, n_jobs
        See :doc:`/input`.

    Returns
    -------
    A table indexed by gene, highest AUC first. Genes that mark no group come last, with missing values.

    `group` (category)
        The group that the gene marks.
    `auc` (float)
        The area under the ROC curve: the chance that a cell of the group has a higher value than
        another cell, with ties counting half.
    `pval`, `qval` (float)
        The p-value, and its Benjamini-Hochberg correction over the genes that mark a group.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> markers = scm.tl.auc_markers(adata, "bulk_labels")
    >>> markers.loc["CD79A", "group"]
    'CD19+ B'
    """
    check_anndata(adata, "data")
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    expression = read_expression(adata, options, earlier=features_input(adata, key))
    groups = read_labels(adata, groupby, expression.cells, keep_unassigned=True)
    if len(groups.types) < 2:
        raise ValueError(
            f"Markers tell groups apart, but .obs[{groups.column!r}] has only {groups.types[0]!r} among these cells. "
            "Pass a column with at least two groups."
        )
    genes, cells = np.flatnonzero(gene_mask(adata, expression, mask)), np.flatnonzero(groups.codes >= 0)

    marked, columns = rank_sum_test(expression.take(cells), genes, groups.codes[cells])
    logger.info("Tested %s genes in %s groups from %s.", f"{len(genes):,}", f"{len(groups.types):,}", expression)

    table = pd.DataFrame({"group": categorical(marked, groups.types), **columns}, expression.genes.names[genes])
    if gene_symbols is not None:
        table["symbol"] = expression.genes.labels[genes]
    return table.sort_values("auc", ascending=False, kind="stable")
