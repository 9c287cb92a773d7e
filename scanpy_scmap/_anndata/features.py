"""The genes that an argument picks, and stored selections of genes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.genes import Genes, as_text, first_rows
from scanpy_scmap._messages import listing, warn
from scanpy_scmap._types import Array, Flags, Mask, Positions

from .columns import is_column_name, resolve_mask
from .matrices import var_of
from .read import check_anndata
from .slots import KEY, field_name, gene_table, read_record, write_per_gene, write_record

_RECORD = "features"
_COLUMNS = ("feature", "score", "rank", "mean", "dropout_rate", "pval", "qval", "cv2", "spike_in", "gini")


def gene_mask(adata: AnnData, expression: Expression, mask: Any, *, argument: str = "mask") -> Flags:
    """One boolean for each of the expression's genes; all True without a mask.

    When the matrix is `.raw`, a column or a list of booleans may still describe `.var`.
    """
    if mask is None:
        return np.ones(expression.n_genes, np.bool_)
    table = var_of(adata, expression.name)
    if is_column_name(mask):
        name = getattr(mask, "idx", mask).removeprefix("var.")
        table = adata.var if name in adata.var.columns and name not in table.columns else table
    else:
        mask = list(mask) if isinstance(mask, set | frozenset) else mask
        if pd.api.types.infer_dtype(mask) == "boolean" and len(mask) != len(table.index):
            table = adata.var
    chosen = table.index[resolve_mask(table, mask, axis="var", argument=argument)]
    if not len(chosen):
        raise ValueError(f"{argument} selects no gene.")
    return np.asarray(expression.genes.names.isin(chosen))


def find_genes(genes: Genes, wanted: str | Iterable[str], *, argument: str, among: str) -> Positions:
    """The positions of the genes with these names or symbols. Those that are not there get a warning."""
    names = np.array([wanted] if isinstance(wanted, str) else [str(name) for name in wanted], dtype=object)
    by_name = first_rows(genes.names, names)
    found = np.where(by_name >= 0, by_name, first_rows(pd.Index(genes.labels, dtype=object), names))
    if (found < 0).any():
        warn(f"{argument} names {listing(names[found < 0])}, not among {among}. Check the spelling and the selection.")
    return pd.unique(found[found >= 0])


def write_features(
    adata: AnnData, key: str, expression: Expression, columns: Mapping[str, Array], record: Mapping[str, Any]
) -> None:
    """Replace the selection under `key`."""
    stale = [field_name(key, name) for name in _written_columns(read_record(adata, key, _RECORD))]
    write_record(adata, key, {_RECORD: {**record, "columns": as_text(list(columns))}})
    write_per_gene(adata, expression, _named(key, columns), remove=stale)


def _written_columns(record: Mapping[str, Any]) -> Iterable[str]:
    """Release 0.1 did not list them, and removed any of these names before it wrote."""
    return record.get("columns", _COLUMNS) if record else ()


def features_table(key: str, expression: Expression, columns: Mapping[str, Array]) -> pd.DataFrame:
    """The selection as a table."""
    return gene_table(expression, _named(key, columns))


def features_input(adata: AnnData, key: str) -> dict[str, Any]:
    """The matrix and scale that the selection used; empty without one."""
    record: dict[str, Any] = read_record(adata, key, _RECORD).get("input", {})
    return record


def read_features(adata: AnnData, key: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The selection's columns, without their prefix, and its record."""
    record = read_record(adata, key, _RECORD)
    tables = [table for table in _gene_tables(adata) if field_name(key, "feature") in table.columns]
    if not record or not tables:
        raise KeyError(
            f"No gene selection is stored under {key!r}. Run pp.dropout_features or pp.variable_features first."
        )
    table = max(tables, key=len)
    present = [name for name in _written_columns(record) if field_name(key, name) in table.columns]
    return pd.DataFrame({name: np.asarray(table[field_name(key, name)]) for name in present}, index=table.index), record


def flagged_genes(adata: AnnData, key: str) -> pd.Index[str] | None:
    """The names of the flagged genes, or None without flags. Where `.var` and `.raw.var` differ, `.var` counts."""
    column, flagged = field_name(key, "feature"), None
    for table in reversed(_gene_tables(adata)):
        if column in table.columns:
            here = table.index[resolve_mask(table, column, axis="var", argument="The flag column")]
            flagged = here if flagged is None else flagged[~flagged.isin(table.index)].append(here)
    return flagged


def selection_key(adata: AnnData, key: str | None, key_added: str) -> str:
    """Where to look for flagged genes: under `key`, else beside the index, else in the default place."""
    check_anndata(adata, "reference")
    if key is not None:
        return key
    return KEY if key_added == KEY or flagged_genes(adata, key_added) is None else key_added


def chosen_features(adata: AnnData, expression: Expression, mask: Mask | None, key: str) -> Positions:
    """The genes of `mask`, or else those flagged under `key`."""
    if mask is not None:
        return np.flatnonzero(gene_mask(adata, expression, mask))
    flagged = flagged_genes(adata, key)
    if flagged is None or not len(flagged):
        raise ValueError(
            f"No genes are flagged under the key {key!r}. Run pp.dropout_features first, or pass genes as mask."
        )
    features = np.unique(expression.genes.names.get_indexer(flagged))
    if features[0] < 0:
        raise ValueError(f"Some flagged genes are not in {expression}. Select genes from the matrix that you index.")
    return features


def selection_alone(adata: AnnData, key: str, methods: Collection[str]) -> AnnData | None:
    """An object with the gene selection and no cells; None unless one of `methods` made it."""
    record = adata.uns.get(key, {}).get(_RECORD)
    if record is None or record["params"]["method"] not in methods:
        return None
    return AnnData(var=var_of(adata, record["input"]["matrix"]), uns={key: {_RECORD: record}})


def _gene_tables(adata: AnnData) -> list[Any]:
    return [adata.var] if adata.raw is None else [adata.var, adata.raw.var]


def _named(key: str, columns: Mapping[str, Array]) -> dict[str, Array]:
    return {field_name(key, name): values for name, values in columns.items()}
