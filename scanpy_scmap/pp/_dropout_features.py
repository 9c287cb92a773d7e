from __future__ import annotations

from typing import TYPE_CHECKING, Literal, get_args

from scanpy_scmap._anndata.masks import gene_mask
from scanpy_scmap._anndata.read import InputOptions
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._arguments import check_choice
from scanpy_scmap._features.cutoff import Cutoff
from scanpy_scmap._features.linear import rank_by_linear_dropout

from ._selecting import deliver_selection, expression_for

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from anndata import AnnData
    from numpy.typing import NDArray

    from scanpy_scmap._expression.expression import Expression
    from scanpy_scmap._features.cutoff import Correction
    from scanpy_scmap._features.ranking import Ranking
    from scanpy_scmap._types import Column, Mask, MatrixName, ScaleName

Method = Literal["linear", "m3drop", "danb"]


def dropout_features(
    adata: AnnData,
    *,
    method: Method = "linear",
    n_top_genes: int | None = None,
    fdr: float | None = None,
    correction: Correction = "bh",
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

    Such genes are high in some cell types and off in others (Kiselev et al. 2018; Andrews and Hemberg 2016).
    :doc:`/features` has the formulas.

    Parameters
    ----------
    adata
        The cells, usually a reference.
    method
        `"linear"` regresses log2 of the percentage of zeros on the mean log value, as scmap does.
        `"m3drop"` tests each gene against a Michaelis-Menten curve, and suits full-length data.
        `"danb"` tests it against a depth-adjusted negative binomial, and suits UMI counts.
    n_top_genes
        How many genes to flag. By default 500 for `"linear"`, and the significant ones for the two tests.
    fdr
        For the tests, in place of `n_top_genes`: flag genes with an adjusted p-value below this; 0.01 by default.
    correction
        How p-values are adjusted: `"bh"` (Benjamini-Hochberg) or `"bonferroni"`.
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
        The residual, the ratio of Michaelis constants or the excess share of zeros; and 1 for the best gene.
        NaN for genes that take no part.
    `.var["scmap_mean"]`, `.var["scmap_dropout_rate"]` (float)
        The mean of the method's input, and the share of cells at zero.
    `.var["scmap_pval"]`, `.var["scmap_qval"]` (float)
        For the tests, the p-value before and after adjustment.
    `.uns["scmap"]["features"]`
        The parameters, the input used and the fit.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scm.pp.dropout_features(adata, n_top_genes=200)
    >>> int(adata.var["scmap_feature"].sum())
    200
    >>> scm.pp.dropout_features(adata, method="m3drop", n_top_genes=50, key_added="m3drop")
    >>> int(adata.var["m3drop_feature"].sum())
    50
    """
    check_choice("method", method, get_args(Method))
    cutoff = Cutoff(method, n_top_genes, fdr, correction)
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    expression = expression_for(method, adata, options, key_added=key_added, out=out)
    ranking = _rank(method, expression, gene_mask(adata, expression, mask))
    return deliver_selection(
        adata, expression, ranking, cutoff=cutoff, options=options, settings={}, key_added=key_added, out=out
    )


def _rank(method: Method, expression: Expression, allowed: NDArray[np.bool_]) -> Ranking:
    if method == "linear":
        return rank_by_linear_dropout(expression, allowed)
    # Imported here, since they need parts of SciPy that would slow the first call of the default method.
    from scanpy_scmap._expression import counts, normalised
    from scanpy_scmap._features import danb, m3drop

    if method == "m3drop":
        return m3drop.rank_by_michaelis_menten(normalised.summarise_normalised(expression, allowed))
    return danb.rank_by_excess_zeros(danb.fit_danb(counts.summarise_counts(expression).moments, allowed))
