from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from scanpy_scmap._anndata.masks import gene_mask
from scanpy_scmap._anndata.read import InputOptions
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._arguments import check_choice
from scanpy_scmap._expression.counts import summarise_counts
from scanpy_scmap._expression.normalised import summarise_normalised
from scanpy_scmap._features.brennecke import rank_by_excess_variance
from scanpy_scmap._features.consensus import rank_by_consensus
from scanpy_scmap._features.correlation import Direction, rank_by_correlation
from scanpy_scmap._features.cutoff import Cutoff
from scanpy_scmap._features.danb import fit_danb, rank_by_size
from scanpy_scmap._features.eigenvectors import WIDTH
from scanpy_scmap._features.gini import rank_by_gini
from scanpy_scmap._features.pca import COMPONENTS, rank_by_loadings
from scanpy_scmap._features.random import rank_at_random

from ._selecting import deliver_selection, expression_for

if TYPE_CHECKING:
    from collections.abc import Sequence

    import pandas as pd
    from anndata import AnnData

    from scanpy_scmap._features.cutoff import Correction
    from scanpy_scmap._types import Column, Mask, MatrixName, ScaleName, Seed

Method = Literal["brennecke", "danb_variance", "gini", "pca", "correlation", "consensus", "random"]


def variable_features(
    adata: AnnData,
    *,
    method: Method = "brennecke",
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
    check_choice("method", method, get_args(Method))
    cutoff = Cutoff(method, n_top_genes, fdr, correction)
    settings = _settings(method, spike_ins, components, direction)
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    expression = expression_for(method, adata, options, key_added=key_added, out=out)
    allowed = gene_mask(adata, expression, mask)

    match method:
        case "brennecke":
            controls = None if spike_ins is None else gene_mask(adata, expression, spike_ins, argument="spike_ins")
            ranking = rank_by_excess_variance(summarise_normalised(expression, allowed), controls)
        case "danb_variance":
            ranking = rank_by_size(fit_danb(summarise_counts(expression).moments, allowed))
        case "gini":
            ranking = rank_by_gini(summarise_normalised(expression, allowed))
        case "pca":
            ranking = rank_by_loadings(summarise_normalised(expression, allowed), **settings)
        case "correlation":
            ranking = rank_by_correlation(summarise_normalised(expression, allowed), **settings)
        case "consensus":
            ranking = rank_by_consensus(expression, allowed)
        case "random":
            ranking = rank_at_random(expression, allowed, np.random.default_rng(rng))
    return deliver_selection(
        adata, expression, ranking, cutoff=cutoff, options=options, settings=settings, key_added=key_added, out=out
    )


def _settings(method: Method, spike_ins: object, components: Any, direction: object) -> dict[str, Any]:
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
