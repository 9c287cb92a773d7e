"""Uploads and jobs: their secret addresses, their folders and their lifetime."""

from __future__ import annotations

import dataclasses
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

Form = Mapping[str, list[str]]
_SWEEP_SECONDS = 30


@dataclass(eq=False)
class Task:
    """An upload being checked, or a job."""

    token: str
    folder: Path
    field: str
    """The form field that its errors go beside, unless they name another."""
    name: str
    path: Path = Path()
    """An upload's file, or its folder of 10x files."""
    stored_names: dict[str, str] = dataclasses.field(default_factory=dict)
    """What the visitor calls the files that it reads. Their own names never reach the disk."""
    inputs: tuple[Task, ...] = ()
    form: Form = dataclasses.field(default_factory=dict)
    """The choices that a job was started with."""
    n_steps: int = 1
    state: Literal["waiting", "running", "done", "failed"] = "waiting"
    steps: list[str] = dataclasses.field(default_factory=list)
    outcome: dict[str, Any] = dataclasses.field(default_factory=dict)
    finished: float | None = None
    pid: int | None = None
    is_cancelled: bool = False
    is_deleted: bool = False

    @property
    def uploads(self) -> list[Task]:
        """A job's inputs, without the earlier job that it may start from."""
        return [task for task in self.inputs if task.field != "job"]

    def advance(self, step: str) -> None:
        """Note that a step has begun."""
        self.steps.append(step)
        self.state = "running"

    def succeed(self, result: dict[str, Any]) -> None:
        """Note the result."""
        self.outcome, self.finished, self.state = result, time.monotonic(), "done"

    def fail(self, field: str, message: str, choices: Sequence[Mapping[str, Any]] = ()) -> None:
        """Note the error, and delete the files, which are of no further use."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.outcome = {"field": field, "error": restore_names(self.stored_names, message), "choices": choices}
        self.finished, self.state = time.monotonic(), "failed"

    def status(self) -> dict[str, Any]:
        """What the page is told."""
        state = self.state  # first: the outcome is set before it
        step = self.steps[-1] if self.steps else "Waiting for a free worker"
        progress = {"step": step, "steps_begun": len(self.steps), "steps": self.n_steps}
        return {"id": self.token, "state": state, "name": self.name, **progress, **self.outcome}


def restore_names(stored_names: Mapping[str, str], text: str) -> str:
    """A message with the visitor's file names in place of the server's paths."""
    for path, name in stored_names.items():
        text = text.replace(path, Path(path).name).replace(Path(path).name, name)
    return text


class Tasks:
    """Every task that has not yet expired, in a private temporary folder."""

    def __init__(self, keep_hours: float) -> None:
        self._keep_seconds = 3600 * keep_hours
        self._root = tempfile.TemporaryDirectory(prefix="scmap-", ignore_cleanup_errors=True)
        self._tasks: dict[str, Task] = {}
        self._closing = threading.Event()
        threading.Thread(target=self._keep_sweeping, name="scmap-sweeper", daemon=True).start()

    @property
    def free_bytes(self) -> int:
        """The room that is left on the disk."""
        return shutil.disk_usage(self._root.name).free

    @property
    def n_unfinished(self) -> int:
        """How many tasks are waiting or running."""
        return sum(task.finished is None for task in list(self._tasks.values()))

    def create(self, field: str, name: str) -> Task:
        """A task with an empty folder, and an address that cannot be guessed."""
        folder = Path(tempfile.mkdtemp(dir=self._root.name))
        task = Task(secrets.token_urlsafe(24), folder, field, name)
        self._tasks[task.token] = task
        return task

    def get(self, token: str) -> Task | None:
        """The task at that address, unless it has expired."""
        task = self._tasks.get(token)
        return None if task is None or self._has_expired(task) else task

    def jobs_on(self, uploads: Sequence[Task]) -> list[Task]:
        """The jobs on the query among these."""
        [query] = [upload for upload in uploads if upload.field == "query"]
        return [task for task in list(self._tasks.values()) if query in task.inputs]

    def renew(self, task: Task) -> None:
        """Let a finished task's life begin again, unless it is over."""
        if not self._has_expired(task):
            task.finished = time.monotonic()

    def delete(self, task: Task) -> None:
        """Make a task expire now. Files that a job is reading or writing stay until it ends."""
        task.is_deleted = True
        self.sweep()

    def sweep(self) -> None:
        """Delete whatever has expired."""
        tasks = list(self._tasks.values())
        in_use = {own for task in tasks if task.finished is None for own in (task, *task.inputs)}
        for task in tasks:
            if self._has_expired(task) and task not in in_use:
                self._tasks.pop(task.token, None)
                shutil.rmtree(task.folder, ignore_errors=True)

    def close(self) -> None:
        """Delete everything."""
        self._closing.set()
        self._root.cleanup()

    def _has_expired(self, task: Task) -> bool:
        return task.is_deleted or (task.finished is not None and time.monotonic() - task.finished > self._keep_seconds)

    def _keep_sweeping(self) -> None:
        while not self._closing.wait(min(_SWEEP_SECONDS, self._keep_seconds)):
            self.sweep()
