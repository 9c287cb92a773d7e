"""Errors and warnings as the command and the page report them."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from scanpy_scmap._messages import ScmapWarning, logger, one_line

BAD_INPUT = (ValueError, KeyError, TypeError, OSError, MemoryError)
"""What the public functions raise when the cause is not a bug."""


class InputError(ValueError):
    """A mistake, and the option or form field that can put it right."""

    def __init__(self, field: str, message: str, choices: Sequence[Mapping[str, Any]] = ()) -> None:
        super().__init__(message)
        self.field = field
        self.choices = choices
        """The columns that the message tells the user to choose from."""


@contextmanager
def reporting_to(field: str, context: str = "") -> Iterator[None]:
    """Report any bad input that is met inside as a mistake in `field`."""
    try:
        yield
    except InputError:
        raise
    except BAD_INPUT as error:
        raise InputError(field, context + one_line(error)) from error


@dataclass
class Remarks:
    """The warnings and log lines of a job."""

    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _Collector(logging.Handler):
    def __init__(self, notes: list[str]) -> None:
        super().__init__()
        self._notes = notes

    def emit(self, record: logging.LogRecord) -> None:
        self._notes.append(record.getMessage())


@contextmanager
def collecting_remarks(on_warning: Callable[[str], object] = str) -> Iterator[Remarks]:
    """Collect our log lines and warnings. Other libraries' warnings are meant for programmers, and are dropped."""
    remarks = Remarks()
    collector = _Collector(remarks.notes)

    def keep(message: Warning | str, *_: object, **__: object) -> None:
        # A library may put a filter of its own before ours, as numcodecs does.
        if isinstance(message, ScmapWarning) and (text := one_line(message)) not in remarks.warnings:
            remarks.warnings.append(text)
            on_warning(text)

    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("always", ScmapWarning)
        warnings.showwarning = keep
        logger.addHandler(collector)
        try:
            yield remarks
        finally:
            logger.removeHandler(collector)
