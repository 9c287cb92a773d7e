"""Tables of genes x types, from a file or a DataFrame."""

from __future__ import annotations

import os

import numpy as np
import pandas as pd

from scanpy_scmap._expression.labels import UNASSIGNED, as_name
from scanpy_scmap._messages import control, listing, logger, warn

from .tables import read_numbers


def read_centroid_table(source: object) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The expression levels, and the table's columns of text as a `.var`."""
    table, var = _numbers_and_genes(source)
    table = _with_types(table)
    _check_values(table)
    return table, var


def _numbers_and_genes(source: object) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table's numbers, and its text as a `.var`."""
    if isinstance(source, str | os.PathLike):
        read = read_numbers(source, dtype=np.float64)
        return pd.DataFrame(read.values.toarray(), read.rows.index, read.columns), read.rows
    if not isinstance(source, pd.DataFrame):
        raise TypeError(f"Centroids come as the path of a table or as a DataFrame, not as a {type(source).__name__}.")
    # An index's .varm has empty rows for the genes that it does not use.
    table = source.dropna(how="all").infer_objects()
    var = table.select_dtypes(exclude="number")
    for name, column in var.items():
        if pd.to_numeric(column.astype(object), errors="coerce").notna().mean() > 0.5 and table.index.dtype.kind == "O":
            raise TypeError(f"The column {name!r} holds numbers as text. Convert it with pd.to_numeric.")
    if table.index.dtype.kind in "iu" and len(var.columns):
        var = var.set_index(var.columns[0])
    var.index = pd.Index([as_name(gene) for gene in var.index], dtype=object)
    return table.select_dtypes("number").astype(np.float64).set_axis(var.index), var


def _with_types(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that are types, named by strings."""
    types = pd.Index([as_name(name) for name in table.columns], dtype=object)
    if types.has_duplicates:
        raise ValueError(f"The table has several columns called {listing(types[types.duplicated()])}. Keep one a type.")
    is_type = np.array([name.lower() != UNASSIGNED for name in types], dtype=bool)
    if not is_type.all():
        logger.info("Left out the column %r, which is no type.", UNASSIGNED)
    table = table.set_axis(types, axis=1).loc[:, is_type]
    if table.empty:
        raise ValueError("The table has no numbers for any type. It needs a row for each gene, and a column a type.")
    if table.shape[1] > table.shape[0]:
        warn(f"The table has more types ({listing(types, 3)}) than genes. If those are genes, transpose it.")
    return table


def _check_values(table: pd.DataFrame) -> None:
    values = table.to_numpy()
    faults = {
        "Every value must be a finite number: write 0 where nothing was detected.": ~np.isfinite(values),
        "Negative values come from scaling or fold changes: use expression levels.": values < 0,
    }
    for remedy, faulty in faults.items():
        for row, column in np.argwhere(faulty)[:1]:
            gene, name = table.index[row], table.columns[column]
            raise ValueError(f"The table holds {values[row, column]:g} for gene {gene!r}, type {name!r}. {remedy}")
    if not values.any():
        raise ValueError(
            f"Every value of the table is zero, as medians of shallow counts can be. Use {control('tl.annotate')}."
        )
