"""Columns of `.obs` as groups to count and draw."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.labels import UNASSIGNED, UNASSIGNED_COLOR, Labels, read_labels
from scanpy_scmap._projection.result import MIXED

from .columns import column_name
from .slots import field
from .stored_projection import read_projection

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import NDArray

    from .stored_projection import StoredProjection


@dataclass(frozen=True)
class Scores:
    """Each cell's similarity in one projection."""

    labels: Labels
    nearest: NDArray[np.intp]
    """Positions in `labels.types`, or -1."""
    similarity: NDArray[np.float64]
    method: str | None
    threshold: float | None


def read_groups(
    adata: AnnData, column: object, *, argument: str = "groupby", cells: NDArray[np.intp] | None = None
) -> Labels:
    """Any column of `.obs`, with unassigned cells as a group of their own, in grey."""
    name = column_name(adata.obs, column, axis="obs", argument=argument)
    groups = read_labels(adata, name, cells, keep_unassigned=True)
    rejected = [group.lower() == UNASSIGNED for group in groups.types]
    return replace(groups, colors=np.where(rejected, UNASSIGNED_COLOR, groups.colors))


def has_colors(adata: AnnData, groups: Labels) -> bool:
    """Whether the colours are the object's own, and not defaults."""
    return f"{groups.column}_colors" in adata.uns


def read_given_labels(adata: AnnData, key: str) -> Labels:
    """A projection's labels: every type, even without cells, and unassigned last; in the colours that scanpy uses."""
    return _given_labels(adata, read_projection(adata, key))


def read_scores(adata: AnnData, key: str) -> dict[str, Scores]:
    """The projection under the name ""; or each reference's own, where they differ in kind or threshold."""
    stored = read_projection(adata, key)
    if stored.references and (stored.method == MIXED or stored.threshold is None):
        return {name: _scores(adata, read_projection(adata, own_key)) for name, own_key in stored.references.items()}
    return {"": _scores(adata, stored)}


def _scores(adata: AnnData, stored: StoredProjection) -> Scores:
    if not {"similarity", "nearest"} <= {*stored.table}:
        raise KeyError(f"The similarities or nearest types under the key {stored.key!r} are gone. Project again.")
    nearest, similarity = stored.table["nearest"].array.codes, stored.table["similarity"].to_numpy(np.float64)
    return Scores(_given_labels(adata, stored), nearest.astype(np.intp), similarity, stored.method, stored.threshold)


def _given_labels(adata: AnnData, stored: StoredProjection) -> Labels:
    types, colors = as_text([*stored.types, UNASSIGNED]), as_text([*stored.colors, UNASSIGNED_COLOR])
    labels = Labels(field(stored.key, "label"), stored.table["label"].array.codes.astype(np.intp), types, colors)
    if has_colors(adata, labels):
        own = read_groups(adata, labels.column)
        colors[pd.Index(types).get_indexer(own.types)] = own.colors
    return labels
