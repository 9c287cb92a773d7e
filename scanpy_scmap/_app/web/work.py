"""What runs in a worker process. The server itself never opens an upload."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from scanpy_scmap._anndata.indexes import held_methods
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._app import example
from scanpy_scmap._app.annotation import annotate
from scanpy_scmap._app.inputs import group_columns, likely_clusters, read_data
from scanpy_scmap._app.mistakes import InputError, collecting_remarks, reporting_to
from scanpy_scmap._app.references import has_cells
from scanpy_scmap._app.report import report_body, report_page
from scanpy_scmap._app.request import METHODS, InputFile, Request
from scanpy_scmap._files.cell_tables import column_names
from scanpy_scmap._files.formats import format_of, naming_damage
from scanpy_scmap._files.h5ad_output import write_h5ad
from scanpy_scmap._files.screening import links_elsewhere, unpacked_size
from scanpy_scmap._files.tables import read_text
from scanpy_scmap._files.writing import write_page
from scanpy_scmap._messages import controls_named

from .limits import GB, USE_THE_COMMAND

Announce = Callable[[str], object]

_CONTROLS = {
    "tl.annotate": f"the method {METHODS['markers']!r}",
    "names": "the command's option --names",
    "orthologues": "the command's option --orthologues",
    "tl.annotate(adata, reference, groupby)": "the form's second step",
}


def inspect_upload(announce: Announce, path: Path, field: str, unpacked_gb: float) -> dict[str, Any]:
    """Screen an upload, and say what the form should offer for it."""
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

    if field.endswith("-labels"):
        with reporting_to(field):
            labels = read_text(path)
        return _offer(f"{len(labels):,} rows", column_names(labels)[-max(labels.shape[1] - 1, 1) :])
    if kind in ("table", "10x matrix"):  # these have no columns to offer, and are slow to read twice
        return _offer(kind, []) | {"table": kind == "table"}
    adata = read_data(InputFile(path), field).adata
    if field == "reference" and (methods := held_methods(adata, KEY)) and not has_cells(adata):
        return _offer(f"a saved index ({', '.join(methods)})", []) | {"index": True}
    return _offer(f"{adata.n_obs:,} cells, {adata.n_vars:,} genes", group_columns(adata.obs))


def write_example(announce: Announce, path: Path, field: str, unpacked_gb: float) -> dict[str, Any]:
    """Make one half of the example, as if it had been uploaded."""
    announce("Preparing the example")
    write_h5ad(example.split_example()[field], path)
    return inspect_upload(announce, path, field, unpacked_gb) | {"groupby": example.GROUPBY}


def run_job(announce: Announce, request: Request, folder: Path, restore_names: Callable[[str], str]) -> dict[str, Any]:
    """Label the query, and leave the downloads and the page's sections in `folder`."""
    with controls_named(_CONTROLS), collecting_remarks() as remarks:
        annotation = annotate(request, for_report=True, announce=announce)
        announce("Saving the labels")
        annotation.save(folder / "labels.csv")
        announce("Drawing the plots")
        remarks.notes[:] = map(restore_names, remarks.notes)
        remarks.warnings[:] = map(restore_names, remarks.warnings)
        body = report_body(annotation, remarks)
        annotation.save(folder / "annotated.h5ad")  # last, since it may rename columns
    write_page(body, folder / "sections.html")
    write_page(report_page(request.title, body), folder / "report.html")
    return {}


def _offer(description: str, columns: list[str]) -> dict[str, Any]:
    groupby = next((name for word in ("type", "annot", "label") for name in columns if word in name.lower()), None)
    return {"description": description, "columns": columns, "clusters": likely_clusters(columns), "groupby": groupby}
