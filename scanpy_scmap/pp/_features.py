"""Selecting genes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, get_args

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.danb import read_counts
from scanpy_scmap._anndata.features import features_table, gene_mask, write_features
from scanpy_scmap._anndata.read import InputOptions, check_anndata, input_record, read_expression
from scanpy_scmap._anndata.slots import KEY, check_writable
from scanpy_scmap._arguments import (
    DROPOUT_SELECTORS,
    VARIATION_SELECTORS,
    DropoutSelector,
    ScaleName,
    VariationSelector,
    check_choice,
)
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._features.correlation import Direction
from scanpy_scmap._features.danb import fit_danb_model
from scanpy_scmap._features.eigenvectors import WIDTH
from scanpy_scmap._features.pca import COMPONENTS
from scanpy_scmap._features.ranking import Ranking
from scanpy_scmap._features.selectors import SELECTORS, Correction, Cutoff
from scanpy_scmap._messages import logger, warn
from scanpy_scmap._types import Column, Mask, MatrixName, Seed


def dropout_features(
    adata: AnnData,
    *,
    method: DropoutSelector = "linear",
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
    check_choice("method", method, DROPOUT_SELECTORS)
    cutoff = Cutoff(method, n_top_genes, fdr, correction)
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    expression = _read_for(method, adata, options, key_added, out)
    ranking = SELECTORS[method](expression, gene_mask(adata, expression, mask))
    return _return_or_write(adata, expression, ranking, cutoff, options, {}, key_added, out)


def variable_features(
    adata: AnnData,
    *,
    method: VariationSelector = "brennecke",
    n_top_genes: int | None = None,
    fdr: float | None = None,
    correction: Correction = "bh",
    spike_ins: Mask | None = None,
    components: Sequence[int] | None = None,
    direction: Direction | None = None,
    mask: Mask | None = None,
    rng: Seed = 0,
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
    """Select genes by their variation between cells.

    These are the selectors that M3Drop offers beside its own (Andrews and Hemberg 2016).
    :doc:`/features` has the formulas.

    Parameters
    ----------
    adata
        The cells, usually a reference.
    method
        `"brennecke"` tests for more variance than technical noise explains (Brennecke et al. 2013).
        `"danb_variance"` takes the most dispersed genes under :func:`~scanpy_scmap.tl.fit_danb`'s model,
        `"gini"` the most unequal ones, `"pca"` those with the largest loadings, and `"correlation"` those
        that correlate most with another gene. `"consensus"` averages their ranks and those of `"m3drop"`
        and `"danb"`. `"random"` is a baseline.
    n_top_genes
        How many genes to flag. By default the significant ones for `"brennecke"`, and 500 for the others.
    fdr
        For `"brennecke"`, in place of `n_top_genes`: flag genes with an adjusted p-value below this; 0.1 by default.
    correction
        How p-values are adjusted: `"bh"` (Benjamini-Hochberg) or `"bonferroni"`.
    spike_ins
        For `"brennecke"`: the genes that show technical noise alone, as names, booleans or a `.var` column.
        They are not tested. By default, noise is fitted to all genes.
    components
        For `"pca"`: the components whose loadings count, from 1 to 16; the second and third by default.
    direction
        For `"correlation"`: whether `"positive"` or `"negative"` correlations count, or by default `"both"`.
    mask
        The genes that may take part.
    rng, mask_obs, use, scale, log_base, target_sum, gene_symbols, n_jobs, key_added, out
        See :doc:`/input`.

    Returns
    -------
    With `out=True`, the columns as a table. Otherwise it writes the fields of
    :func:`~scanpy_scmap.pp.dropout_features`, with p-values for `"brennecke"` and `"gini"`, and:

    `.var["scmap_cv2"]` (float), `.var["scmap_spike_in"]` (bool)
        For `"brennecke"`, the variance over the squared mean, and the spike-ins if there are any.
    `.var["scmap_gini"]` (float)
        For `"gini"`, the Gini index.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scm.pp.variable_features(adata, n_top_genes=100)
    >>> scm.pp.variable_features(adata, method="gini", n_top_genes=50, key_added="gini")
    >>> int(adata.var["scmap_feature"].sum()), int(adata.var["gini_feature"].sum())
    (100, 50)
    """
    check_choice("method", method, VARIATION_SELECTORS)
    cutoff = Cutoff(method, n_top_genes, fdr, correction)
    settings = _settings(method, spike_ins, components, direction)
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    expression = _read_for(method, adata, options, key_added, out)
    unrecorded: dict[str, Any] = {"rng": np.random.default_rng(rng)} if method == "random" else {}
    if spike_ins is not None:
        unrecorded["spike_ins"] = gene_mask(adata, expression, spike_ins, argument="spike_ins")
    ranking = SELECTORS[method](expression, gene_mask(adata, expression, mask), **settings, **unrecorded)
    return _return_or_write(adata, expression, ranking, cutoff, options, settings, key_added, out)


def _settings(method: str, spike_ins: object, components: Any, direction: object) -> dict[str, Any]:
    """The method's own settings. One that belongs to another method is refused, since it would do nothing."""
    for name, value, owner in (
        ("spike_ins", spike_ins, "brennecke"),
        ("components", components, "pca"),
        ("direction", direction, "correlation"),
    ):
        if value is not None and method != owner:
            raise ValueError(f"{name} applies to method={owner!r}, not to {method!r}.")
    if method == "pca":
        chosen = np.unique(COMPONENTS if components is None else components).tolist()
        if not chosen or not all(isinstance(number, Integral) and 1 <= int(number) <= WIDTH for number in chosen):
            raise ValueError(f"components={components!r} must be whole numbers from 1 to {WIDTH}, such as (2, 3).")
        return {"components": chosen}
    if method == "correlation":
        check_choice("direction", direction or "both", get_args(Direction))
        return {"direction": direction or "both"}
    return {}


def _read_for(method: str, adata: AnnData, options: InputOptions, key_added: str, out: bool) -> Expression:
    check_anndata(adata, "data")
    if not out:
        check_writable(adata, key_added)
    if SELECTORS[method].summarise is fit_danb_model:
        options.refuse_target_sum("a model of counts")
    return read_counts(adata, options, key_added) if SELECTORS[method].needs_counts else read_expression(adata, options)


def _return_or_write(
    adata: AnnData,
    expression: Expression,
    ranking: Ranking,
    cutoff: Cutoff,
    options: InputOptions,
    settings: Mapping[str, Any],
    key_added: str,
    out: bool,
) -> pd.DataFrame | None:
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
