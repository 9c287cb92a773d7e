from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.columns import resolve_mask
from scanpy_scmap._anndata.evidence import read_query, read_witnesses
from scanpy_scmap._anndata.read import InputOptions
from scanpy_scmap._anndata.slots import KEY, check_writable
from scanpy_scmap._anndata.stored_projection import read_projection
from scanpy_scmap._anndata.unknown import unknown_column, write_unknown
from scanpy_scmap._arguments import ScaleName, check_count
from scanpy_scmap._messages import logger
from scanpy_scmap._projection.markers import THRESHOLD
from scanpy_scmap._projection.populations.unknown import Population, find_populations
from scanpy_scmap._types import Column, Mask, MatrixName, Seed


def find_unknown(
    adata: AnnData,
    *,
    min_cells: int = 10,
    subtypes: bool = False,
    key: str = KEY,
    rng: Seed = 0,
    mask_obs: Mask | None = None,
    use: MatrixName | None = None,
    scale: ScaleName | None = None,
    log_base: float | None = None,
    gene_symbols: Column | None = None,
    n_jobs: int | None = None,
    out: bool = False,
) -> pd.DataFrame | None:
    """Group the unassigned cells into populations.

    Populations differ by genes that are on in one and off in the other. Unassigned cells that are only the fringe
    of a labelled type join none. :func:`~scanpy_scmap.get.unknown` describes each, and :doc:`/evidence` the method.

    Parameters
    ----------
    adata
        A labelled query.
    min_cells
        The size of the smallest population.
    subtypes
        With levels: also take the cells that got a group because they fit none of its types.
    key
        The `key_added` of the projection.
    rng, mask_obs, use, scale, log_base, gene_symbols, n_jobs, out
        See :doc:`/input`. The matrix and scale default to those of the projection.

    Returns
    -------
    With `out=True`, the `.obs` column as a table. Otherwise it writes these, which new labels remove:

    `.obs["scmap_unknown"]` (category)
        `"unknown 1"`, `"unknown 2"` and so on, the largest first. Missing for other cells.
    `.obsm["scmap_unknown_number"]` (int), `.uns["scmap"]["unknown"]`
        What :func:`~scanpy_scmap.get.unknown` needs.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> reference, query = cells[:350], cells[350:].copy()
    >>> scm.tl.annotate(query, reference[reference.obs["bulk_labels"] != "CD19+ B"], "bulk_labels")
    >>> scm.tl.find_unknown(query)
    >>> query.obs["scmap_unknown"][query.obs["bulk_labels"] == "CD19+ B"].mode()[0]
    'unknown 1'
    """
    check_count("min_cells", 0 if min_cells is None else min_cells)
    stored = read_projection(adata, key)
    if not out:
        check_writable(adata, key)
    if subtypes and not stored.tree.has_levels:
        raise ValueError("subtypes=True needs labels with levels. Leave it out.")
    options = InputOptions(use, None, scale, log_base, None, gene_symbols, n_jobs)
    query = read_query(adata, stored, read_witnesses(adata, stored, required=False), options)

    labels = stored.table["label"].array.codes.astype(np.intp)
    wanted = labels == len(stored.types)
    if subtypes:
        wanted |= stored.is_broad() & (stored.table["similarity"].to_numpy() < (stored.threshold or THRESHOLD))
    labels[wanted] = -1
    if mask_obs is not None:
        wanted &= resolve_mask(adata.obs, mask_obs, axis="obs", argument="mask_obs")
    codes, populations = np.full(adata.n_obs, -1), list[Population]()
    if wanted.sum() >= min_cells:
        is_blank = (stored.table["reason"] == "no_signal").to_numpy() if "reason" in stored.table else wanted & False
        codes, populations = find_populations(query, wanted, is_blank, labels, min_cells, np.random.default_rng(rng))
    logger.info(
        "%s of %s cells without a type lie in populations, whose sizes are: %s.",
        f"{np.count_nonzero(codes >= 0):,}", f"{wanted.sum():,}", np.bincount(codes + 1)[1:].tolist() or "none",
    )  # fmt: skip
    if out:
        return unknown_column(adata, key, codes)
    params = {"min_cells": min_cells, "subtypes": subtypes}
    write_unknown(adata, key, codes, populations, (stored.types, query.genes.labels), params)
    return None
