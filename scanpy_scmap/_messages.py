"""How the package speaks to its user: one logger and one kind of warning."""

from __future__ import annotations

import inspect
import logging
import sys
import warnings
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

_PACKAGE_FOLDER = str(Path(__file__).parent)
_prefix = ContextVar("prefix", default="")


class ScmapWarning(UserWarning):
    """A result was produced, but it deserves a second look."""


class _UnlessConfigured(logging.Handler):
    """Prints to stderr, and leaves that to the application once it has set up logging."""

    def emit(self, record: logging.LogRecord) -> None:
        if not logging.getLogger().handlers:
            sys.stderr.write(f"scmap: {record.getMessage()}\n")


def _format_now(record: logging.LogRecord) -> bool:
    """A handler that keeps its records must not keep the matrices that their arguments describe."""
    record.msg, record.args = record.getMessage(), ()
    return True


logger = logging.getLogger("scanpy_scmap")
logger.addFilter(_format_now)
logger.addHandler(_UnlessConfigured())
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(_prefix.get() + message, ScmapWarning, stacklevel=level)


@contextmanager
def prefixed(prefix: str) -> Iterator[None]:
    """Start our warnings and errors from this thread with `prefix`."""
    token = _prefix.set(prefix)
    try:
        yield
    except (ValueError, KeyError, TypeError) as error:
        error.args = (f"{prefix}{error.args[0] if error.args else ''}", *error.args[1:])
        raise
    finally:
        _prefix.reset(token)


def listing(names: Iterable[object], most: int = 5) -> str:
    """The first few names, quoted, and a count of the rest."""
    everything = list(names)
    shown = ", ".join(repr(str(name)) for name in everything[:most]) or "none"
    return shown if len(everything) <= most else f"{shown} and {len(everything) - most:,} more"
