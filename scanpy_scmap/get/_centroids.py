from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from scanpy_scmap._anndata.indexes import read_index
from scanpy_scmap._anndata.read import check_anndata
from scanpy_scmap._anndata.slots import KEY

if TYPE_CHECKING:
    from anndata import AnnData


def centroids(adata: AnnData, *, key: str = KEY) -> pd.DataFrame:
    """The centroids of a reference: the median log value of each feature in each type.

    Parameters
    ----------
    adata
        A reference after :func:`~scanpy_scmap.tl.index_centroids`, or such an index.
    key
        The `key_added` under which it was indexed.

    Returns
    -------
    Genes x types, on the index's genes only. :func:`~scanpy_scmap.read_centroids` takes such a table back.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> reference = sc.datasets.pbmc68k_reduced()
    >>> scm.pp.dropout_features(reference)
    >>> scm.tl.index_centroids(reference, "bulk_labels")
    >>> scm.get.centroids(reference).shape
    (500, 10)
    """
    check_anndata(adata, "reference")
    index = read_index(adata, key, "centroids")
    types = pd.Index(index.types, dtype=object)
    return pd.DataFrame(np.array(index.per_gene["centroids"]), index=index.genes.names, columns=types)
