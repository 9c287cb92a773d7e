"""A progress bar that only long work shows."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from scanpy_scmap._messages import logger

T = TypeVar("T")

QUIET_SECONDS = 2.0
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left"


def with_progress(steps: Iterable[T], total: int, description: str) -> Iterator[T]:
    """Pass `steps` through, with a bar once they have taken a while. Work without a description stays quiet."""
    remaining = iter(steps)
    deadline = time.monotonic() + QUIET_SECONDS
    for done, step in enumerate(remaining, start=1):
        yield step
        # Not tqdm's own delay: even a hidden bar starts a thread, which makes a later fork unsafe.
        if description and done < total and time.monotonic() > deadline and logger.isEnabledFor(logging.INFO):
            from tqdm import tqdm

            yield from tqdm(remaining, desc=description, total=total, initial=done, leave=False, bar_format=_BAR)
