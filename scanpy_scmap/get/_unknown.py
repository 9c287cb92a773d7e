from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._anndata.stored_projection import read_projection
from scanpy_scmap._anndata.unknown import read_unknown
from scanpy_scmap._arguments import check_count
from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._groups.counts import count_pairs


def unknown(adata: AnnData, *, n_genes: int = 10, key: str = KEY) -> pd.DataFrame:
    """Describe the populations that :func:`~scanpy_scmap.tl.find_unknown` found.

    Parameters
    ----------
    adata
        A query after :func:`~scanpy_scmap.tl.find_unknown`.
    n_genes
        How many genes to name, up to 20.
    key
        The `key_added` of the projection.

    Returns
    -------
    One row for each population:

    `n_cells`
        Its size.
    `nearest`, `nearest_share`
        The commonest nearest type of its cells, and the share that have it.
    `looks_like`
        `"new type"`, `"low depth"`, `"mixture"` of two labelled types, as doublets are, or `"known type"` for
        cells that hardly differ from labelled ones.
    `known_types`
        For the last two: which labels.
    `depth`
        How many genes its cells show, relative to labelled cells.
    `genes`
        Those that set it apart from the query's labelled cells, the best first.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> reference, query = cells[:350], cells[350:].copy()
    >>> scm.tl.annotate(query, reference[reference.obs["bulk_labels"] != "CD19+ B"], "bulk_labels")
    >>> scm.tl.find_unknown(query)
    >>> "CD79A" in scm.get.unknown(query).loc["unknown 1", "genes"]
    True
    """
    check_count("n_genes", n_genes)
    stored = read_projection(adata, key)
    codes, found = read_unknown(adata, key)
    sizes = np.bincount(codes + 1, minlength=len(found) + 1)[1:]
    counts = count_pairs(codes, stored.table["nearest"].array.codes, (len(found), len(stored.types) + 1))
    table = pd.DataFrame({"n_cells": sizes}, found.index).assign(
        nearest=as_text([*stored.types, None])[np.where(counts.any(axis=1), counts.argmax(axis=1), -1)],
        nearest_share=counts.max(axis=1) / np.maximum(sizes, 1),
        **{name: column.to_numpy() for name, column in found.items()},
    )
    table["genes"] = [", ".join(genes.split(", ")[:n_genes]) for genes in table["genes"]]
    return table[sizes > 0]
