"""Tables from a projection."""

from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.given_labels import read_given_labels
from scanpy_scmap._anndata.labels import read_groups
from scanpy_scmap._anndata.read import check_anndata
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._anndata.stored_projection import read_neighbors, read_projection, read_similarities
from scanpy_scmap._expression.labels import categorical
from scanpy_scmap._groups.counts import compose
from scanpy_scmap._types import Column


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
    >>> scm.tl.annotate(query, reference, "bulk_labels", store_scores=True)
    >>> scm.get.similarities(query).shape
    (200, 10)
    """
    references = read_projection(adata, key).references
    if not references:
        return read_similarities(adata, key)
    tables = {name: read_similarities(adata, own_key) for name, own_key in references.items()}
    return pd.concat(tables, axis=1, names=["reference", "type"])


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


def composition(
    adata: AnnData, sample: Column, *, condition: Column | None = None, level: int | str | None = None, key: str = KEY
) -> pd.DataFrame:
    """Count the cells of each type in each sample.

    Unassigned cells count as a type, since their share often differs between conditions.
    Cells that were not projected, or that lack a sample or a condition, are left out.

    Parameters
    ----------
    adata
        Labelled cells, or several labelled objects joined by :func:`anndata.concat`.
    sample
        The `.obs` column with the samples.
    condition
        The `.obs` column with the conditions. A sample with cells in several conditions, such as
        a donor before and after treatment, is counted in each separately.
    level
        For labels with levels: a depth from 1, or its column. Finer labels count as their ancestors there.
    key
        The `key_added` of the projection; `"scmap_NAME"` for one of several references.

    Returns
    -------
    One row for each sample and type, zeros and `"unassigned"` included, with these columns:

    `sample`, `label` and, if given, `condition` (category)
        What the row counts.
    `n_cells` (int)
        The number of cells.
    `fraction` (float)
        Their share of the sample. A sample's shares sum to 1.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> scm.tl.annotate(cells, cells, "bulk_labels")
    >>> table = scm.get.composition(cells, "phase")
    >>> list(table.columns), len(table)
    (['sample', 'label', 'n_cells', 'fraction'], 33)
    """
    labels = read_given_labels(adata, key, level)
    samples = read_groups(adata, sample, argument="sample")
    conditions = None if condition is None else read_groups(adata, condition, argument="condition")
    found = compose(labels, samples, conditions)

    rows, types = np.indices(found.counts.shape).reshape(2, -1)
    columns = {"sample": categorical(found.samples[rows], samples.types)}
    if conditions is not None:
        columns["condition"] = categorical(found.conditions[rows], conditions.types)
    numbers = {"n_cells": found.counts.ravel(), "fraction": found.fractions.ravel()}
    return pd.DataFrame({**columns, "label": categorical(types, labels.types), **numbers})
