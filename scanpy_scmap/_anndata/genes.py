"""The genes that an argument picks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.genes import Genes, first_rows
from scanpy_scmap._messages import listing, warn
from scanpy_scmap._types import Flags, Positions

from .columns import is_column_name, resolve_mask
from .matrices import var_of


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
