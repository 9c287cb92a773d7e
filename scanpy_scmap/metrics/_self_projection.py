from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from scanpy_scmap._anndata.read import InputOptions, read_expression
from scanpy_scmap._anndata.reference import labelled_cells
from scanpy_scmap._arguments import check_between, check_count
from scanpy_scmap._experiments.sweep import PAPER_FEATURES, PAPER_SELECTORS, Sweep, run
from scanpy_scmap._experiments.trial import Query, Side, Trial
from scanpy_scmap._messages import listing, logger

if TYPE_CHECKING:
    from collections.abc import Iterable

    import pandas as pd
    from anndata import AnnData
    from numpy.typing import NDArray

    from scanpy_scmap._projection.labelling import Flavor
    from scanpy_scmap._types import Column, Mask, MatrixName, ScaleName, Seed


def self_projection(
    adata: AnnData,
    groupby: Column,
    *,
    selectors: str | Iterable[str] = PAPER_SELECTORS,
    n_features: int | Literal["all"] | Iterable[int | str] = PAPER_FEATURES,
    thresholds: float | Iterable[float | None] | None = None,
    classifiers: str | Iterable[str] = "centroids",
    n_repeats: int = 3,
    reference_fraction: float = 0.7,
    flavor: Flavor = "paper",
    min_genes: int = 2,
    rng: Seed = 0,
    mask_obs: Mask | None = None,
    use: MatrixName | None = None,
    scale: ScaleName | None = None,
    log_base: float | None = None,
    target_sum: float | None = None,
    gene_symbols: Column | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Measure how well a reference labels its own held-out cells.

    Each type is split at random into 70% reference and 30% query (Kiselev et al. 2018). Genes are chosen on the
    reference part alone, and every setting sees the same splits. Nothing is written. See :doc:`/experiments`.

    Parameters
    ----------
    adata
        The labelled cells.
    groupby
        The `.obs` column with the cell types. Cells without one are left out, and a type's only cell is never held out.
    selectors
        `"dropout"`, `"variable"` (Brennecke), `"random"`, or any `method` of
        :func:`~scanpy_scmap.pp.dropout_features` and :func:`~scanpy_scmap.pp.variable_features`.
    n_features
        How many of a selector's best genes to use, or `"all"`.
    thresholds
        The similarities or probabilities from which cells are assigned. None is each classifier's own.
    classifiers
        Our indexes `"centroids"`, `"cells"` and `"markers"`, and the paper's `"svm"` and `"random_forest"`.
        `"markers"` chooses its own genes, so it runs once, with the selector `"none"`.
    n_repeats
        How many splits to draw.
    reference_fraction
        The share of each type that serves as reference.
    flavor, min_genes
        As in :func:`~scanpy_scmap.tl.project`. `min_genes` is low here, to show what few genes do.
    rng, mask_obs, use, scale, log_base, target_sum, gene_symbols, n_jobs
        See :doc:`/input`.

    Returns
    -------
    One row for each `repeat`, `classifier`, `selector`, `n_features` (infinite for all) and `threshold`, with:

    `kappa`, `unassigned`
        As from :func:`~scanpy_scmap.metrics.kappa`.
    `correct`
        The share of the query that gets its own type.
    `seconds`
        What this setting takes on its own: the sum of `select_seconds`, `train_seconds` and `label_seconds`.
    `n_genes`, `n_cells`
        The genes indexed, and the cells scored.
    `error`
        Why a setting could not run, if so. Its results are then missing.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> results = scm.metrics.self_projection(cells, "bulk_labels", selectors="dropout", n_features=[100, 200, 500])
    >>> results.groupby("n_features")[["kappa", "unassigned"]].mean().shape
    (3, 2)
    """
    sweep = Sweep.of(
        selectors=selectors, n_features=n_features, thresholds=thresholds, classifiers=classifiers,
        flavor=flavor, min_genes=min_genes,
    )  # fmt: skip
    check_count("n_repeats", n_repeats)
    check_between("reference_fraction", reference_fraction, 0.01, 0.99)
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    expression, labels = labelled_cells(adata, read_expression(adata, options, role="reference"), groupby)
    if len(labels.types) < 2 or len(labels.types) == expression.n_obs:
        raise ValueError(
            f"Self-projection needs at least two types, and a type with at least two cells. .obs[{labels.column!r}] "
            f"has {listing(labels.types)} on {expression.n_obs:,} cells."
        )
    logger.info("Splitting %s cells of %s.", f"{expression.n_obs:,}", expression)

    cells, trials = Side(adata, options, expression, labels, {}), []
    for repeat, seed in enumerate(np.random.default_rng(rng).integers(2**31, size=n_repeats).tolist()):
        kept = _stratified(labels.codes, reference_fraction, np.random.default_rng(seed))
        trials.append(Trial(cells.take(kept), [Query(cells.take(~kept), {"repeat": repeat})], seed))
    return run(sweep, trials)


def _stratified(codes: NDArray[np.intp], fraction: float, rng: np.random.Generator) -> NDArray[np.bool_]:
    """That fraction of each type. Unlike scikit-learn's split, it leaves no type out of the reference, however rare."""
    sizes = np.bincount(codes)
    quotas = np.maximum(np.minimum(np.round(fraction * sizes), sizes - 1), 1)
    by_type = np.lexsort((rng.random(len(codes)), codes))
    place_in_type = np.argsort(by_type) - (np.cumsum(sizes) - sizes)[codes]
    return place_in_type < quotas[codes]
