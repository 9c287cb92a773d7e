"""Labelling a query with one or several indexes of any kind, in one pass."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from scanpy_scmap._arguments import UNNAMED
from scanpy_scmap._blocks.rows import Block
from scanpy_scmap._blocks.threads import own_threads
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.matching import GeneMatch, match_genes, refuse_transposed
from scanpy_scmap._messages import prefixed
from scanpy_scmap._projection.cells.transfer import transfer
from scanpy_scmap._types import Names

from . import cells, centroids, markers
from .index import Index
from .labelling import Labeller, Matches, Settings
from .result import Projection

_KINDS = {"centroids": centroids, "cells": cells, "markers": markers}
"""Each package has a `THRESHOLD` and a `make_labeller`."""

Part = tuple[Projection, dict[str, Any]]
"""One reference's result, and what `.uns` keeps of it."""


@dataclass(frozen=True)
class Reference:
    """An index, and the arguments that are its own."""

    index: Index
    threshold: float
    origin: dict[str, str]
    """Where the index was found, for the record."""
    names: Names | None = None
    """What the user calls its nodes when references are combined."""

    @classmethod
    def of(cls, index: Index, threshold: float | None, **origin: str) -> Reference:
        """With the kind's own threshold in place of None."""
        return cls(index, default_threshold(index.method) if threshold is None else threshold, origin)


@own_threads
def project_on(
    references: Mapping[str, Reference], query: Expression, settings: Settings, record: Mapping[str, Any]
) -> dict[str, Part]:
    """Label the query with every reference in one pass. `record` holds the `params` and `input` that they share."""
    settings.refuse_unused(sorted({reference.index.method for reference in references.values()}))
    gene_matches, labellers = {}, []
    for name, reference in references.items():
        with about_reference(name):
            is_published = reference.index.method != "markers"
            gene_matches[name] = match_genes(
                query.genes, reference.index.genes, settings.translated, as_in_r=is_published
            )
            refuse_transposed(gene_matches[name], query.obs_names)
            labellers.append(make_labeller(reference.index, query, gene_matches[name], settings))
    parts = {}
    for (name, reference), (labeller, matches) in zip(references.items(), label_cells(query, labellers), strict=True):
        with about_reference(name):
            own = _record(reference, gene_matches[name], labeller, settings, record)
        index = reference.index
        projection = Projection.of(
            index.method, matches, reference.threshold, index.hierarchy, index.colors, query.cells
        )
        own |= {} if reference.names is None else {"common_names": reference.names}
        parts[name] = _with_neighbors(index, projection, own)
    return parts


def default_threshold(method: str) -> float:
    """The similarity from which a kind of index assigns cells."""
    return float(_KINDS[method].THRESHOLD)


def make_labeller(index: Index, query: Expression, match: GeneMatch, settings: Settings) -> Labeller:
    """Prepare `index` for `query`."""
    return _KINDS[index.method].make_labeller(index, query.aligned(match), match, settings)


def label_cells(query: Expression, labellers: Sequence[Labeller]) -> list[tuple[Labeller, Matches]]:
    """Run all labellers in one pass, and return each one's final form with its matches."""
    results: list[tuple[Labeller, Matches]] = []
    for start, parts in query.map(partial(_apply_all, labellers), "Labelling cells"):
        results = results or [
            (own, part.with_room_for(query.n_obs)) for own, part in zip(labellers, parts, strict=True)
        ]
        for (_, matches), part in zip(results, parts, strict=True):
            matches.put(part, start)
    revised = {i: better for i, (labeller, matches) in enumerate(results) if (better := labeller.revised(matches))}
    if revised:
        for i, result in zip(revised, label_cells(query, list(revised.values())), strict=True):
            results[i] = result
    return results


def about_reference(name: str) -> AbstractContextManager[None]:
    """Make errors and warnings say which of several references they are about."""
    return nullcontext() if name == UNNAMED else prefixed(f"Reference {name!r}: ")


def _apply_all(labellers: Sequence[Labeller], block: Block, cells: slice) -> tuple[int, list[Matches]]:
    return cells.start, [labeller(block, cells) for labeller in labellers]


def _record(
    reference: Reference, match: GeneMatch, labeller: Labeller, settings: Settings, shared: Mapping[str, Any]
) -> dict[str, Any]:
    names, found = as_text(reference.index.genes.names), match.found
    ignored = ["target_sum"] * (reference.index.method == "markers")
    return {
        "params": {"method": reference.index.method, "threshold": reference.threshold, **reference.origin}
        | settings.applied(reference.index.method)
        | shared["params"],
        "input": {name: value for name, value in shared["input"].items() if name not in ignored},
        "genes": {
            "matched": names[found],
            "missed": np.delete(names, found),
            "used": names[labeller.used],
            "rules": dict(match.rules),
        },
        "about": dict(reference.index.about),
        "learned": labeller.conclude(),
    }


def _with_neighbors(index: Index, projection: Projection, record: dict[str, Any]) -> Part:
    """Turn positions among an index's cells into rows of the reference, with their names and annotations."""
    if index.cells is None:
        return projection, record

    indexed, matches = index.cells, projection.matches
    positions = matches.per_cell["neighbors"]
    transferred = {name: transfer(annotation, positions) for name, annotation in indexed.annotations.items()}
    if transferred:
        record["params"]["transfer"] = as_text(list(transferred))
    found = np.flatnonzero(np.bincount(positions.ravel() + 1)[1:])
    record["neighbors"] = {"rows": indexed.rows[found], "names": indexed.names[found]}
    per_cell = matches.per_cell | {"neighbors": np.where(positions < 0, -1, indexed.rows[positions])}
    return replace(projection, matches=replace(matches, per_cell=per_cell), transferred=transferred), record
