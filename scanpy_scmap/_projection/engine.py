"""The steps of `project` that concern one reference: opening it, preparing it, and describing what it gave."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from scanpy_scmap._anndata.cells import transfer_names
from scanpy_scmap._anndata.indexes import read_index
from scanpy_scmap._anndata.read import check_anndata
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.matching import match_genes
from scanpy_scmap._messages import prefixed
from scanpy_scmap.tl._per_reference import UNNAMED, by_name, thresholds_by_name

from .labelling import default_threshold, label_cells, make_labeller
from .result import Projection

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from scanpy_scmap._expression.expression import Expression
    from scanpy_scmap._expression.matching import GeneMatch

    from .index import Index
    from .labelling import Labeller, Matches, Settings

Part = tuple[Projection, dict[str, Any]]
"""One reference's result, and what `.uns` keeps of it."""


@dataclass(frozen=True)
class Reference:
    """An index, and the arguments that are its own."""

    index: Index
    threshold: float
    params: dict[str, Any]


def open_references(reference: Any, *, method: Any, key: Any, threshold: Any, transfer: Any) -> dict[str, Reference]:
    """The index of each reference, by name."""
    sources = _named(reference)
    names = list(sources)
    methods, transfers = by_name("method", method, names), by_name("transfer", transfer, names)
    keys = by_name("reference_key", key, names, default=KEY)
    indexes = {}
    for name, source in sources.items():
        with _about(name):
            indexes[name] = _open(source, keys[name], methods[name], transfers[name])
            if name != UNNAMED and not len(indexes[name].types):
                raise ValueError("It has no labels to combine. Give tl.index_cells a groupby, or project on it alone.")
    thresholds = thresholds_by_name(threshold, {name: index.method for name, index in indexes.items()})

    references = {}
    for name, index in indexes.items():
        lowest = thresholds.get(name, default_threshold(index.method))
        params = {"method": index.method, "threshold": lowest, "reference_key": keys[name]}
        if isinstance(sources[name], str | os.PathLike):
            params["reference"] = os.fspath(sources[name])
        references[name] = Reference(index, lowest, params)
    return references


def project_on(
    references: Mapping[str, Reference], query: Expression, settings: Settings, record: Mapping[str, Any]
) -> dict[str, Part]:
    """Label the query with every reference in one pass. `record` holds the `params` and `input` that they share."""
    gene_matches, labellers = {}, []
    for name, reference in references.items():
        with _about(name):
            gene_matches[name] = match_genes(query.genes, reference.index.genes)
            labellers.append(make_labeller(reference.index, query, gene_matches[name], settings))
    parts = {}
    for (name, reference), (labeller, matches) in zip(references.items(), label_cells(query, labellers), strict=True):
        with _about(name):
            own = _record(reference, gene_matches[name], labeller, record)
        parts[name] = _with_neighbors(reference.index, _projection(reference, matches, query.cells), own)
    return parts


def _named(reference: Any) -> dict[str, Any]:
    if not isinstance(reference, Mapping):
        if isinstance(reference, list | tuple):
            raise TypeError("Several references need names. Pass a mapping, as in {'first': first, 'second': second}.")
        return {UNNAMED: reference}
    if not reference:
        raise ValueError("The mapping of references is empty.")
    for name in reference:
        if not isinstance(name, str) or not name.strip(".") or "/" in name:
            raise ValueError(f"A reference's name becomes part of column names, so {name!r} must be text without '/'.")
    return dict(reference)


def _open(source: Any, key: str, method: str | None, transfer: Any) -> Index:
    if isinstance(source, str | os.PathLike):
        from scanpy_scmap._files.indexes import read_index_file

        index = read_index_file(source, key, method, transfer)
    else:
        check_anndata(source, "reference")
        index = read_index(source, key, method, transfer)
    if transfer_names(transfer) and index.cells is None:
        raise ValueError(f"transfer needs neighbours, which an index of {index.method} lacks. Use tl.index_cells.")
    return index


def _about(name: str) -> AbstractContextManager[None]:
    """Make errors and warnings say which of several references they are about."""
    return nullcontext() if name == UNNAMED else prefixed(f"Reference {name!r}: ")


def _projection(reference: Reference, matches: Matches, cells: NDArray[np.intp] | None) -> Projection:
    index = reference.index
    return Projection(index.method, matches, reference.threshold, index.types, index.colors, cells)


def _record(reference: Reference, match: GeneMatch, labeller: Labeller, shared: Mapping[str, Any]) -> dict[str, Any]:
    names, found = as_text(reference.index.genes.names), match.found
    return {
        "params": reference.params | shared["params"],
        "input": shared["input"],
        "genes": {"matched": names[found], "missed": np.delete(names, found), "used": names[labeller.used]},
        "learned": labeller.conclude(),
    }


def _with_neighbors(index: Index, projection: Projection, record: dict[str, Any]) -> Part:
    """Turn positions among an index's cells into rows of the reference, with their names and annotations."""
    if index.cells is None:
        return projection, record
    from scanpy_scmap._projection.cells.transfer import transfer

    cells, matches = index.cells, projection.matches
    positions = matches.per_cell["neighbors"]
    transferred = {name: transfer(annotation, positions) for name, annotation in cells.annotations.items()}
    if transferred:
        record["params"]["transfer"] = as_text(list(transferred))
    found = np.flatnonzero(np.bincount(positions.ravel() + 1)[1:])
    record["neighbors"] = {"rows": cells.rows[found], "names": cells.names[found]}
    per_cell = matches.per_cell | {"neighbors": np.where(positions < 0, -1, cells.rows[positions])}
    return replace(projection, matches=replace(matches, per_cell=per_cell), transferred=transferred), record
