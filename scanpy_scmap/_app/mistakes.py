"""Errors and warnings for people who called no Python function."""

from __future__ import annotations

import logging
import warnings
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from scanpy_scmap._messages import ScmapWarning, logger

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

BAD_INPUT = (ValueError, KeyError, TypeError, OSError, MemoryError)
"""What the public functions raise when the cause is not a bug."""


class InputError(ValueError):
    """A mistake, and the option or form field that can put it right."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


def one_line(error: BaseException) -> str:
    """An exception's message, without line breaks or the quotes of a KeyError."""
    text = str(error.args[0]) if isinstance(error, KeyError) and error.args else str(error)
    return " ".join(text.split()).replace("try tl.annotate", "try the marker model") or type(error).__name__


@contextmanager
def blaming(field: str, context: str = "") -> Iterator[None]:
    """Lay any bad input that is met inside at the door of `field`."""
    try:
        yield
    except InputError:
        raise
    except BAD_INPUT as error:
        raise InputError(field, context + one_line(error)) from error


@contextmanager
def reading(field: str, name: str, kind: str) -> Iterator[None]:
    """As `blaming`, around another library's reader, which a damaged file can make raise anything at all."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        advice = "If it is damaged or incomplete, save or copy it again."
        raise InputError(field, f"{name} cannot be read as {kind}. {advice} Cause: {one_line(error)}") from error


@dataclass
class Remarks:
    """What the package said during a job."""

    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _Collector(logging.Handler):
    def __init__(self, notes: list[str]) -> None:
        super().__init__()
        self._notes = notes

    def emit(self, record: logging.LogRecord) -> None:
        self._notes.append(record.getMessage())


@contextmanager
def listening(on_warning: Callable[[str], object] = str) -> Iterator[Remarks]:
    """Collect our log lines and warnings. Other libraries' warnings speak to programmers, and are dropped."""
    remarks = Remarks()
    collector = _Collector(remarks.notes)

    def keep(message: Warning | str, *_: object, **__: object) -> None:
        if (text := one_line(Warning(message))) not in remarks.warnings:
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
