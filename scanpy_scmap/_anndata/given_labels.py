"""The labels and scores of a stored projection, as tables and plots take them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._arguments import check_count
from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.labels import UNASSIGNED, UNASSIGNED_COLOR, Labels
from scanpy_scmap._messages import listing
from scanpy_scmap._projection.result import MIXED
from scanpy_scmap._types import Flags, Positions, Vector

from .labels import has_colors, read_groups
from .slots import field_name
from .stored_projection import StoredProjection, read_projection, refuse_without_reference


@dataclass(frozen=True)
class Scores:
    """Each cell's similarity in one projection."""

    labels: Labels
    nearest: Positions
    """Positions in `labels.types`, or -1."""
    similarity: Vector
    confidence: Vector | None
    method: str | None
    threshold: float | None
    is_broad: Flags
    """Whether the label is a group above the nearest type."""


def read_given_labels(adata: AnnData, key: str, level: int | str | None = None) -> Labels:
    """A projection's labels: every type, even without cells, and unassigned last; in the colours that scanpy uses.

    With a `level`, finer labels give way to their ancestors there.
    """
    stored = read_projection(adata, key)
    labels = labels_of(adata, stored)
    if level is None:
        return labels
    raised = stored.tree.labels_at(_depth_of(level, stored))
    kept, codes = np.unique(np.append(raised, len(raised)), return_inverse=True)
    return Labels(labels.column, np.append(codes, -1)[labels.codes], labels.types[kept], labels.colors[kept])


def _depth_of(level: int | str, stored: StoredProjection) -> int:
    columns = stored.tree.columns
    if not stored.tree.has_levels:
        raise ValueError(
            f"The labels under the key {stored.key!r} have no levels, or their tree is gone from .uns, as after "
            "anndata.concat without uns_merge. Leave out level."
        )
    if isinstance(level, str) and level not in columns:
        raise KeyError(
            f"level={level!r} is no level. Pass a number from 1{f', or {listing(columns)}' if columns else ''}."
        )
    check_count("level", 1 if isinstance(level, str) else level)
    return columns.index(level) + 1 if isinstance(level, str) else level


def read_scores(adata: AnnData, key: str) -> dict[str, Scores]:
    """The projection under the name ""; or each reference's own, where they differ in kind or threshold."""
    stored = read_projection(adata, key)
    refuse_without_reference(stored)
    if stored.references and (stored.method == MIXED or stored.threshold is None):
        return {name: _scores(adata, read_projection(adata, own_key)) for name, own_key in stored.references.items()}
    return {"": _scores(adata, stored)}


def _scores(adata: AnnData, stored: StoredProjection) -> Scores:
    if not {"similarity", "nearest"} <= {*stored.table}:
        raise KeyError(f"The similarities or nearest types under the key {stored.key!r} are gone. Project again.")
    nearest, similarity = stored.table["nearest"].array.codes, stored.table["similarity"].to_numpy(np.float64)
    confidence = stored.table["confidence"].to_numpy(np.float64) if "confidence" in stored.table else None
    labels, method, threshold = labels_of(adata, stored), stored.method, stored.threshold
    return Scores(labels, nearest.astype(np.intp), similarity, confidence, method, threshold, stored.is_broad())


def labels_of(adata: AnnData, stored: StoredProjection) -> Labels:
    """Those of a projection that was read already, at every level."""
    types, colors = as_text([*stored.types, UNASSIGNED]), as_text([*stored.colors, UNASSIGNED_COLOR])
    labels = Labels(field_name(stored.key, "label"), stored.table["label"].array.codes.astype(np.intp), types, colors)
    if has_colors(adata, labels):
        own = read_groups(adata, labels.column)
        colors[pd.Index(types).get_indexer(own.types)] = own.colors  # a renamed unassigned is not found, and so last
    return labels


def reading_order(stored: StoredProjection, labels: Labels) -> Positions:
    """Each label's place when the tree is read from the top, with unassigned last."""
    tree = stored.tree.by_label()
    return pd.Index([*tree.names[tree.outline()], UNASSIGNED], dtype=object).get_indexer(labels.types)
