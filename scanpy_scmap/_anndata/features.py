"""A selection of genes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .columns import resolve_mask
from .slots import field, gene_table, read_record, write_per_gene, write_record

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData
    from numpy.typing import NDArray

    from scanpy_scmap._expression.expression import Expression

_RECORD = "features"
_COLUMNS = ("feature", "score", "rank", "mean", "dropout_rate", "pval", "qval", "cv2", "spike_in", "gini")


def write_features(
    adata: AnnData, key: str, expression: Expression, columns: Mapping[str, NDArray[Any]], record: Mapping[str, Any]
) -> None:
    """Replace the selection under `key`."""
    write_record(adata, key, {_RECORD: dict(record)})
    write_per_gene(adata, expression, _named(key, columns), remove=[field(key, name) for name in _COLUMNS])


def features_table(key: str, expression: Expression, columns: Mapping[str, NDArray[Any]]) -> pd.DataFrame:
    """The selection as a table."""
    return gene_table(expression, _named(key, columns))


def features_input(adata: AnnData, key: str) -> dict[str, Any]:
    """The matrix and scale that the selection used; empty without one."""
    record: dict[str, Any] = read_record(adata, key, _RECORD).get("input", {})
    return record


def read_features(adata: AnnData, key: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The selection's columns, without their prefix, and its record."""
    record = read_record(adata, key, _RECORD)
    tables = [table for table in _gene_tables(adata) if field(key, "feature") in table.columns]
    if not record or not tables:
        raise KeyError(
            f"No gene selection is stored under {key!r}. Run pp.dropout_features or pp.variable_features first."
        )
    table = max(tables, key=len)
    present = [name for name in _COLUMNS if field(key, name) in table.columns]
    return pd.DataFrame({name: np.asarray(table[field(key, name)]) for name in present}, index=table.index), record


def flagged_genes(adata: AnnData, key: str) -> pd.Index[str] | None:
    """The names of the flagged genes, or None without flags. Where `.var` and `.raw.var` differ, `.var` counts."""
    column, flagged = field(key, "feature"), None
    for table in reversed(_gene_tables(adata)):
        if column in table.columns:
            here = table.index[resolve_mask(table, column, axis="var", argument="The flag column")]
            flagged = here if flagged is None else flagged[~flagged.isin(table.index)].append(here)
    return flagged


def _gene_tables(adata: AnnData) -> list[Any]:
    return [adata.var] if adata.raw is None else [adata.var, adata.raw.var]


def _named(key: str, columns: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {field(key, name): values for name, values in columns.items()}
