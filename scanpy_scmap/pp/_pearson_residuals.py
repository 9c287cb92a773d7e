from __future__ import annotations

import math
from typing import Literal, get_args

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.danb import RESIDUALS, read_counts, write_residuals
from scanpy_scmap._anndata.features import gene_mask
from scanpy_scmap._anndata.read import InputOptions
from scanpy_scmap._anndata.slots import KEY, check_name_and_view
from scanpy_scmap._arguments import ScaleName, check_between, check_choice
from scanpy_scmap._blocks.memory import require_memory
from scanpy_scmap._blocks.rows import positions_in
from scanpy_scmap._expression.genes import first_rows
from scanpy_scmap._features.residuals import fill_residuals
from scanpy_scmap._messages import logger
from scanpy_scmap._types import Column, Mask, MatrixName

Model = Literal["danb", "poisson"]


def pearson_residuals(
    adata: AnnData,
    *,
    model: Model = "danb",
    clip: bool | float | None = None,
    mask: Mask | None = None,
    mask_obs: Mask | None = None,
    use: MatrixName | None = None,
    scale: ScaleName | None = None,
    log_base: float | None = None,
    target_sum: float | None = None,
    gene_symbols: Column | None = None,
    n_jobs: int | None = None,
    key_added: str = RESIDUALS,
    out: bool = False,
) -> pd.DataFrame | None:
    """Compute how many standard deviations each count lies from its depth-adjusted mean.

    The model is that of :func:`~scanpy_scmap.tl.fit_danb`, fitted to all genes whatever the `mask`.
    Residuals are dense, and a result that would not fit in memory is refused.

    Parameters
    ----------
    adata
        Counts, or normalised values from which they can be recovered.
    model
        `"danb"` allows for each gene's own dispersion; `"poisson"` for none.
    clip
        `True` limits residuals to plus or minus the square root of the number of cells; a number, to that.
    mask
        The genes whose residuals are wanted.
    key_added
        The layer to write.
    mask_obs, use, scale, log_base, target_sum, gene_symbols, n_jobs, out
        See :doc:`/input`.

    Returns
    -------
    With `out=True`, a table of cells x chosen genes. Otherwise it writes:

    `.layers["pearson_residuals"]` (float32, or float64 from float64 input)
        Dense; or with `mask`, a sparse matrix that stores only the chosen genes. Undetected genes and empty cells
        get 0, and cells outside `mask_obs` NaN.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scm.pp.pearson_residuals(adata, clip=True)
    >>> adata.layers["pearson_residuals"].shape
    (700, 765)
    """
    check_choice("model", model, get_args(Model))
    check_between("clip", clip, 0, math.inf)
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    options.refuse_target_sum("a model of counts")
    expression = read_counts(adata, options, KEY)
    if not out:
        check_name_and_view(adata, key_added)
        if expression.name == f"layers.{key_added}":
            raise ValueError(f"key_added={key_added!r} is the layer that holds the input. Choose another name.")

    # A layer has the genes of .var, which may be fewer than those of .raw.
    var_names = expression.var_names if out else adata.var_names
    rows = np.where(gene_mask(adata, expression, mask), first_rows(var_names, expression.genes.names), -1)
    columns = np.arange(len(var_names)) if mask is None else np.sort(rows[rows >= 0])
    if not len(columns):
        raise ValueError("mask selects only genes of .raw, which a layer cannot hold. Pass out=True to get them.")
    dtype = np.dtype(np.float64 if expression.matrix.source.dtype == np.float64 else np.float32)
    require_memory(
        adata.n_obs * len(columns) * (dtype.itemsize + 4 * (mask is not None and not out)),
        f"The residuals of {adata.n_obs:,} cells x {len(columns):,} genes",
        "Choose genes with mask, such as mask='scmap_feature'.",
    )

    column_of_gene = positions_in(columns, len(var_names) + 1)[rows]
    residuals = np.empty((adata.n_obs, len(columns)), dtype)
    fill_residuals(expression, column_of_gene, residuals, poisson=model == "poisson", clip=clip)
    logger.info("Computed the residuals of %s genes from %s.", f"{len(columns):,}", expression)
    if out:
        return pd.DataFrame(residuals, index=adata.obs_names, columns=var_names[columns], copy=False)
    write_residuals(adata, key_added, residuals, columns)
    return None
