"""The submitted form, as a request for a job."""

from __future__ import annotations

import math
from collections.abc import Collection

from werkzeug.datastructures import MultiDict

from scanpy_scmap._app.mistakes import InputError
from scanpy_scmap._app.request import METHODS, Indexing, InputFile, ReferenceRequest, Request
from scanpy_scmap._arguments import ORIENTATIONS, SCALES
from scanpy_scmap._files.formats import stem

from .service import Service
from .tasks import Task

UPLOAD_FIELDS = ("query", "query-labels", "reference", "reference-labels")


def read_form(form: MultiDict[str, str], service: Service) -> tuple[Request, list[Task]]:
    """The job, and the uploads that it reads."""
    uploads = {field: _upload(service, field, form[field]) for field in UPLOAD_FIELDS if form.get(field)}
    if "query" not in uploads:
        raise InputError("query", "Choose a file of cells to label, or try the example.")
    references = _ready_references(service, form.getlist("ready"))
    if "reference" in uploads:
        source = _source(form, uploads, "reference")
        references.insert(
            0, ReferenceRequest(stem(uploads["reference"].name), source, tuple(filter(None, form.getlist("groupby"))))
        )
    request = Request(
        uploads["query"].name,
        _source(form, uploads, "query"),
        tuple(references),
        Indexing(_choice(form, "method", METHODS)),
        _threshold(form.get("threshold", "")),
        clusters=form.get("clusters") or None,
    )
    return request, list(uploads.values())


def _upload(service: Service, field: str, token: str) -> Task:
    task = service.tasks.get(token)
    if task is None or task.field != field:
        raise InputError(field, "This upload has expired. Choose the file again.")
    if task.state != "done":  # only a file that has passed its screening may be read
        raise InputError(field, task.outcome.get("error", "This file is still being checked."))
    return task


def _source(form: MultiDict[str, str], uploads: dict[str, Task], field: str) -> InputFile:
    labels = uploads.get(f"{field}-labels")
    return InputFile(
        uploads[field].path,
        labels.path if labels else None,
        genes_in=_choice(form, f"{field}-genes-in", ORIENTATIONS),
        scale=_choice(form, f"{field}-scale", SCALES),
    )


def _ready_references(service: Service, ticked: list[str]) -> list[ReferenceRequest]:
    offered = {f"published:{name}": ReferenceRequest(name, field="ready") for name in service.published.index}
    offered |= {f"folder:{name}": reference for name, reference in service.in_folder.items()}
    if not offered.keys() >= set(ticked):
        raise InputError("ready", "A ticked reference is no longer offered. Reload the page.")
    return [offered[name] for name in dict.fromkeys(ticked)]


def _choice(form: MultiDict[str, str], field: str, choices: Collection[str]) -> str | None:
    value = form.get(field) or None
    if value is not None and value not in choices:
        raise InputError(field, f"Choose one of: {', '.join(choices)}.")
    return value


def _threshold(text: str) -> float | None:
    if not text.strip():
        return None
    try:
        threshold = float(text.replace(",", "."))
    except ValueError:
        threshold = math.nan
    if not 0 <= threshold <= 1:
        raise InputError("threshold", "Enter a number from 0 to 1, or leave this empty.")
    return threshold
