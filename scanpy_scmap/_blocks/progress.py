"""Progress, which only long work shows: a bar for a terminal or a notebook, and a few lines for a log."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Iterable, Iterator

from scanpy_scmap._messages import logger

QUIET_SECONDS = 2.0
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left"
_SECONDS_PER_LINE = 30.0
_MOST_LINES = 10


def with_progress[T](steps: Iterable[T], total: int, description: str) -> Iterator[T]:
    """Pass `steps` through, and show progress once they have taken a while. Without a description, show none."""
    remaining = iter(steps)
    deadline = time.monotonic() + QUIET_SECONDS
    for done, step in enumerate(remaining, start=1):
        yield step
        # Not tqdm's own delay: even a hidden bar starts a thread, which makes a later fork unsafe.
        if description and done < total and time.monotonic() > deadline and logger.isEnabledFor(logging.INFO):
            yield from (_with_bar if _can_redraw() else _with_lines)(remaining, done, total, description)


def _can_redraw() -> bool:
    return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")


def _with_bar[T](steps: Iterator[T], done: int, total: int, description: str) -> Iterable[T]:
    from tqdm import tqdm

    return tqdm(steps, desc=description, total=total, initial=done, leave=False, bar_format=_BAR)


def _with_lines[T](steps: Iterator[T], done: int, total: int, description: str) -> Iterable[T]:
    next_time = next_step = 0.0
    for position, step in enumerate(steps, start=done):
        if position >= next_step and time.monotonic() >= next_time:
            sys.stderr.write(f"scmap: {description}: {position / total:.0%}\n")
            next_time, next_step = time.monotonic() + _SECONDS_PER_LINE, position + total / _MOST_LINES
        yield step
