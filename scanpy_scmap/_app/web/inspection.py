"""Checking a file in a worker process, and finding what the form should offer for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from anndata import AnnData

from scanpy_scmap._anndata.indexes import held_methods
from scanpy_scmap._anndata.matrices import matrix_names
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._app.columns import GroupColumn, group_columns, likely_clusters, likely_types
from scanpy_scmap._app.example import example_cells
from scanpy_scmap._app.inputs import read_data
from scanpy_scmap._app.mistakes import InputError, reporting_to
from scanpy_scmap._app.references import has_cells
from scanpy_scmap._app.request import InputFile
from scanpy_scmap._files.cell_tables import column_names, read_label_file, read_rows
from scanpy_scmap._files.formats import format_of, naming_damage
from scanpy_scmap._files.h5ad_output import write_h5ad
from scanpy_scmap._files.screening import links_elsewhere, unpacked_size

from .limits import GB, USE_THE_COMMAND
from .uploads import PAIR_FIELDS

Announce = Callable[[str], object]


def inspect_upload(announce: Announce, path: Path, field: str, unpacked_gb: float) -> dict[str, Any]:
    """Screen a visitor's file before anything reads it."""
    announce("Checking the file")
    with reporting_to(field):
        kind = format_of(path)
    with reporting_to(field), naming_damage(path.name, kind):
        is_linked = links_elsewhere(path)
        is_too_large = not is_linked and unpacked_size(path, unpacked_gb * GB) > unpacked_gb * GB
    if is_linked:
        raise InputError(
            field,
            "This file links to data stored elsewhere, which the server does not follow. "
            "Read it and save it again as one whole file.",
        )
    if is_too_large:
        raise InputError(field, f"Unpacked, this is over the limit of {unpacked_gb:g} GB. {USE_THE_COMMAND}")
    with reporting_to(field):
        if field in PAIR_FIELDS:
            return _offer(f"{len(read_rows(path)):,} rows", [])
        return _offer_for_labels(path) if field.endswith("-labels") else _offer_for_cells(path, field)


def inspect_shelved(announce: Announce, path: Path) -> dict[str, Any]:
    """The columns of one of the server's own references."""
    announce("Reading the file")
    return _offer_for_cells(path, "ready")


def write_example(announce: Announce, path: Path) -> dict[str, Any]:
    """Make the example, as if it had been uploaded."""
    announce("Preparing the example")
    write_h5ad(cells := example_cells(), path)
    return _offer_for_anndata(cells)


def _offer_for_cells(path: Path, field: str) -> dict[str, Any]:
    kind = format_of(path)
    if kind in ("table", "10x matrix"):  # these have no columns to offer, and are slow to read twice
        return _offer(kind, []) | {"may_be_transposed": kind == "table"}
    adata = read_data(InputFile(path), field, stream="always").adata
    if field != "query" and (methods := held_methods(adata, KEY)) and not has_cells(adata):
        return _offer(f"a saved index of {', '.join(methods)}", []) | {"is_index": True}
    return _offer_for_anndata(adata) | {"may_be_transposed": kind == "R data" and adata.obs.columns.empty}


def _offer_for_anndata(adata: AnnData) -> dict[str, Any]:
    names = [str(name) for name, column in adata.var.items() if column.dtype.kind not in "biuf"]
    offer = _offer(f"{adata.n_obs:,} cells, {adata.n_vars:,} genes", group_columns(adata.obs))
    return offer | {"matrices": matrix_names(adata), "gene_columns": names}


def _offer_for_labels(path: Path) -> dict[str, Any]:
    labels = read_label_file(path)
    labels = labels.set_axis(column_names(labels), axis=1)
    columns = group_columns(labels)
    columns = [column for column in columns if column.n_labels < len(labels)] or columns[-1:]  # without the names
    if labels.shape[1] > 2 or len(columns) != 1:
        return _offer(f"{len(labels):,} rows", columns)
    # Its heading may turn out to be the first cell's label, so the job is left to find the only column.
    return _offer(f"{len(labels):,} rows", [replace(columns[0], name="")]) | {"clusters": "", "groupby": ""}


def _offer(description: str, columns: Sequence[GroupColumn]) -> dict[str, Any]:
    named = [column.name for column in columns if not column.is_numbers]
    return {
        "description": description,
        "columns": [asdict(column) for column in columns],
        "clusters": likely_clusters(columns),
        "groupby": likely_types(columns) or (named[0] if len(columns) == len(named) == 1 else None),
    }
