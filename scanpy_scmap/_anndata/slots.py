"""Reading and writing an AnnData safely: views, `.raw`, lazy arrays and failed calls."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.experimental.backed import Dataset2D

from scanpy_scmap._arguments import INDEX_KINDS
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.genes import as_text, first_rows
from scanpy_scmap._messages import control, listing
from scanpy_scmap._types import Array, Positions

KEY = "scmap"

# The parts that a record of ours can have, each with an entry that it always holds.
_MARKS = {
    "fields": "obs",
    "vote": "params",
    "unknown": "params",
    "features": "input",
    "danb": "input",
    "clusters": "input",
}
_MARKS |= dict.fromkeys(INDEX_KINDS, "named_by_symbol")


def field_name(key: str, name: str) -> str:
    """The column or array that holds one of our results."""
    return f"{key}_{name}"


def check_writable(adata: AnnData, key: str) -> None:
    """Refuse before the work what could not be written after it, or would replace the user's own `.uns` entry."""
    check_name_and_view(adata, key)
    if not _is_ours(adata.uns.get(key, {})):
        raise ValueError(
            f".uns[{key!r}] holds something else, which would be lost. {control('Choose another key_added')}."
        )


def check_name_and_view(adata: AnnData, key: str) -> None:
    """Refuse a key that could not be saved later, and an object that cannot be written to."""
    if not isinstance(key, str) or not key.strip(".") or "/" in key:
        raise ValueError(f"key_added={key!r} cannot be saved in h5ad. Use a name without '/'.")
    if adata.is_view and adata.isbacked:
        raise ValueError(
            "Results cannot be written to a view of a backed object. "
            "Pass the whole object with mask_obs, or pass out=True to get the result back."
        )


def check_free(adata: AnnData, key: str, names: Iterable[str], *, recorded: Iterable[str] | None, mark: str) -> None:
    """Refuse to replace the user's own columns. `anndata.concat` drops the record; ours then show by the `mark`."""
    if key == KEY or key.startswith(f"{KEY}_") or (recorded is None and field_name(key, mark) in adata.obs.columns):
        return
    wanted = {field_name(key, name) for name in names}.difference(() if recorded is None else recorded)
    if taken := sorted(wanted.intersection(adata.obs.columns)):
        raise ValueError(f".obs holds {listing(taken)} already, which would be lost. Rename that, or use another key.")


def _is_ours(record: object) -> bool:
    if not isinstance(record, Mapping):
        return False
    parts = {name: record[name] for name in _MARKS if isinstance(record.get(name), Mapping)}
    return not record or any(_MARKS[name] in part for name, part in parts.items())


def read_record(adata: AnnData, key: str, name: str | None = None) -> dict[str, Any]:
    """`.uns[key]` or one entry of it, in memory; empty if there is none."""
    record = adata.uns.get(key, {})
    if name is not None and isinstance(record, Mapping):
        record = record.get(name, {})
    return loaded(record) if isinstance(record, Mapping) else {}


def write_record(adata: AnnData, key: str, entries: Mapping[str, Any], *, remove: Iterable[str] = ()) -> None:
    """Replace entries of `.uns[key]`. Call this before any other write: it also turns a view into an object."""
    dropped = set(remove)
    record = {name: value for name, value in adata.uns.get(key, {}).items() if name not in dropped} | dict(entries)
    if adata.is_view:
        adata.uns = dict(adata.uns)
    adata.uns[key] = record  # whole, since the old dictionary may be shared with another object


def write_per_gene(
    adata: AnnData,
    expression: Expression,
    results: Mapping[str, Array],
    *,
    genes: Positions | None = None,
    remove: Iterable[str] = (),
) -> None:
    """Put vectors in `.var` and matrices in `.varm`; results from `.raw` go there, and are mirrored.

    The results cover `genes`, or all. Other genes, and repeats of a name, get False or NaN.
    """
    names = expression.genes.names if genes is None else expression.genes.names[genes]
    for holder in _gene_holders(adata):
        for stale in (*remove, *results):
            discard(holder.varm, stale)
            discard(holder.var, stale)
        if holder is adata or expression.name == "raw":
            rows = first_rows(holder.var_names, names)
            for name, values in results.items():
                (holder.var if values.ndim == 1 else holder.varm)[name] = _placed(values, rows, len(holder.var_names))


def discard(slot: Any, name: str) -> None:
    """Remove an entry or a column if it is there, also from the lazy tables of `read_lazy`."""
    entries = slot.ds if isinstance(slot, Dataset2D) else slot
    if name in entries:
        del entries[name]


def gene_table(expression: Expression, results: Mapping[str, Array]) -> pd.DataFrame:
    """What `out=True` returns: the vectors that would be written, one row for each column of the matrix."""
    rows = first_rows(expression.var_names, expression.genes.names)
    columns = {name: _placed(values, rows, len(expression.var_names)) for name, values in results.items()}
    return pd.DataFrame(columns, index=expression.var_names)


def _gene_holders(adata: AnnData) -> list[Any]:
    return [adata] if adata.raw is None else [adata, adata.raw]


def _placed(values: Array, rows: Positions, n_rows: int) -> Array:
    dtype = values.dtype if values.dtype.kind in "bf" else np.float64
    placed = np.full((n_rows, *values.shape[1:]), False if values.dtype == bool else np.nan, dtype)
    placed[rows[rows >= 0]] = values[rows >= 0]
    return placed


def loaded(value: Any) -> Any:
    """The same value whether it was just written, or read from h5ad or zarr, eagerly or lazily."""
    if isinstance(value, Mapping):
        return {name: loaded(entry) for name, entry in value.items()}
    if not hasattr(value, "shape") or isinstance(value, pd.DataFrame):
        return value
    array = np.asarray(value)
    if array.ndim == 0:
        return array.item()
    return as_text(array) if array.dtype.kind in "UT" else array


def for_all_cells(values: Array, cells: Positions | None, n_obs: int) -> Array:
    """Values for the given cells, placed among all `n_obs`. The others get NaN, -1 or False."""
    if cells is None:
        return values
    everyone = np.full((n_obs, *values.shape[1:]), {"f": np.nan, "i": -1, "b": False}[values.dtype.kind], values.dtype)
    everyone[cells] = values
    return everyone


def storable_name(name: str) -> str:
    """What h5ad and zarr can call a column. They take a slash for a folder, and keep `_index` for the row names."""
    return "index" if name in ("", ".", "..", "_index") else name.replace("/", "_")
