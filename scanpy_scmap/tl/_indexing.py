"""Steps that the `index_*` functions share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from scanpy_scmap._anndata.features import flagged_genes
from scanpy_scmap._anndata.indexes import index_as_anndata, write_index
from scanpy_scmap._anndata.masks import gene_mask
from scanpy_scmap._anndata.read import check_anndata, input_record
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._messages import logger

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import NDArray

    from scanpy_scmap._anndata.read import InputOptions
    from scanpy_scmap._expression.expression import Expression
    from scanpy_scmap._projection.index import Index
    from scanpy_scmap._types import Mask


def selection_key(adata: AnnData, key: str | None, key_added: str) -> str:
    """Where to look for flagged genes: under `key`, else beside the index, else in the default place."""
    check_anndata(adata, "reference")
    if key is not None:
        return key
    return KEY if key_added == KEY or flagged_genes(adata, key_added) is None else key_added


def chosen_features(adata: AnnData, expression: Expression, mask: Mask | None, key: str) -> NDArray[np.intp]:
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


def deliver_index(
    adata: AnnData,
    index: Index,
    expression: Expression,
    *,
    options: InputOptions,
    params: dict[str, Any],
    key_added: str,
    out: bool,
) -> AnnData | None:
    """Say what was indexed, and return the index or write it into the reference."""
    sizes = f"{len(index.types):,} types on {len(index.genes):,} genes from {expression.n_obs:,} cells"
    logger.info("Indexed %s of %s.", sizes, expression)
    if out:
        return index_as_anndata(key_added, index)
    given = {name: value for name, value in params.items() if value is not None}
    write_index(
        adata, key_added, index, expression, {"params": given, "input": input_record(adata, expression, options)}
    )
    return None
