"""The paper's checks of a reference."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.read import InputOptions
from scanpy_scmap._arguments import Flavor, ScaleName, check_between, check_count
from scanpy_scmap._experiments.designs import Pair, trials_between, trials_within
from scanpy_scmap._experiments.settings import PAPER_FEATURES, PAPER_SELECTORS, Sweep
from scanpy_scmap._experiments.sweep import run
from scanpy_scmap._types import Column, Mask, MatrixName, Seed

type PerDataset[T] = T | Mapping[str, T]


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
    return run(sweep, trials_within(adata, groupby, options, n_repeats, reference_fraction, rng))


def cross_projection(
    datasets: Mapping[str, AnnData],
    groupby: PerDataset[Column],
    *,
    positive: Iterable[Pair] | None = None,
    negative: Iterable[Pair] | None = None,
    mapping: PerDataset[Mapping[Any, str | None]] | None = None,
    selectors: str | Iterable[str] = PAPER_SELECTORS,
    n_features: int | Literal["all"] | Iterable[int | str] = PAPER_FEATURES,
    thresholds: float | Iterable[float | None] | None = None,
    classifiers: str | Iterable[str] = "centroids",
    flavor: Flavor = "paper",
    min_genes: int = 2,
    rng: Seed = 0,
    mask_obs: PerDataset[Mask] | None = None,
    use: PerDataset[MatrixName] | None = None,
    scale: PerDataset[ScaleName] | None = None,
    log_base: PerDataset[float] | None = None,
    target_sum: PerDataset[float] | None = None,
    gene_symbols: PerDataset[Column] | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Project studies on each other, as positive and negative controls.

    A positive pair is of one tissue, and its labels should agree. A negative pair is of different tissues, and
    its query should stay unassigned (Kiselev et al. 2018). Nothing is written. See :doc:`/experiments`.

    Parameters
    ----------
    datasets
        The studies, by name.
    groupby
        The `.obs` column with the cell types, or a dictionary with each study's own.
        A study that is only the query of negative pairs needs none.
    positive, negative
        Pairs of names, each `(reference, query)`. With neither, every study is projected on every other,
        and a pair is positive if it has a type in common.
    mapping
        New names for types that studies name differently: `{"PP": "gamma"}`, or `{"xin": {"PP": "gamma"}}` for
        one study. Types may share a name; they are still indexed apart. Cells of a type mapped to None count
        as unlabelled: they are neither indexed nor scored.
    selectors, n_features, thresholds, classifiers, flavor, min_genes
        As in :func:`~scanpy_scmap.metrics.self_projection`.
    rng, mask_obs, use, scale, log_base, target_sum, gene_symbols, n_jobs
        See :doc:`/input`. Those that describe a study also take a dictionary by name.

    Returns
    -------
    The table of :func:`~scanpy_scmap.metrics.self_projection`, with `control` (`"positive"` or `"negative"`),
    `reference` and `query` in place of `repeat`. A cell whose type the reference lacks is `correct` when it is
    unassigned. So for negative pairs `correct` equals `unassigned`, and `kappa` is missing.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> studies = {"first": cells[:350], "second": cells[350:]}
    >>> results = scm.metrics.cross_projection(studies, "bulk_labels", selectors="dropout", n_features=200)
    >>> results[["control", "reference", "query"]].to_numpy().tolist()
    [['positive', 'first', 'second'], ['positive', 'second', 'first']]
    """
    sweep = Sweep.of(
        selectors=selectors, n_features=n_features, thresholds=thresholds, classifiers=classifiers,
        flavor=flavor, min_genes=min_genes,
    )  # fmt: skip
    described = {"use": use, "mask_obs": mask_obs, "scale": scale, "log_base": log_base}
    described |= {"target_sum": target_sum, "gene_symbols": gene_symbols, "n_jobs": n_jobs}
    return run(sweep, trials_between(datasets, groupby, positive, negative, mapping, described, rng))
