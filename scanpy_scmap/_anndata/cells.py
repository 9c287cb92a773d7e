"""The cells of a cell index.

Their features and their numbers are stored in `.obsm` and `.obs`, so they are reordered with the cells,
and a cell that was cut out shows as a missing number.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._messages import listing
from scanpy_scmap._projection.index import IndexedCells, Transferable
from scanpy_scmap._types import Array, Positions

from .columns import in_memory
from .integrity import damage
from .slots import field_name, storable_name

VALUES, NUMBER = "cells", "cell_number"


def cells_record(cells: IndexedCells) -> dict[str, Any]:
    """What `.uns` keeps of the cells."""
    return {"codes": cells.codes} | ({"transfer": as_text(list(cells.annotations))} if cells.annotations else {})


def write_cells(adata: AnnData, key: str, cells: IndexedCells) -> None:
    """Put the cells into their reference. Those that were not indexed get the number -1 and an empty row."""
    numbers, indptr = np.full(adata.n_obs, -1, np.int32), np.zeros(adata.n_obs + 1, np.int64)
    numbers[cells.rows], indptr[cells.rows + 1] = np.arange(len(cells.rows)), np.diff(cells.values.indptr)
    shape = (adata.n_obs, cells.values.shape[1])
    adata.obsm[field_name(key, VALUES)] = sparse.csr_matrix(
        (cells.values.data, cells.values.indices, indptr.cumsum()), shape
    )
    adata.obs[field_name(key, NUMBER)] = numbers


def cells_alone(key: str, cells: IndexedCells) -> tuple[pd.DataFrame, dict[str, Any], dict[str, Any]]:
    """The `.obs`, the `.obsm` and the colours in `.uns` of an index on its own."""
    obs: dict[str, Any] = {field_name(key, NUMBER): np.arange(len(cells.names), dtype=np.int32)}
    obsm, uns = {field_name(key, VALUES): cells.values}, {}
    for source, annotation in cells.annotations.items():
        name = storable_name(source)
        (obs if annotation.values.ndim == 1 else obsm)[name] = as_column(annotation.values, annotation.categories)
        if annotation.colors is not None:
            uns[f"{name}_colors"] = annotation.colors
    return pd.DataFrame(obs, index=pd.Index(cells.names, dtype=object)), obsm, uns


def read_cells(adata: AnnData, key: str, record: Mapping[str, Any], transfer: Iterable[str] | None) -> IndexedCells:
    """The indexed cells, in the order in which they were indexed. `transfer` defaults to what was asked then."""
    codes = np.asarray(record["codes"], np.int32)
    if field_name(key, VALUES) not in adata.obsm or field_name(key, NUMBER) not in adata.obs.columns:
        raise damage(f".obsm[{field_name(key, VALUES)!r}] or .obs[{field_name(key, NUMBER)!r}] is gone")
    rows = _rows(in_memory(adata.obs, field_name(key, NUMBER)).fillna(-1).to_numpy(np.intp), len(codes))
    values = sparse.csr_matrix(_computed(adata.obsm[field_name(key, VALUES)]), dtype=np.float32)
    if not np.array_equal(rows, np.arange(adata.n_obs)):
        values = values[rows]
    annotations = read_annotations(adata, record.get("transfer") if transfer is None else transfer, rows)
    return IndexedCells(values, codes, as_text(adata.obs_names)[rows], rows, annotations)


def transfer_names(transfer: Any) -> list[str]:
    """The names in a `transfer` argument."""
    names = [] if transfer is None else [transfer] if isinstance(transfer, str) else transfer
    if not pd.api.types.is_list_like(names) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"transfer={transfer!r} must be names from the reference's .obs or .obsm.")
    return list(names)


def read_annotations(adata: AnnData, transfer: Any, rows: Positions | None) -> dict[str, Transferable]:
    """The named columns of `.obs` and embeddings of `.obsm`, for the given cells."""
    chosen = slice(None) if rows is None else rows
    annotations = {}
    for name in transfer_names(transfer):
        stored = name if name in adata.obs.columns or name in adata.obsm else storable_name(name)
        if stored in adata.obs.columns:
            annotations[name] = _column(adata, stored, chosen)
        elif stored in adata.obsm:
            annotations[name] = _embedding(adata, stored, chosen)
        else:
            raise KeyError(
                f"transfer names {name!r}, which is in neither the reference's .obs ({listing(adata.obs.columns, 20)}) "
                f"nor its .obsm ({listing(adata.obsm, 20)}). A saved index holds only what it was given as transfer."
            )
    return annotations


def as_column(values: Array, categories: Array | None) -> Any:
    """An annotation's values as AnnData holds them."""
    if categories is None:
        return values
    return pd.Categorical.from_codes(values, categories=pd.Index(categories, dtype=categories.dtype))


def _rows(numbers: Positions, n_cells: int) -> Positions:
    indexed = np.flatnonzero(numbers >= 0)
    rows = indexed[np.argsort(numbers[indexed], kind="stable")]
    if not np.array_equal(numbers[rows], np.arange(n_cells)):
        raise ValueError(
            f"The index was built on {n_cells:,} cells, and the reference no longer holds each of them once: cells "
            "were cut out or repeated after indexing. Index it again, or take get.index first."
        )
    return rows


def _column(adata: AnnData, name: str, rows: Any) -> Transferable:
    column = in_memory(adata.obs, name)
    if column.dtype.kind in "iuf":
        return Transferable(column.to_numpy(np.float64, na_value=np.nan)[rows])
    groups = pd.Categorical(column)
    colors, n_groups = adata.uns.get(f"{name}_colors", ()), len(groups.categories)
    colors = as_text(colors)[:n_groups] if len(colors) >= n_groups > 0 and np.ndim(colors) == 1 else None
    return Transferable(groups.codes[rows].astype(np.int32), groups.categories.to_numpy(), colors)


def _embedding(adata: AnnData, name: str, rows: Any) -> Transferable:
    stored = _computed(adata.obsm[name])
    values = np.asarray(stored.toarray() if sparse.issparse(stored) else stored)
    if values.dtype.kind not in "biuf" or values.ndim > 2 or not values.size:
        raise TypeError(f"transfer names .obsm[{name!r}], which is no table of numbers. Put its columns in .obs.")
    return Transferable(values.reshape(len(values), -1)[rows].astype(np.result_type(values, np.float32)))


def _computed(array: Any) -> Any:
    return array.compute() if hasattr(array, "compute") else array
