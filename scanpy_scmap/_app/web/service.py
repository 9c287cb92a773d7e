"""What the server does, apart from HTTP."""

from __future__ import annotations

import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from werkzeug.datastructures import FileStorage

import scanpy_scmap as scm
from scanpy_scmap._app.mistakes import InputError, reporting_to
from scanpy_scmap._app.request import InputFile, ReferenceRequest, Request
from scanpy_scmap._files.formats import ending, known_format, stem, ten_x_part

from .limits import MOST_UNFINISHED, Limits
from .tasks import Form, Task, Tasks, restore_names
from .uploads import display_name, ten_x_names
from .workers import Workers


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
        """The references that the server's folder holds now, by file name."""
        paths = sorted(self._folder.absolute().iterdir()) if self._folder else []
        paths = [path for path in paths if _is_reference(path)]
        stems = Counter(name.lower() for name in (*(stem(path.name) for path in paths), *self.published.index))
        return {
            path.name: ReferenceRequest(
                path.name if stems[stem(path.name).lower()] > 1 else stem(path.name),
                InputFile(path),
                centroid_table=known_format(path.name) == "table",
                field="ready",
                groupby_field=f"groupby:{path.name}",
                allows_numbers=False,
                is_private=True,
            )
            for path in paths
        }

    def upload(self, field: str, files: Sequence[FileStorage]) -> Task:
        """Keep one file, or the three of a 10x matrix, and have it checked."""
        names = [display_name(file.filename or "") for file in files]
        with reporting_to(field):
            parts = ten_x_names(field, names)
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
            self._workers.submit(task, "inspection:inspect_upload", path, field, self.limits.unpacked_gb)
        return task

    def example(self) -> Task:
        """Make the example, as an upload."""
        task = self._new_task("query", "example.h5ad")
        self._workers.submit(task, "inspection:write_example", self._place(task, ".h5ad"))
        return task

    def inspect(self, reference: ReferenceRequest) -> Task:
        """Have the columns of a reference in the folder read."""
        task = self._new_task("ready", reference.name)
        task.stored_names = _shelved_names([reference])
        self._workers.submit(task, "inspection:inspect_shelved", *map(Path, task.stored_names))
        return task

    def start(self, request: Request, uploads: Sequence[Task], form: Form) -> Task:
        """Queue a job on uploads that have passed their check. A form that is sent twice starts one job."""
        for job in self.tasks.jobs_on(uploads):
            if job.finished is None and not job.is_cancelled and job.form == form:
                return job
        task = self._new_job(request.title, uploads, form)
        task.stored_names = {path: name for upload in uploads for path, name in upload.stored_names.items()}
        task.stored_names |= _shelved_names(request.references)
        task.n_steps = len(request.references) + 4  # reading, labelling, drawing and saving
        self._workers.submit(task, "jobs:run_job", request, task.folder, partial(restore_names, task.stored_names))
        return task

    def change_threshold(self, earlier: Task, thresholds: Mapping[str, float]) -> Task:
        """Queue a job that applies other thresholds to a finished one's results."""
        shown = {"threshold": [f"{threshold:g}" for threshold in thresholds.values()]} if len(thresholds) == 1 else {}
        task = self._new_job(earlier.name, [*earlier.uploads, earlier], {**earlier.form, **shown})
        task.n_steps = 3
        self._workers.submit(task, "jobs:change_threshold", earlier.folder, thresholds, task.folder)
        return task

    def cancel(self, task: Task) -> None:
        """Stop a task that is waiting or running."""
        self._workers.cancel(task)

    def delete(self, job: Task) -> None:
        """Delete a job's query, every job on it, since each holds a copy, and what was uploaded for those."""
        for own in self.tasks.jobs_on(job.uploads):
            self.cancel(own)
            for task in (own, *own.uploads):
                self.tasks.delete(task)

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

    def _new_job(self, name: str, inputs: Sequence[Task], form: Form) -> Task:
        task = self._new_task("job", name)
        task.inputs, task.form = tuple(inputs), form
        for upload in task.uploads:  # they last as long as the results that lead back to them
            self.tasks.renew(upload)
        return task

    @staticmethod
    def _place(task: Task, suffix: str) -> Path:
        path = task.path = task.folder / f"upload-{secrets.token_hex(8)}{suffix}"
        task.stored_names = {str(path): task.name}
        return path


def _is_reference(path: Path) -> bool:
    """A `.txt` file there is a note, not a table."""
    is_hidden = path.name.startswith(".") or ending(path.name).startswith(".txt")
    return known_format(path.name) not in (None, "10x HDF5") and path.is_file() and not is_hidden


def _shelved_names(references: Sequence[ReferenceRequest]) -> dict[str, str]:
    """Visitors are not told where the server keeps its references."""
    return {str(own.source.path): own.source.path.name for own in references if own.is_private and own.source}
