"""The DANB model's fit, and the residuals around it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .slots import field, gene_table, read_record, write_per_gene, write_record

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData
    from numpy.typing import NDArray

    from scanpy_scmap._expression.expression import Expression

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
    per_gene: Mapping[str, NDArray[Any]],
    per_cell: Mapping[str, NDArray[Any]],
    summary: dict[str, Any],
) -> DanbFit:
    """What would be written. `per_cell` covers every row of `.obs`."""
    cells = pd.DataFrame(_named(key, per_cell), index=adata.obs_names)
    return DanbFit(gene_table(expression, _named(key, per_gene)), cells, summary)


def write_danb(
    adata: AnnData,
    key: str,
    expression: Expression,
    per_gene: Mapping[str, NDArray[Any]],
    per_cell: Mapping[str, NDArray[Any]],
    summary: dict[str, Any],
) -> None:
    """Replace the fit under `key`."""
    write_record(adata, key, {_RECORD: summary})
    write_per_gene(adata, expression, _named(key, per_gene))
    for name, values in _named(key, per_cell).items():
        adata.obs[name] = values


def danb_input(adata: AnnData, key: str) -> dict[str, Any]:
    """The matrix and scale that the fit used; empty without one."""
    record: dict[str, Any] = read_record(adata, key, _RECORD).get("input", {})
    return record


def read_zeros(adata: AnnData, key: str) -> DanbFit:
    """The observed and the expected zeros, under those plain names."""
    summary, columns = read_record(adata, key, _RECORD), _named(key, {name: name for name in _ZEROS})
    from_raw = summary.get("input", {}).get("matrix") == "raw" and adata.raw is not None
    tables = adata.raw.var if from_raw else adata.var, adata.obs
    if not summary or not all(column in table.columns for table in tables for column in columns):
        raise KeyError(f"No DANB fit is stored under {key!r}. Run tl.fit_danb first.")
    genes, cells = (pd.DataFrame({name: np.asarray(t[column]) for column, name in columns.items()}) for t in tables)
    return DanbFit(genes.dropna(), cells.dropna(), summary)


def write_residuals(adata: AnnData, layer: str, residuals: NDArray[Any], columns: NDArray[np.intp]) -> None:
    """Store residuals for the given rows of `.var`. If those are not all, the layer is sparse and holds only them."""
    values: Any = residuals
    if len(columns) < adata.n_vars:
        indices, indptr = np.tile(columns.astype(np.int32), adata.n_obs), np.arange(adata.n_obs + 1) * len(columns)
        values = sparse.csr_matrix((residuals.ravel(), indices, indptr), shape=adata.shape)
    if adata.is_view:
        adata.uns = dict(adata.uns)
    adata.layers[layer] = values


def _named(key: str, columns: Mapping[str, Any]) -> dict[str, Any]:
    return {field(key, f"{_RECORD}_{name}"): values for name, values in columns.items()}
