from __future__ import annotations

import os

import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.columns import symbols_column
from scanpy_scmap._anndata.indexes import index_as_anndata
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._arguments import ScaleName, check_scale
from scanpy_scmap._expression.genes import Genes
from scanpy_scmap._files.centroid_tables import read_centroid_table
from scanpy_scmap._projection.centroids.indexing import index_from_table, log_base_of


def read_centroids(
    path: str | os.PathLike[str] | pd.DataFrame,
    *,
    scale: ScaleName | None = None,
    log_base: float | None = None,
    target_sum: float | None = None,
    gene_symbols: str | None = None,
) -> AnnData:
    """Turn a table of genes x types into a centroid index.

    Every gene of the table is used, so cut a whole transcriptome to a few hundred informative genes first.
    Repeated genes are summed on the linear scale, and a type called `unassigned` is left out.
    See :doc:`/published-references`.

    Parameters
    ----------
    path
        A CSV or TSV file, gzipped or not, with genes in its first column and types in its header.
        Or a DataFrame, indexed by gene.
    scale
        What the values are. By default they are judged as any matrix is (:doc:`/input`), with types for cells.
        Linear types are brought to a common total and logged.
    log_base
        The base of the logs. Where the values do not show it, it is 2 if they exceed 11.5, and otherwise e.
    target_sum
        The library size of the cells behind the table, to which queries are brought.
        By default it is estimated from the table's own totals.
    gene_symbols
        A further column of the table with gene symbols, where that is not evident.

    Returns
    -------
    An index, which :func:`~scanpy_scmap.tl.project` takes as its reference.

    Examples
    --------
    >>> import numpy as np, scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced().raw.to_adata()
    >>> means = cells.to_df().groupby(cells.obs["bulk_labels"], observed=True).mean().T
    >>> index = scm.read_centroids(means, log_base=np.e)
    >>> index.varm["scmap_centroids"].shape
    (765, 10)
    """
    check_scale(scale, log_base, target_sum)
    table, var = read_centroid_table(path)
    genes, gene_of_row = Genes.of(var, symbols_column(var, gene_symbols))
    base = log_base_of(table.to_numpy(), scale, log_base)
    return index_as_anndata(KEY, index_from_table(table, genes, gene_of_row, base=base, target_sum=target_sum))
