"""What the server does, apart from HTTP."""

from __future__ import annotations

import re
import secrets
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from werkzeug.datastructures import FileStorage

import scanpy_scmap as scm
from scanpy_scmap._app.mistakes import InputError, reporting_to
from scanpy_scmap._app.request import InputFile, ReferenceRequest, Request
from scanpy_scmap._files.formats import ending, file_format, stem, ten_x_part

from .limits import MOST_UNFINISHED, Limits
from .tasks import Task, Tasks, restore_names
from .workers import Workers

_REFERENCE_ENDINGS = (".h5ad", ".csv", ".tsv", ".csv.gz", ".tsv.gz")
_LONGEST_NAME = 150


class Service:
    """Takes uploads and jobs, and hands them to the workers."""

    def __init__(self, limits: Limits, folder: Path | None = None) -> None:
        if folder is not None and not folder.is_dir():
            raise NotADirectoryError(f"The folder of references, {folder}, does not exist.")
        self.limits, self._folder = limits, folder
        self.tasks, self._workers = Tasks(limits.keep_hours), Workers(limits)
        self._workers.warm_up()
        self.published = scm.datasets.list_references()

    @property
    def in_folder(self) -> dict[str, ReferenceRequest]:
        """The indexes that the folder of references holds now, by file name."""
        paths = sorted(self._folder.absolute().iterdir()) if self._folder else ()
        return {
            path.name: ReferenceRequest(stem(path.name), InputFile(path), (), ending(path.name) != ".h5ad", "ready")
            for path in paths
            if ending(path.name) in _REFERENCE_ENDINGS and path.is_file() and not path.name.startswith(".")
        }

    def upload(self, field: str, files: Sequence[FileStorage]) -> Task:
        """Keep one file, or the three of a 10x matrix, and have it checked."""
        names = [_display_name(file.filename or "") for file in files]
        with reporting_to(field):
            parts = _ten_x_names(field, names)
        task = self._new_task(field, max(names, key=lambda name: ten_x_part(name) == "matrix.mtx"))
        path = self._place(task, ending(names[0]) if parts is None else "")
        try:
            if parts is not None:
                path.mkdir()
            for file, target in zip(files, [path] if parts is None else [path / part for part in parts], strict=True):
                file.save(target, buffer_size=2**20)
        except OSError:
            task.fail(field, "The server could not store this file. Try again later.")
        else:
            self._workers.submit(task, "inspect_upload", path, field, self.limits.unpacked_gb)
        return task

    def example(self, field: str) -> Task:
        """Make the example's query or reference, as an upload."""
        task = self._new_task(field, f"example_{field}.h5ad")
        self._workers.submit(task, "write_example", self._place(task, ".h5ad"), field, self.limits.unpacked_gb)
        return task

    def start(self, request: Request, uploads: Sequence[Task]) -> Task:
        """Queue a job on uploads that have passed their check."""
        task = self._new_task("job", request.title)
        task.inputs = tuple(uploads)
        task.stored_names = {path: name for upload in uploads for path, name in upload.stored_names.items()}
        task.n_steps = len(request.references) + 4  # reading, labelling, saving and drawing
        self._workers.submit(task, "run_job", request, task.folder, partial(restore_names, task.stored_names))
        return task

    def close(self) -> None:
        """Stop every job, and delete every file."""
        self._workers.close()
        self.tasks.close()

    def _new_task(self, field: str, name: str) -> Task:
        if self.tasks.n_unfinished >= MOST_UNFINISHED:
            raise InputError(field, "The server has too many jobs waiting. Try again in a few minutes.")
        if self.tasks.free_bytes < 2 * self.limits.request_bytes:
            raise InputError(field, "The server's disk is nearly full. Try again once older results have expired.")
        return self.tasks.create(field, name)

    @staticmethod
    def _place(task: Task, suffix: str) -> Path:
        path = task.path = task.folder / f"upload-{secrets.token_hex(8)}{suffix}"
        task.stored_names = {str(path): task.name}
        return path


def _display_name(filename: str) -> str:
    """The end of the last part of a path, without control characters."""
    return "".join(filter(str.isprintable, re.split(r"[/\\]", filename)[-1]))[-_LONGEST_NAME:]


def _ten_x_names(field: str, names: list[str]) -> list[str] | None:
    """What to store a 10x matrix's files as, or None for a single file. Any other choice of files is refused."""
    if not any(names):
        raise ValueError("No file arrived, or the upload was cut short. Choose the file again.")
    if field.endswith("-labels"):
        if len(names) > 1 or file_format(names[0]) != "table":
            raise ValueError("Labels come in one CSV or TSV file.")
        return None
    if len(names) == 1:
        file_format(names[0])
        return None
    parts = [ten_x_part(name) for name in names]
    if None in parts or len(parts) != 3 or len(set(parts)) != 3:
        raise ValueError("Choose one file, or the three of a 10x matrix: matrix.mtx, features.tsv and barcodes.tsv.")
    return [f"{part}{'.gz' * name.lower().endswith('.gz')}" for part, name in zip(parts, names, strict=True)]
