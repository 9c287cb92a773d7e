from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from scanpy_scmap._anndata.groups import read_given_labels, read_groups
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._anndata.stored_projection import categorical
from scanpy_scmap._groups.composition import compose

if TYPE_CHECKING:
    from anndata import AnnData

    from scanpy_scmap._types import Column


def composition(adata: AnnData, sample: Column, *, condition: Column | None = None, key: str = KEY) -> pd.DataFrame:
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
    >>> scm.pp.dropout_features(cells)
    >>> scm.tl.index_centroids(cells, "bulk_labels")
    >>> scm.tl.project(cells, cells)
    >>> table = scm.get.composition(cells, "phase")
    >>> list(table.columns), len(table)
    (['sample', 'label', 'n_cells', 'fraction'], 33)
    """
    labels = read_given_labels(adata, key)
    samples = read_groups(adata, sample, argument="sample")
    conditions = None if condition is None else read_groups(adata, condition, argument="condition")
    found = compose(labels, samples, conditions)

    rows, types = np.indices(found.counts.shape).reshape(2, -1)
    columns = {"sample": categorical(found.samples[rows], samples.types)}
    if conditions is not None:
        columns["condition"] = categorical(found.conditions[rows], conditions.types)
    numbers = {"n_cells": found.counts.ravel(), "fraction": found.fractions.ravel()}
    return pd.DataFrame({**columns, "label": categorical(types, labels.types), **numbers})
