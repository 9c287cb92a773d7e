"""Timing one step of a sweep, which may fail without ending the others."""

from __future__ import annotations

import logging
import time
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from scanpy_scmap._messages import ScmapWarning, logger

if TYPE_CHECKING:
    from collections.abc import Callable

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Step(Generic[T]):
    """A result and what it cost, or why there is none."""

    value: T | None
    seconds: float = 0.0
    error: Exception | None = None

    def then(self, function: Callable[[T], R]) -> Step[R]:
        """The next step, which fails with this one."""
        value = self.value
        return Step(None, error=self.error) if value is None else attempt(lambda: function(value))


def attempt(function: Callable[[], T]) -> Step[T]:
    """Run a step quietly: a sweep visits bad settings on purpose, and its table shows how bad they are."""
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=ScmapWarning):
            start = time.perf_counter()
            return Step(function(), time.perf_counter() - start)
    except (ValueError, MemoryError) as error:
        return Step(None, error=error.with_traceback(None))
    finally:
        logger.setLevel(level)
