from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from scanpy_scmap._features.linear import rank_by_linear_dropout
from scanpy_scmap._features.ranking import DEFAULT_TOP_GENES
from scanpy_scmap._input.arguments import check_choice, check_count
from scanpy_scmap._input.masks import gene_mask
from scanpy_scmap._input.read import InputOptions, input_record, read_expression
from scanpy_scmap._messages import logger
from scanpy_scmap._store.features import features_table, write_features
from scanpy_scmap._store.slots import KEY, check_writable

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

    from scanpy_scmap._types import Column, Mask, MatrixName, ScaleName


def dropout_features(
    adata: AnnData,
    *,
    method: Literal["linear"] = "linear",
    n_top_genes: int | None = None,
    mask: Mask | None = None,
    mask_obs: Mask | None = None,
    use: MatrixName | None = None,
    scale: ScaleName | None = None,
    log_base: float | None = None,
    target_sum: float | None = None,
    gene_symbols: Column | None = None,
    n_jobs: int | None = None,
    key_added: str = KEY,
    out: bool = False,
) -> pd.DataFrame | None:
    """Select the genes that are zero in more cells than their mean predicts.

    Such genes are high in some cell types and off in others (Kiselev et al. 2018).

    Parameters
    ----------
    adata
        The cells, usually a reference.
    method
        `"linear"` regresses log2 of the percentage of zeros on the mean log value.
    n_top_genes
        How many genes to flag; 500 by default.
    mask
        The genes that may take part.
    mask_obs, use, scale, log_base, target_sum, gene_symbols, n_jobs, key_added, out
        See :doc:`/input`.

    Returns
    -------
    With `out=True`, the columns as a table. Otherwise it writes:

    `.var["scmap_feature"]` (bool)
        Whether the gene is selected.
    `.var["scmap_score"]`, `.var["scmap_rank"]` (float)
        The residual, and 1 for the best gene. NaN for genes that take no part.
    `.var["scmap_mean"]`, `.var["scmap_dropout_rate"]` (float)
        The mean, and the share of cells at zero.
    `.uns["scmap"]["features"]`
        The parameters, the input used and the fit.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scm.pp.dropout_features(adata, n_top_genes=200)
    >>> int(adata.var["scmap_feature"].sum())
    200
    """
    check_choice("method", method, ["linear"])
    check_count("n_top_genes", n_top_genes)
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    expression = read_expression(adata, options)
    if not out:
        check_writable(adata, key_added)

    ranking = rank_by_linear_dropout(expression, gene_mask(adata, expression, mask))
    n_selected = min(n_top_genes or DEFAULT_TOP_GENES, len(ranking.order))
    logger.info("Selected %s of %s genes from %s.", f"{n_selected:,}", f"{expression.n_genes:,}", expression)

    columns = ranking.columns(n_selected)
    if out:
        return features_table(key_added, expression, columns)
    params = {"method": method, "n_top_genes": int(n_selected)}
    record = {"params": params, "input": input_record(adata, expression, options), **ranking.fit}
    write_features(adata, key_added, expression, columns, record)
    return None
