from __future__ import annotations

from numbers import Integral

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.evidence import best_witness, read_query, read_witnesses
from scanpy_scmap._anndata.labels import read_labels
from scanpy_scmap._anndata.read import InputOptions
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._anndata.stored_projection import StoredProjection, read_projection
from scanpy_scmap._arguments import check_count
from scanpy_scmap._expression.labels import UNASSIGNED, as_name
from scanpy_scmap._messages import listing
from scanpy_scmap._projection.markers.evidence import Explanation
from scanpy_scmap._types import Column, Flags, Positions

_LEAST_SHARE = 0.1


def evidence(
    adata: AnnData,
    group: str | int | None = None,
    *,
    groupby: Column | None = None,
    cell: str | int | None = None,
    n_genes: int = 10,
    key: str = KEY,
) -> pd.DataFrame:
    """Tell why a cell, a type or a cluster got its label from :func:`~scanpy_scmap.tl.annotate`.

    The cells are compared with their nearest type, with the runner-up and with all other types. Where their nearest
    types differ, as among unassigned cells or those that stopped at a group, the table has a part for each type that
    a tenth of them share, the largest first. The reference is not needed. Of several, it is that of most of the cells.

    Parameters
    ----------
    adata
        A query that was labelled with a marker index.
    group
        A label, such as `"B"` or `"unassigned"`; with `groupby`, a value of that column.
    groupby
        An `.obs` column of clusters.
    cell
        In place of `group`: one cell's name or position.
    n_genes
        The most genes to list for each finding.
    key
        The `key_added` of the projection.

    Returns
    -------
    One row for each gene, the strongest of each finding first:

    `type`, `runner_up`, `n_cells`
        The nearest type, the commonest second choice, and how many of the cells have that nearest type.
    `finding`
        `"supports"`: the cells and the type have the gene above the other types, or above the runner-up; the
        list takes from both in turn. `"absent"`: a marker of the type that the cells lack. `"unexplained"`: far
        higher in the cells than the type and the platform account for.
    `gene`, `fold`
        The gene, by its symbol where one is known, and how many times its level differs in that finding.
    `observed`, `in_type`, `in_runner_up`, `in_others`
        Its typical level in the cells and in the reference's types, in counts per 10,000.
    `fold_over_runner_up`, `fold_over_others`
        How many times higher it is in the cells than there.
    `reference`
        With several references, the one that the table is about.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> reference, query = cells[:500].copy(), cells[500:].copy()
    >>> scm.tl.annotate(query, reference, "bulk_labels")
    >>> table = scm.get.evidence(query, "CD19+ B")
    >>> "CD79A" in table.query("finding == 'supports'")["gene"].tolist()
    True
    """
    check_count("n_genes", n_genes)
    if (group is None) == (cell is None) or (cell is not None and groupby is not None):
        raise ValueError("Say what to explain: a label as group, a cluster as group with groupby, or one cell.")
    stored = read_projection(adata, key)
    witnesses = read_witnesses(adata, stored)
    chosen = _one_cell(adata, cell) if cell is not None else _in_group(adata, stored, group, groupby)
    witness = best_witness(witnesses, stored, chosen)
    nearest, types = witness.nearest, witness.types
    groups = _by_nearest_type(chosen, nearest)
    others = np.flatnonzero(~chosen & (nearest >= 0) & (witness.stored.table["label"] != UNASSIGNED).to_numpy())

    query = read_query(adata, stored, [witness], InputOptions())
    explanation = Explanation.of(query, witness.learned, groups, others, nearest)
    tables = []
    for number, cells in enumerate(groups):
        second = int(np.bincount(witness.runner_up[cells]).argmax())
        about: dict[str, object] = {"reference": witness.name} if stored.references else {}
        about |= {"type": types[nearest[cells[0]]], "runner_up": types[second], "n_cells": len(cells)}
        table = explanation.findings(number, second, n_genes)
        tables.append(table.assign(**about)[[*about, *table.columns]])
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def _one_cell(adata: AnnData, cell: str | int) -> Flags:
    if isinstance(cell, Integral):
        chosen = np.arange(adata.n_obs) == (cell if int(cell) >= 0 else adata.n_obs + int(cell))
    else:
        chosen = np.asarray(adata.obs_names == cell)
    if not chosen.any():
        raise KeyError(f"cell={cell!r} is none of the query's {adata.n_obs:,} cells: {listing(adata.obs_names, 3)}.")
    if chosen.sum() > 1:
        raise ValueError(f"{chosen.sum()} cells are named {cell!r}. Pass its position, or make .obs_names unique.")
    return chosen


def _in_group(adata: AnnData, stored: StoredProjection, group: object, groupby: Column | None) -> Flags:
    if groupby is None:
        if len(below := _below_group(stored, as_name(group))):
            return np.isin(stored.table["label"].array.codes, below)
        labels = stored.table["label"].array.remove_unused_categories()
        codes, names = labels.codes, list(labels.categories)
        group = UNASSIGNED if group == stored.names.get(UNASSIGNED) else group
    else:
        clusters = read_labels(adata, groupby, keep_unassigned=True)
        codes, names = clusters.codes, list(clusters.types)
    if as_name(group) not in names:
        hint = " For a cluster, pass its column as groupby; for one cell, pass cell." if groupby is None else ""
        raise KeyError(f"No cell is in the group {group!r}. Choose from: {listing(names, 20)}.{hint}")
    return np.asarray(codes == names.index(as_name(group)))


def _below_group(stored: StoredProjection, name: str) -> Positions:
    """For a group at which no cell stopped, the labels below it that cells have."""
    used = np.unique(stored.table["label"].array.codes)
    if name not in stored.types or (label := list(stored.types).index(name)) in used:
        return used[:0]
    return np.intersect1d(np.flatnonzero(stored.tree.by_label().within[:, label]), used)


def _by_nearest_type(chosen: Flags, nearest: Positions) -> list[Positions]:
    sizes = np.bincount(nearest[chosen & (nearest >= 0)], minlength=1)
    if not sizes.any():
        raise ValueError("These cells have no nearest type: they express no marker, or were outside mask_obs.")
    common = np.flatnonzero(sizes >= min(_LEAST_SHARE * sizes.sum(), sizes.max()))
    return [np.flatnonzero(chosen & (nearest == own)) for own in common[np.argsort(-sizes[common], kind="stable")]]
