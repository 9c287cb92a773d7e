from __future__ import annotations

import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.indexes import held_methods, read_index
from scanpy_scmap._anndata.read import check_anndata
from scanpy_scmap._anndata.slots import KEY, field_name
from scanpy_scmap._anndata.stored_projection import read_projection
from scanpy_scmap._expression.genes import as_text


def hierarchy(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """The tree of types, with the cells at each node.

    Parameters
    ----------
    adata
        A labelled query; or a marker index, whose tree has no cells.
    key
        The `key_added` of the projection or the index.

    Returns
    -------
    A row for each label, followed by those below it, and a last one for `"unassigned"`.
    `table["parent"].to_dict()` can be edited, and passed as `hierarchy`.

    `parent`, `level`
        The label above it, missing at the top; and its depth, from 1.
    `n_cells`, `n_total`
        The cells that have this label; and those that have it or one below it.
    `ontology_id`
        Where the reference has ids.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> parents = {"CD14+ Monocyte": "myeloid", "Dendritic": "myeloid"}
    >>> scm.tl.annotate(cells, cells, "bulk_labels", hierarchy=parents)
    >>> scm.get.hierarchy(cells).loc["Dendritic", "parent"]
    'myeloid'
    """
    check_anndata(adata, "query")
    if field_name(key, "label") not in adata.obs.columns and "markers" in held_methods(adata, key):
        tree, counts = read_index(adata, key, "markers").hierarchy.by_label(), {}
    else:
        tree, sizes, totals = read_projection(adata, key).cells_by_node()
        counts = {"n_cells": sizes, "n_total": totals}
    columns = {"parent": as_text([*tree.names, None])[tree.parents], "level": tree.depths, **counts}
    if tree.ids is not None:
        columns["ontology_id"] = as_text([term or None for term in tree.ids])
    return pd.DataFrame(columns, pd.Index(tree.names, dtype=object, name="label")).iloc[tree.outline()]
