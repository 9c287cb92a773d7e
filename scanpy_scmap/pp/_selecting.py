"""Steps that the selectors share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from scanpy_scmap._anndata.danb import danb_input
from scanpy_scmap._anndata.features import features_table, write_features
from scanpy_scmap._anndata.read import check_anndata, input_record, read_expression
from scanpy_scmap._anndata.slots import check_writable
from scanpy_scmap._messages import logger, warn

if TYPE_CHECKING:
    from collections.abc import Mapping

    import pandas as pd
    from anndata import AnnData

    from scanpy_scmap._anndata.read import InputOptions
    from scanpy_scmap._expression.expression import Expression
    from scanpy_scmap._features.cutoff import Cutoff
    from scanpy_scmap._features.ranking import Ranking

_NEED_COUNTS = ("danb", "danb_variance", "consensus")


def expression_for(method: str, adata: AnnData, options: InputOptions, *, key_added: str, out: bool) -> Expression:
    """The matrix that suits the method. Those built on DANB look for counts, and follow `tl.fit_danb`."""
    check_anndata(adata, "data")
    if not out:
        check_writable(adata, key_added)
    if method in _NEED_COUNTS:
        return read_expression(adata, options, earlier=danb_input(adata, key_added), prefer_counts=True)
    return read_expression(adata, options)


def deliver_selection(
    adata: AnnData,
    expression: Expression,
    ranking: Ranking,
    *,
    cutoff: Cutoff,
    options: InputOptions,
    settings: Mapping[str, Any],
    key_added: str,
    out: bool,
) -> pd.DataFrame | None:
    """Flag the genes, say how many, and return the table or write it."""
    columns = cutoff.columns(ranking)
    n_selected = int(columns["feature"].sum())
    logger.info("Selected %s of %s genes from %s.", f"{n_selected:,}", f"{expression.n_genes:,}", expression)
    if n_selected == 0:
        warn(f"No gene is significant at fdr={cutoff.level:g}. Raise fdr, or take the best genes with n_top_genes.")
    if out:
        return features_table(key_added, expression, columns)
    params = cutoff.params(n_selected) | dict(settings)
    record = {"params": params, "input": input_record(adata, expression, options), **ranking.fit}
    write_features(adata, key_added, expression, columns, record)
    return None
