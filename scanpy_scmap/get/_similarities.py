from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._anndata.stored_projection import read_projection, read_similarities

if TYPE_CHECKING:
    from anndata import AnnData


def similarities(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """Every cell's similarity to every type, from a projection with `store_scores=True`.

    With centroids, it is the best of cosine, Pearson and Spearman. With a cell index, it is the cosine to the
    type's nearest cell. With markers, it is the cell's similarity, times the type's probability
    relative to that of the nearest type.

    Parameters
    ----------
    adata
        A projected query.
    key
        The `key_added` of the projection. `"scmap_NAME"` picks one of several references.

    Returns
    -------
    Cells x types, NaN where a cell or a type could not be compared. With several references,
    the columns have two levels: the reference and the type.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> reference, query = cells[:500].copy(), cells[500:].copy()
    >>> scm.pp.dropout_features(reference)
    >>> scm.tl.index_centroids(reference, "bulk_labels")
    >>> scm.tl.project(query, reference, store_scores=True)
    >>> scm.get.similarities(query).shape
    (200, 10)
    """
    references = read_projection(adata, key).references
    if not references:
        return read_similarities(adata, key)
    tables = {name: read_similarities(adata, own_key) for name, own_key in references.items()}
    return pd.concat(tables, axis=1, names=["reference", "type"])
