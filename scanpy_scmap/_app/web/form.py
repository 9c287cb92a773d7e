"""The submitted form, as a request for a job."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

from werkzeug.datastructures import MultiDict

from scanpy_scmap._app.mistakes import InputError
from scanpy_scmap._app.request import METHODS, Indexing, InputFile, ReferenceRequest, Request
from scanpy_scmap._arguments import ORIENTATIONS, SCALES
from scanpy_scmap._files.formats import stem

from .service import Service
from .tasks import Task
from .uploads import PAIR_FIELDS, UPLOAD_FIELDS

_LOG_BASES = {"e": math.e, "2": 2.0, "10": 10.0}


def read_form(form: MultiDict[str, str], service: Service) -> tuple[Request, list[Task]]:
    """The job, and the uploads that it reads."""
    uploads = {field: _upload(service, field, form[field]) for field in UPLOAD_FIELDS if form.get(field)}
    if "query" not in uploads:
        raise InputError("query", "Choose a file of cells to label, or try the example.")
    references = _ready_references(form, service)
    if "reference" in uploads:
        references.insert(0, _own_reference(form, uploads, [reference.name for reference in references]))
    request = Request(
        uploads["query"].name,
        _source(form, uploads, "query"),
        tuple(references),
        Indexing(_choice(form, "method", METHODS), hierarchy=_choice(form, "hierarchy", ("ontology", "learned"))),
        _threshold(form, "threshold"),
        _min_genes(form.get("min-genes", "").strip()),
        form.get("batch") or None,
        form.get("clusters") or None,
        **{field: uploads[field].path for field in PAIR_FIELDS if field in uploads},
    )
    return request, list(uploads.values())


def read_thresholds(form: MultiDict[str, str], current: Mapping[str, float]) -> dict[str, float]:
    """Each method's new threshold, or else its current one."""
    return {method: old if (new := _threshold(form, method)) is None else new for method, old in current.items()}


def _upload(service: Service, field: str, token: str) -> Task:
    task = service.tasks.get(token)
    if task is None or task.field != field:
        raise InputError(field, "This upload has expired. Choose the file again.")
    if task.state != "done":  # only a file that has passed its screening may be read
        raise InputError(field, task.outcome.get("error", "This file is still being checked."))
    return task


def _source(form: MultiDict[str, str], uploads: Mapping[str, Task], field: str) -> InputFile:
    labels = uploads.get(f"{field}-labels")
    return InputFile(
        uploads[field].path,
        labels.path if labels else None,
        genes_in=_choice(form, f"{field}-genes-in", ORIENTATIONS),
        use=form.get(f"{field}-use") or None,
        scale=_choice(form, f"{field}-scale", SCALES),
        log_base=_LOG_BASES.get(_choice(form, f"{field}-log-base", _LOG_BASES) or ""),
        gene_symbols=form.get(f"{field}-gene-symbols") or None,
    )


def _own_reference(form: MultiDict[str, str], uploads: Mapping[str, Task], taken: Collection[str]) -> ReferenceRequest:
    name, coarse, fine = stem(uploads["reference"].name), form.get("coarse"), form.get("groupby")
    if coarse and not fine:
        raise InputError("groupby", "Choose the column with the cell types too.")
    if coarse and coarse == fine:
        raise InputError("coarse", "This is the column with the cell types. Choose a coarser one, or none.")
    return ReferenceRequest(
        f"{name} (your file)" if name in taken else name,
        _source(form, uploads, "reference"),
        tuple(filter(None, (coarse, fine))),
        allows_numbers=False,
    )


def _ready_references(form: MultiDict[str, str], service: Service) -> list[ReferenceRequest]:
    offered = {f"published:{name}": ReferenceRequest(name, field="ready") for name in service.published.index}
    for file, reference in service.in_folder.items():
        groupby = form.get(reference.groupby_field)
        offered[f"folder:{file}"] = replace(reference, groupby=(groupby,) if groupby else ())
    if not offered.keys() >= set(ticked := form.getlist("ready")):
        raise InputError("ready", "A ticked reference is no longer offered. Reload the page.")
    return [offered[name] for name in dict.fromkeys(ticked)]


def _choice(form: MultiDict[str, str], field: str, choices: Collection[str]) -> str | None:
    value = form.get(field) or None
    if value is not None and value not in choices:
        raise InputError(field, f"Choose one of: {', '.join(choices)}.")
    return value


def _min_genes(text: str) -> int | None:
    if text and not (text.isdecimal() and len(text) < 10):
        raise InputError("min-genes", "Enter a whole number, or leave this empty.")
    return int(text) if text else None


def _threshold(form: MultiDict[str, str], field: str) -> float | None:
    if not (text := form.get(field, "").strip()):
        return None
    try:
        threshold = float(text.replace(",", "."))
    except ValueError:
        threshold = math.nan
    if not 0 <= threshold <= 1:
        raise InputError("threshold", "Enter a number from 0 to 1, or leave this empty.")
    return threshold
