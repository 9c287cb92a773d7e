"""The genes that a `mask` argument picks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .columns import is_column_name, resolve_mask
from .matrices import var_of

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import NDArray

    from scanpy_scmap._expression.expression import Expression


def gene_mask(adata: AnnData, expression: Expression, mask: Any, *, argument: str = "mask") -> NDArray[np.bool_]:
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
