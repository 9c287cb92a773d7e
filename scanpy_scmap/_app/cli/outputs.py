"""Writing a command's files, so that neither a failure nor a signal leaves any part of them."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from scanpy_scmap._files.writing import atomically

from .parser import PROGRAM

TERMINATIONS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_STDERR = 2


def write_outputs(writers: Mapping[Path, Callable[[Path], object]], *, force: bool) -> None:
    """Have each writer fill a draft, and give the drafts their names once all are complete."""
    drafts: list[Path] = []

    def leave(number: int) -> None:
        # At once: an exception could surface inside HDF5, which does not recover from one.
        for draft in drafts:
            draft.unlink(missing_ok=True)
        os._exit(128 + number)

    with on_signals([*TERMINATIONS, signal.SIGINT], leave), ExitStack() as renaming:
        for path, write in writers.items():
            try:
                drafts.append(renaming.enter_context(atomically(path, force=force)))
                write(drafts[-1])
            except OSError as error:
                if error.strerror is None:  # it is about an input
                    raise
                raise OSError(
                    f"{path} could not be written: {error.strerror}. Free space, or write elsewhere."
                ) from error


@contextmanager
def on_signals(numbers: list[int], leave: Callable[[int], object]) -> Iterator[None]:
    """Say which of these signals has come, and call `leave`. One that is ignored, as under nohup, stays ignored."""

    def handle(number: int, _: object) -> None:
        with suppress(OSError):  # after a hang-up, the terminal is gone
            os.write(_STDERR, f"{PROGRAM}: stopped by {signal.Signals(number).name}.\n".encode())
        leave(number)

    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, handle) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
