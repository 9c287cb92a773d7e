from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from scanpy_scmap._anndata.read import check_anndata
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._anndata.stored_projection import read_neighbors

if TYPE_CHECKING:
    from anndata import AnnData


def neighbors(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """Each query cell's nearest reference cells, by name.

    The names were recorded with the projection, so they stay right whatever happens to the reference.

    Parameters
    ----------
    adata
        A query that was projected on a cell index.
    key
        The `key_added` of the projection. `"scmap_NAME"` picks one of several references.

    Returns
    -------
    One row a pair: `cell`, `rank` (1 for the nearest), `neighbor` and `similarity`.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> reference, query = cells[:500].copy(), cells[500:].copy()
    >>> scm.pp.dropout_features(reference)
    >>> scm.tl.index_cells(reference, "bulk_labels")
    >>> scm.tl.project(query, reference)
    >>> scm.get.neighbors(query).shape
    (2000, 4)
    """
    check_anndata(adata, "query")
    names, similarities = read_neighbors(adata, key)
    found = pd.notna(names)
    cells, ranks = np.nonzero(found)
    return pd.DataFrame(
        {"cell": adata.obs_names[cells], "rank": ranks + 1, "neighbor": names[found], "similarity": similarities[found]}
    )
