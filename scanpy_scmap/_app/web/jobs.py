"""Running a job in a worker process."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from scanpy_scmap._app.annotation import LabelledQuery, annotate
from scanpy_scmap._app.mistakes import Remarks, collecting_remarks, reporting_to
from scanpy_scmap._app.report import report_body, report_page
from scanpy_scmap._app.request import Request
from scanpy_scmap._files.reading import read_file
from scanpy_scmap._files.writing import write_page

from .inspection import Announce

_CELLS, _STATE = "annotated.h5ad", "state.pickle"


def run_job(announce: Announce, request: Request, folder: Path, restore_names: Callable[[str], str]) -> dict[str, Any]:
    """Label the query, and leave the downloads and the page's sections in `folder`."""
    with collecting_remarks() as remarks:
        labelled = annotate(request, announce)
        remarks.notes[:] = map(restore_names, remarks.notes)
        remarks.warnings[:] = map(restore_names, remarks.warnings)
        return _save(announce, labelled, remarks, folder)


def change_threshold(
    announce: Announce, earlier: Path, thresholds: Mapping[str, float], folder: Path
) -> dict[str, Any]:
    """The same from the folder of an earlier job, without projecting again."""
    announce("Applying the threshold")
    title, references, clusters, before = pickle.loads((earlier / _STATE).read_bytes())  # only workers write it
    with collecting_remarks() as remarks, reporting_to("threshold"):
        labelled = LabelledQuery(title, read_file(earlier / _CELLS), references, clusters)
        remarks.notes[:], remarks.warnings[:] = before.notes, before.warnings
        labelled.reassign(thresholds, remarks)
        return _save(announce, labelled, remarks, folder)


def _save(announce: Announce, labelled: LabelledQuery, remarks: Remarks, folder: Path) -> dict[str, Any]:
    (folder / _STATE).write_bytes(pickle.dumps((labelled.title, labelled.references, labelled.clusters, remarks)))
    announce("Drawing the plots")
    body = report_body(labelled, remarks)
    write_page(body, folder / "sections.html")
    write_page(report_page(labelled.title, body), folder / "report.html")
    announce("Saving the labels")
    labelled.save(folder / "labels.csv")
    labelled.save(folder / _CELLS)  # last, since it may rename columns
    return {"thresholds": labelled.thresholds}
