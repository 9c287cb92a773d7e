"""The table of types: their cells, how sure their labels are, and their markers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from anndata import AnnData

from scanpy_scmap._anndata.evidence import read_query, read_witnesses
from scanpy_scmap._anndata.read import InputOptions
from scanpy_scmap._anndata.stored_projection import StoredProjection, as_projection, read_projection
from scanpy_scmap._app.annotation import LabelledQuery
from scanpy_scmap._expression.labels import UNASSIGNED_COLOR
from scanpy_scmap._groups.counts import count_pairs
from scanpy_scmap._projection.combining import confidence_of_labels
from scanpy_scmap._projection.populations.summaries import markers_by_node
from scanpy_scmap._types import Vector

from .pictures import css_color

_N_MARKERS = 5
_REASONS = {
    "low_similarity": "Like none of the reference's types",
    "ambiguous": "Between two or more types",
    "no_signal": "Expresses none of the genes in use",
}


@dataclass(frozen=True)
class TypeRow:
    """A label, with the cells that have it or one below it."""

    name: str
    color: str
    depth: int
    is_group: bool
    n_cells: int
    n_own: int
    """Those that have this very label."""
    confidence: float
    markers: list[str]
    givers: dict[str, int]
    """With several references, how many of its own cells each one labelled."""


@dataclass(frozen=True)
class Outcome:
    """How the labels divide the query."""

    types: list[TypeRow]
    """Those that got cells, largest first, each followed by those below it."""
    empty_types: list[str]
    reasons: list[tuple[str, str, int]]
    """Each one's name, meaning and number of cells."""
    n_assigned: int
    confidence: float
    """The mean over the assigned cells."""

    @property
    def found(self) -> list[TypeRow]:
        """The types that got cells, without the groups, largest first."""
        return sorted((row for row in self.types if not row.is_group), key=lambda row: -row.n_cells)


def outcome_of(labelled: LabelledQuery, stored: StoredProjection) -> Outcome:
    """Count and describe the labels."""
    adata, (tree, sizes, totals) = labelled.query.adata, stored.cells_by_node()
    n_labels, codes = len(stored.types), stored.table["label"].array.codes.astype(np.intp)
    confidences = np.bincount(codes, _confidences(adata, stored), n_labels + 1)
    query = read_query(adata, stored, read_witnesses(adata, stored, required=False), InputOptions())
    markers = markers_by_node(query, np.where(codes < n_labels, codes, -1), tree, _N_MARKERS)
    means, givers = confidences @ tree.within / np.maximum(totals, 1), _givers(labelled, stored)
    rows = [
        TypeRow(
            tree.names[node],
            css_color([*stored.colors, UNASSIGNED_COLOR][node]),
            int(tree.depths[node]),
            node in tree.parents,
            int(totals[node]),
            int(sizes[node]),
            float(means[node]),
            list(query.genes.labels[markers.get(node, [])]),
            givers[node],
        )
        for node in tree.outline(-totals)
        if totals[node] and node < n_labels
    ]
    n_assigned = int(sizes[:-1].sum())
    return Outcome(
        rows,
        [name for node, name in enumerate(stored.types) if not sizes[node] and node not in tree.parents],
        [(name, _REASONS[name], int(n)) for name, n in stored.table["reason"].value_counts().items() if n],
        n_assigned,
        float(confidences[:-1].sum()) / max(n_assigned, 1),
    )


def _confidences(adata: AnnData, stored: StoredProjection) -> Vector:
    """The probability that each cell's label is right."""
    if not len(stored.types):
        return np.zeros(adata.n_obs)
    if not stored.references:
        return np.nan_to_num(confidence_of_labels(as_projection(adata, stored)))
    if "confidence" in stored.table:
        return np.nan_to_num(stored.table["confidence"].to_numpy())
    parts = stored.references.items()
    return sum(
        (stored.table["reference"] == name).to_numpy() * _confidences(adata, read_projection(adata, key))
        for name, key in parts
    )  # type: ignore[return-value]


def _givers(labelled: LabelledQuery, stored: StoredProjection) -> list[dict[str, int]]:
    if not stored.references:
        return [{}] * len(stored.types)
    labels, givers = (stored.table[name].array for name in ("label", "reference"))
    counts = count_pairs(labels.codes.astype(np.intp), givers.codes, (len(labels.categories), len(givers.categories)))
    names = [labelled.references[name].name for name in givers.categories]
    return [{names[giver]: int(row[giver]) for giver in np.argsort(-row) if row[giver]} for row in counts]
