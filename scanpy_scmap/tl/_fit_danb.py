from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from scanpy_scmap._anndata.danb import danb_tables, write_danb
from scanpy_scmap._anndata.read import InputOptions, input_record, read_expression
from scanpy_scmap._anndata.slots import KEY, check_writable
from scanpy_scmap._expression.counts import summarise_counts
from scanpy_scmap._features import danb
from scanpy_scmap._features.ranking import spread
from scanpy_scmap._messages import logger

if TYPE_CHECKING:
    from anndata import AnnData

    from scanpy_scmap._anndata.danb import DanbFit
    from scanpy_scmap._types import Column, Mask, MatrixName, ScaleName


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
    expression = read_expression(adata, options, prefer_counts=True)
    if not out:
        check_writable(adata, key_added)
    moments = summarise_counts(expression).moments
    model = danb.fit_danb(moments, np.ones(expression.n_genes, np.bool_))
    zeros, genes = model.zeros(), model.genes
    logger.info("Fitted DANB to %s genes and %s cells of %s.", f"{genes.sum():,}", f"{moments.n_cells:,}", expression)

    in_genes = moments.n_cells - moments.n_detected[genes]
    in_cells = genes.sum() - moments.cell_n_detected[moments.cell_totals > 0]
    cells = np.zeros(adata.n_obs, np.bool_)
    cells[slice(None) if expression.cells is None else expression.cells] = moments.cell_totals > 0
    per_gene = {
        "size": spread(model.size, genes),
        "size_trend": spread(model.size_trend, genes),
        "observed_zeros": spread(in_genes, genes),
        "expected_zeros": spread(zeros.by_gene, genes),
    }
    per_cell = {"observed_zeros": spread(in_cells, cells), "expected_zeros": spread(zeros.by_cell, cells)}
    summary = {
        "gene_error": float(np.square(in_genes - zeros.by_gene).sum()),
        "cell_error": float(np.square(in_cells - zeros.by_cell).sum()),
        **model.fit,
        "input": input_record(adata, expression, options),
    }
    if out:
        return danb_tables(adata, key_added, expression, per_gene, per_cell, summary)
    write_danb(adata, key_added, expression, per_gene, per_cell, summary)
    return None
