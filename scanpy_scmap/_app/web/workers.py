"""A queue of tasks, each run in a process of its own, so that a crash affects no other."""

from __future__ import annotations

import logging
import multiprocessing
import os
import pkgutil
import signal
import sys
import threading
import time
import traceback
import warnings
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import redirect_stderr, suppress
from multiprocessing.connection import Connection
from typing import Any
from weakref import WeakKeyDictionary

import psutil

from scanpy_scmap._app.mistakes import InputError
from scanpy_scmap._messages import controls_named, one_line

from .controls import CONTROLS
from .limits import GB, USE_THE_COMMAND, Limits
from .tasks import Task

_CHECK_SECONDS = 0.1
_CANCELLED = "The job was cancelled."
_log = logging.getLogger("scmap.server")


class Workers:
    """Runs at most `limits.workers` tasks at once. The server itself never opens an upload."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._closing = threading.Event()
        self._supervisors = ThreadPoolExecutor(limits.workers, "scmap-supervisor")
        self._futures: WeakKeyDictionary[Task, Future[None]] = WeakKeyDictionary()
        # Forking from a process that has done the imports saves each task seconds, but is safe only on Linux.
        self._context: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
        self._context.set_forkserver_preload(["scanpy_scmap._app.web.preload"])

    def warm_up(self) -> None:
        """Have the imports done before the first visitor needs them."""
        self._supervisors.submit(self._context.Process(target=int, daemon=True).start)

    def submit(self, task: Task, function: str, *arguments: object) -> None:
        """Queue a call of `MODULE:NAME` in this package. Its progress and outcome appear in `task`."""
        self._futures[task] = self._supervisors.submit(self._supervise, task, function, arguments)

    def cancel(self, task: Task) -> None:
        """Drop a task that is waiting, or have its supervisor stop it."""
        task.is_cancelled = True
        if (future := self._futures.get(task)) and future.cancel():
            task.fail(task.field, _CANCELLED)

    def close(self) -> None:
        """Stop what is running, and drop what is waiting."""
        self._closing.set()
        self._supervisors.shutdown(cancel_futures=True)

    def _supervise(self, task: Task, function: str, arguments: tuple[object, ...]) -> None:
        try:
            result = self._run(task, function, arguments)
        except InputError as error:
            task.fail(error.field, str(error), error.choices)
        except Exception:  # noqa: BLE001  # or the task would wait for ever
            _log.exception("A worker could not be run.")
            task.fail(task.field, "The server could not run this job. Try again later.")
        else:
            task.succeed(result)

    def _run(self, task: Task, function: str, arguments: tuple[object, ...]) -> dict[str, Any]:
        receiver, sender = self._context.Pipe(duplex=False)
        process = self._context.Process(target=_work, args=(sender, task.field, function, arguments), daemon=True)
        with receiver:
            with sender:
                process.start()
            task.pid = process.pid
            try:
                return self._follow(task, receiver)
            finally:
                process.kill()
                process.join()
                task.pid = None

    def _follow(self, task: Task, receiver: Connection) -> dict[str, Any]:
        deadline = time.monotonic() + 60 * self._limits.job_minutes
        while not self._closing.is_set():
            self._enforce_limits(task, deadline)
            if not receiver.poll(_CHECK_SECONDS):
                continue
            try:
                kind, content = receiver.recv()
            except EOFError, OSError:
                message = "The job stopped unexpectedly. The file may be damaged, or too large for this server."
                raise InputError(task.field, message) from None
            if kind == "result":
                return content
            if kind == "step":
                task.advance(content)
            elif kind == "bug":
                _log.error("A job failed:\n%s", content)
            else:
                raise InputError(*content)
        raise InputError(task.field, "The server is shutting down.")

    def _enforce_limits(self, task: Task, deadline: float) -> None:
        limits = self._limits
        if task.is_cancelled:
            raise InputError(task.field, _CANCELLED)
        if time.monotonic() > deadline:
            raise InputError(task.field, f"The job ran for over {limits.job_minutes:g} minutes. {USE_THE_COMMAND}")
        with suppress(psutil.Error):  # it has just ended, which the pipe reports
            if psutil.Process(task.pid).memory_info().rss > limits.memory_gb * GB:
                raise InputError(task.field, f"The job needed over {limits.memory_gb:g} GB. {USE_THE_COMMAND}")


def _work(sender: Connection, field: str, function: str, arguments: tuple[object, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server handles Ctrl-C
    warnings.simplefilter("ignore")
    try:
        # Visitors' names and progress bars do not belong in the server's log.
        with open(os.devnull, "w", encoding="utf-8") as nowhere, redirect_stderr(nowhere), controls_named(CONTROLS):  # noqa: PTH123
            call = pkgutil.resolve_name(f"{__package__}.{function}")
            sender.send(("result", call(lambda step: sender.send(("step", step)), *arguments)))
    except InputError as error:
        sender.send(("error", (error.field, one_line(error), error.choices)))
    except Exception:  # noqa: BLE001
        sender.send(("bug", traceback.format_exc()))
        sender.send(("error", (field, "The job failed through a fault of the server, whose log has the details.")))
