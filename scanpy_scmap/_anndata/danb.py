"""The DANB model's fit, and the residuals around it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._types import Array, Positions

from .read import InputOptions, check_anndata, read_expression
from .slots import field_name, for_all_cells, gene_table, read_record, write_per_gene, write_record

RESIDUALS = "pearson_residuals"
_RECORD = "danb"
_ZEROS = ("observed_zeros", "expected_zeros")


class DanbFit(NamedTuple):
    """The fit as tables."""

    genes: pd.DataFrame
    cells: pd.DataFrame
    summary: dict[str, Any]


def danb_tables(
    adata: AnnData,
    key: str,
    expression: Expression,
    per_gene: Mapping[str, Array],
    per_cell: Mapping[str, Array],
    summary: dict[str, Any],
) -> DanbFit:
    """The fit as `out=True` returns it."""
    per_cell = {name: for_all_cells(values, expression.cells, adata.n_obs) for name, values in per_cell.items()}
    cells = pd.DataFrame(_named(key, per_cell), index=adata.obs_names)
    return DanbFit(gene_table(expression, _named(key, per_gene)), cells, summary)


def write_danb(adata: AnnData, key: str, expression: Expression, per_gene: Mapping[str, Array], fit: DanbFit) -> None:
    """Replace the fit under `key`."""
    write_record(adata, key, {_RECORD: fit.summary})
    write_per_gene(adata, expression, _named(key, per_gene))
    for name, column in fit.cells.items():
        adata.obs[name] = column.to_numpy()


def read_counts(adata: AnnData, options: InputOptions, key: str) -> Expression:
    """The matrix that the fit under `key` used, or else one of counts if there is any."""
    check_anndata(adata, "data")
    return read_expression(adata, options, earlier=read_record(adata, key, _RECORD).get("input"), prefer_counts=True)


def read_zeros(adata: AnnData, key: str) -> DanbFit:
    """The observed and the expected zeros, under those plain names."""
    summary, columns = read_record(adata, key, _RECORD), _named(key, {name: name for name in _ZEROS})
    from_raw = summary.get("input", {}).get("matrix") == "raw" and adata.raw is not None
    tables = adata.raw.var if from_raw else adata.var, adata.obs
    if not summary or not all(column in table.columns for table in tables for column in columns):
        raise KeyError(f"No DANB fit is stored under {key!r}. Run tl.fit_danb first.")
    genes, cells = (pd.DataFrame({name: np.asarray(t[column]) for column, name in columns.items()}) for t in tables)
    return DanbFit(genes.dropna(), cells.dropna(), summary)


def write_residuals(adata: AnnData, layer: str, residuals: Array, columns: Positions) -> None:
    """Store residuals for the given rows of `.var`. If those are not all, the layer is sparse and holds only them."""
    values: Any = residuals
    if len(columns) < adata.n_vars:
        indices, indptr = np.tile(columns.astype(np.int32), adata.n_obs), np.arange(adata.n_obs + 1) * len(columns)
        values = sparse.csr_matrix((residuals.ravel(), indices, indptr), shape=adata.shape)
    if adata.is_view:
        adata.uns = dict(adata.uns)
    adata.layers[layer] = values


def _named(key: str, columns: Mapping[str, Any]) -> dict[str, Any]:
    return {field_name(key, f"{_RECORD}_{name}"): values for name, values in columns.items()}
