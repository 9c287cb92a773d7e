from __future__ import annotations

import numpy as np
from anndata import AnnData

from scanpy_scmap._anndata.danb import DanbFit, danb_tables, write_danb
from scanpy_scmap._anndata.read import InputOptions, input_record, read_expression
from scanpy_scmap._anndata.slots import KEY, check_writable
from scanpy_scmap._arguments import ScaleName
from scanpy_scmap._features.danb import compare_zeros, fit_danb_model
from scanpy_scmap._messages import logger
from scanpy_scmap._types import Column, Mask, MatrixName


def fit_danb(
    adata: AnnData,
    *,
    mask_obs: Mask | None = None,
    use: MatrixName | None = None,
    scale: ScaleName | None = None,
    log_base: float | None = None,
    target_sum: float | None = None,
    gene_symbols: Column | None = None,
    n_jobs: int | None = None,
    key_added: str = KEY,
    out: bool = False,
) -> DanbFit | None:
    """Fit NBumi's depth-adjusted negative binomial, and check it against the observed zeros.

    A count's mean is its gene's share of all counts times its cell's total. Each gene has a size, and the trend
    of the sizes predicts the zeros (:doc:`/features`). :func:`~scanpy_scmap.pl.danb_fit` shows the check.

    Parameters
    ----------
    adata
        Counts, or normalised values from which they can be recovered.
    mask_obs, use, scale, log_base, target_sum, gene_symbols, n_jobs, key_added, out
        See :doc:`/input`.

    Returns
    -------
    With `out=True`, a named tuple of `genes`, `cells` and `summary`. Otherwise it writes the following, with NaN
    for undetected genes and empty cells:

    `.var["scmap_danb_size"]`, `.var["scmap_danb_size_trend"]` (float)
        The gene's size, and the size that is typical of its mean. Smaller is more variable.
    `scmap_danb_observed_zeros`, `scmap_danb_expected_zeros` (float), in `.var` and `.obs`
        The numbers of zeros.
    `.uns["scmap"]["danb"]`
        `gene_error` and `cell_error`, the summed squared differences of those numbers; the trend; the input used.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scm.tl.fit_danb(adata)
    >>> bool(adata.var["scmap_danb_size"].min() > 0)
    True
    """
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    options.refuse_target_sum("a model of counts")
    expression = read_expression(adata, options, prefer_counts=True)
    if not out:
        check_writable(adata, key_added)
    model = fit_danb_model(expression, np.ones(expression.n_genes, np.bool_))
    sizes = f"{model.genes.sum():,} genes and {model.moments.n_cells:,} cells"
    logger.info("Fitted DANB to %s of %s.", sizes, expression)

    per_gene, per_cell, errors = compare_zeros(model)
    summary = {**errors, **model.fit, "input": input_record(adata, expression, options)}
    fit = danb_tables(adata, key_added, expression, per_gene, per_cell, summary)
    if out:
        return fit
    write_danb(adata, key_added, expression, per_gene, fit)
    return None
