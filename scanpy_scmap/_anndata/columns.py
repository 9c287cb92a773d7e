"""Columns and masks, however the user names them."""

from __future__ import annotations

import difflib
from typing import Any, Literal

import numpy as np
import pandas as pd

from scanpy_scmap._messages import listing
from scanpy_scmap._types import Flags

Axis = Literal["obs", "var"]


def is_column_name(value: object) -> bool:
    """Whether `value` is a string, or an accessor such as `A.obs["cell_type"]`."""
    return isinstance(value, str) or isinstance(getattr(value, "idx", None), str)


def column_name(table: Any, name: object, *, axis: Axis, argument: str) -> str:
    """The column that `name` means: a plain name, a path such as `"obs.cell_type"`, or an accessor."""
    if not is_column_name(name):
        raise TypeError(f"{argument} must name a column of .{axis}, but is a {type(name).__name__}.")
    wanted = name if isinstance(name, str) else str(getattr(name, "idx", ""))
    for candidate in (wanted, wanted.removeprefix(f"{axis}.")):
        if candidate in table.columns:
            return candidate
    columns = sorted(
        map(str, table.columns), key=lambda c: -difflib.SequenceMatcher(None, wanted.lower(), c.lower()).ratio()
    )
    raise KeyError(f"{argument}={wanted!r} is not a column of .{axis}. Its columns are: {listing(columns, 20)}.")


def column_of(table: Any, name: object, *, axis: Axis, argument: str) -> pd.Series[Any]:
    """That column, in memory."""
    return in_memory(table, column_name(table, name, axis=axis, argument=argument))


def in_memory(table: Any, name: str) -> pd.Series[Any]:
    """A column of a DataFrame, or of the lazy table that `read_lazy` gives."""
    column: pd.Series[Any] = table[name] if isinstance(table, pd.DataFrame) else table[[name]].to_memory()[name]
    return column


def resolve_mask(table: Any, mask: Any, *, axis: Axis, argument: str) -> Flags:
    """One boolean for each row of `table`, from booleans, row names or a boolean column."""
    if is_column_name(mask):
        mask = column_of(table, mask, axis=axis, argument=argument)
        if not _is_boolean(mask):
            raise TypeError(f"{argument} names the column {mask.name!r}, which holds {mask.dtype}, not booleans.")
    values = mask if isinstance(mask, pd.Series) else pd.Series(mask)  # type: ignore[call-overload]
    if not _is_boolean(values):
        unknown = values[~values.isin(table.index)]
        if len(unknown):
            raise KeyError(f"{argument} names {listing(unknown)}, not in .{axis}_names. Pass names or booleans.")
        return np.asarray(table.index.isin(values))
    if len(values) != len(table.index):
        raise ValueError(f"{argument} has {len(values):,} values for {len(table.index):,} rows of .{axis}.")
    if not values.index.equals(table.index) and values.index.is_unique and table.index.isin(values.index).all():
        values = values.reindex(table.index)
    return np.asarray(values.astype("boolean").fillna(False), dtype=bool)


def _is_boolean(values: pd.Series[Any]) -> bool:
    return pd.api.types.infer_dtype(values, skipna=True) == "boolean"


def symbols_column(var: pd.DataFrame, gene_symbols: object) -> str | None:
    """The column that a `gene_symbols` argument names, if it was given."""
    return None if gene_symbols is None else column_name(var, gene_symbols, axis="var", argument="gene_symbols")
