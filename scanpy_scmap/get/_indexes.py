"""Reading an index."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.indexes import index_as_anndata, read_index
from scanpy_scmap._anndata.read import check_anndata
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._arguments import IndexKind


def index(
    adata: AnnData,
    *,
    method: IndexKind | None = None,
    key: str = KEY,
    transfer: str | Sequence[str] | None = None,
) -> AnnData:
    """Take a reference's index out as a small AnnData, to save or share.

    Parameters
    ----------
    adata
        An indexed reference.
    method
        Which index, where the reference holds several.
    key
        The `key_added` under which it was indexed.
    transfer
        For a cell index: the `.obs` columns and `.obsm` embeddings to keep, so that it can transfer them.
        By default, those given to :func:`~scanpy_scmap.tl.index_cells`.

    Returns
    -------
    An object without the cells' data, which :func:`~scanpy_scmap.tl.project` takes as its reference.
    A cell index keeps its cells' names and features. See :doc:`/index-format`.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> reference = sc.datasets.pbmc68k_reduced()
    >>> scm.pp.dropout_features(reference)
    >>> scm.tl.index_centroids(reference, "bulk_labels")
    >>> scm.get.index(reference).shape
    (0, 500)
    """
    check_anndata(adata, "reference")
    return index_as_anndata(KEY, read_index(adata, key, method, transfer))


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
