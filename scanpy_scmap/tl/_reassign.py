from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.projections import combined_fields, fields_of, fields_table, write_new_labels
from scanpy_scmap._anndata.slots import KEY, check_writable
from scanpy_scmap._anndata.stored_projection import StoredProjection, as_projection, read_projection
from scanpy_scmap._arguments import UNNAMED, thresholds_by_name
from scanpy_scmap._messages import logger
from scanpy_scmap._projection.result import Projection


def reassign(
    adata: AnnData, *, threshold: float | Mapping[str, float], key: str = KEY, out: bool = False
) -> pd.DataFrame | None:
    """Apply another threshold to a projection, without reading the matrix again.

    The labels are those that :func:`~scanpy_scmap.tl.project` gives with this threshold.
    A vote on the old labels is removed.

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
    >>> scm.pp.dropout_features(reference)
    >>> scm.tl.index_centroids(reference, "bulk_labels")
    >>> scm.tl.project(query, reference)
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
    changed = {name: _with_threshold(part, thresholds.get(name)) for name, part in parts.items()}

    if stored.references:
        projection, fields = combined_fields(key, changed, adata.n_obs)
    else:
        projection, record = changed[UNNAMED]
        fields = [fields_of(key, projection, record, adata.n_obs)]
    logger.info("%s of %s cells are assigned.", f"{np.sum(projection.reasons < 0):,}", f"{len(projection.reasons):,}")
    if out:
        return fields_table(adata, fields)
    write_new_labels(adata, fields)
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


def _with_threshold(stored: StoredProjection, threshold: float | None) -> tuple[Projection, dict[str, Any]]:
    projection = as_projection(stored)
    if threshold is None:
        return projection, stored.record
    params = stored.record["params"] | {"threshold": threshold}
    return replace(projection, threshold=threshold), stored.record | {"params": params}
