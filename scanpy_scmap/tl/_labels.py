"""New labels from a projection's results, without reading the matrix again."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.labels import read_labels
from scanpy_scmap._anndata.projections import Fields, combined_fields, fields_of, fields_table
from scanpy_scmap._anndata.relabelling import with_users_labels, write_new_labels
from scanpy_scmap._anndata.slots import KEY, check_writable
from scanpy_scmap._anndata.stored_projection import StoredProjection, as_projection, read_projection
from scanpy_scmap._anndata.votes import read_vote, vote_table, write_vote
from scanpy_scmap._arguments import UNNAMED, check_between, thresholds_by_name
from scanpy_scmap._groups.counts import vote_by_level
from scanpy_scmap._messages import logger
from scanpy_scmap._projection.result import Projection
from scanpy_scmap._types import Column


def reassign(
    adata: AnnData, *, threshold: float | Mapping[str, float], key: str = KEY, out: bool = False
) -> pd.DataFrame | None:
    """Apply another threshold to a projection, without reading the matrix again.

    The labels are those that :func:`~scanpy_scmap.tl.project` gives with this threshold.
    Types that you have renamed or merged in `scmap_label` keep their new names, and cells that you have given another
    label keep it. A vote is held again.

    Parameters
    ----------
    adata
        A projected query.
    threshold
        The similarity from which a cell is assigned. With several references, one number if their indexes
        are of one kind, or a mapping from names to numbers; references that it leaves out keep theirs.
    key
        The `key_added` of the projection.
    out
        Return the columns instead of writing them.

    Returns
    -------
    With `out=True`, the `.obs` columns as a table. Otherwise it updates the fields of
    :func:`~scanpy_scmap.tl.project`.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> reference, query = cells[:500].copy(), cells[500:].copy()
    >>> scm.tl.annotate(query, reference, "bulk_labels")
    >>> scm.tl.reassign(query, threshold=1)
    >>> set(query.obs["scmap_label"])
    {'unassigned'}
    """
    if threshold is None:
        raise ValueError("threshold=None must be a number from -1 to 1.")
    stored = read_projection(adata, key)
    if not out:
        check_writable(adata, key)
    parts = _parts(adata, stored)
    thresholds = thresholds_by_name(threshold, {name: str(part.method) for name, part in parts.items()})
    projection, fields = _fields_at(adata, stored, parts, thresholds)
    # Only the columns of levels need the old labels, to show what the user has changed in them.
    has_columns = any(part.tree.columns for part in parts.values())
    written = _fields_at(adata, stored, parts, {})[1] if has_columns else fields
    before = [stored, *(parts.values() if stored.references else ())]
    fields = [with_users_labels(adata, *own) for own in zip(before, written, fields, strict=True)]
    logger.info("%s of %s cells are assigned.", f"{np.sum(projection.reasons < 0):,}", f"{len(projection.reasons):,}")
    if out:
        return fields_table(adata, fields)
    votes = {own.key: params for own in before if (params := read_vote(adata, own.key))}
    for params in votes.values():
        if params["groupby"] not in adata.obs.columns:
            raise ValueError(
                f"The vote on these labels cannot be repeated, since .obs[{params['groupby']!r}] is gone. "
                "Restore that column, or run tl.vote on another."
            )
    write_new_labels(adata, fields)
    for own_key, params in votes.items():
        vote(adata, key=own_key, **params)
    return None


def _parts(adata: AnnData, stored: StoredProjection) -> dict[str, StoredProjection]:
    """Each reference's own projection; a single reference has no name."""
    if whole := stored.record.get("part_of"):
        name = stored.key.removeprefix(f"{whole}_")
        raise ValueError(
            f"The labels under {stored.key!r} are part of those under {whole!r}, which must change with them. "
            f"Pass key={whole!r} and threshold={{{name!r}: ...}}."
        )
    parts = {name: read_projection(adata, key) for name, key in stored.references.items()}
    for part in parts.values():
        if part.record.get("part_of") != stored.key:
            raise ValueError(f"The labels under {part.key!r} were replaced after they were combined. Project again.")
    return parts or {UNNAMED: stored}


def _fields_at(
    adata: AnnData, stored: StoredProjection, parts: Mapping[str, StoredProjection], thresholds: Mapping[str, float]
) -> tuple[Projection, list[Fields]]:
    """The labels at these thresholds. References that have none keep their own."""
    changed = {}
    for name, part in parts.items():
        projection = as_projection(adata, part, thresholds.get(name))
        changed[name] = (
            projection,
            part.record | {"params": part.record["params"] | {"threshold": projection.threshold}},
        )
    if stored.references:
        return combined_fields(stored.key, changed, adata.n_obs)
    return projection, [fields_of(stored.key, *changed[UNNAMED], adata.n_obs)]


def vote(
    adata: AnnData, groupby: Column, *, min_fraction: float = 0.5, key: str = KEY, out: bool = False
) -> pd.DataFrame | None:
    """Give each cluster the label that most of its cells have.

    Unassigned cells vote too, so a cluster of a type that the reference lacks stays unassigned.
    So does a cluster in which two labels tie for the lead. With levels, a cell also votes for the groups above its
    label, and the cluster gets the finest one that wins. Projecting again removes the vote.

    Parameters
    ----------
    adata
        A projected query.
    groupby
        The `.obs` column with the clusters.
    min_fraction
        The share of a cluster's cells that its commonest label needs. With 0, any lead is enough.
    key
        The `key_added` of the projection.
    out
        Return the columns instead of writing them.

    Returns
    -------
    With `out=True`, the `.obs` columns as a table. Otherwise it writes:

    `.obs["scmap_vote"]` (category)
        The label of the cell's cluster, or `"unassigned"`. Missing for cells without a cluster,
        and for clusters of which no cell was projected.
    `.obs["scmap_vote_fraction"]` (float)
        The share of the cluster's projected cells that have that label or one below it; else the commonest.
    `.uns["scmap"]["vote"]`
        The parameters.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> reference, query = cells[:500].copy(), cells[500:].copy()
    >>> scm.tl.annotate(query, reference, "bulk_labels")
    >>> scm.tl.vote(query, "louvain")
    >>> int(query.obs.groupby("louvain", observed=True)["scmap_vote"].nunique().max())
    1
    """
    if min_fraction is None:
        raise ValueError("min_fraction=None must be a number from 0 to 1.")
    check_between("min_fraction", min_fraction, 0, 1)
    stored = read_projection(adata, key)
    if not out:
        check_writable(adata, key)
    clusters = read_labels(adata, groupby, keep_unassigned=True)
    labels = stored.table["label"].array.codes
    levels = [stored.tree.labels_at(level) for level in range(1, stored.tree.depths.max(initial=1) + 1)]
    votes, fractions = vote_by_level(clusters.codes, labels, levels, min_fraction)
    table = vote_table(stored, votes, fractions)
    if out:
        return table
    write_vote(adata, stored, table, {"groupby": clusters.column, "min_fraction": float(min_fraction)})
    return None
