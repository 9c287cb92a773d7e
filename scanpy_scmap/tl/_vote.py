from __future__ import annotations

import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.labels import read_labels
from scanpy_scmap._anndata.projections import vote_table, write_vote
from scanpy_scmap._anndata.slots import KEY, check_writable
from scanpy_scmap._anndata.stored_projection import read_projection
from scanpy_scmap._arguments import check_between
from scanpy_scmap._groups.counts import vote_by_group
from scanpy_scmap._types import Column


def vote(
    adata: AnnData, groupby: Column, *, min_fraction: float = 0.5, key: str = KEY, out: bool = False
) -> pd.DataFrame | None:
    """Give each cluster the label that most of its cells have.

    Unassigned cells vote too, so a cluster of a type that the reference lacks stays unassigned.
    So does a cluster in which two labels tie for the lead. Projecting or reassigning removes the vote.

    Parameters
    ----------
    adata
        A projected query.
    groupby
        The `.obs` column with the clusters.
    min_fraction
        The share of a cluster's cells that its commonest label needs. With 0, any lead is enough.
    key
        The `key_added` of the projection.
    out
        Return the columns instead of writing them.

    Returns
    -------
    With `out=True`, the `.obs` columns as a table. Otherwise it writes:

    `.obs["scmap_vote"]` (category)
        The label of the cell's cluster, or `"unassigned"`. Missing for cells without a cluster,
        and for clusters of which no cell was projected.
    `.obs["scmap_vote_fraction"]` (float)
        The share of the cluster's projected cells that have its commonest label.
    `.uns["scmap"]["vote"]`
        The parameters.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> reference, query = cells[:500].copy(), cells[500:].copy()
    >>> scm.pp.dropout_features(reference)
    >>> scm.tl.index_centroids(reference, "bulk_labels")
    >>> scm.tl.project(query, reference)
    >>> scm.tl.vote(query, "louvain")
    >>> int(query.obs.groupby("louvain", observed=True)["scmap_vote"].nunique().max())
    1
    """
    if min_fraction is None:
        raise ValueError("min_fraction=None must be a number from 0 to 1.")
    check_between("min_fraction", min_fraction, 0, 1)
    stored = read_projection(adata, key)
    if not out:
        check_writable(adata, key)
    clusters = read_labels(adata, groupby, keep_unassigned=True)
    labels = stored.table["label"].array.codes
    votes, fractions = vote_by_group(clusters.codes, labels, unassigned=len(stored.types), min_fraction=min_fraction)
    table = vote_table(stored, votes, fractions)
    if out:
        return table
    write_vote(adata, stored, table, {"groupby": clusters.column, "min_fraction": float(min_fraction)})
    return None
