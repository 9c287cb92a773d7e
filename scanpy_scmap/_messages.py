"""Messages to the user: one logger, one kind of warning, and advice in the terms of the interface in use."""

from __future__ import annotations

import inspect
import logging
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_PACKAGE_FOLDER = str(Path(__file__).parent)
_prefix = ContextVar("prefix", default="")
_controls: ContextVar[Mapping[str, str]] = ContextVar("controls")
_side = ContextVar("side", default="")
_OF_A_MATRIX = ("use", "scale", "log_base", "gene_symbols", "genes_in")


class ScmapWarning(UserWarning):
    """A result was produced, but it should be checked."""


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
    """Warn, and point to the caller's line outside the package."""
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


def control(python_name: str, value: object = None) -> str:
    """What advice should call a function or an argument: its option in the command, or its field on the page."""
    name = _side.get() + python_name if python_name in _OF_A_MATRIX else python_name
    own = _controls.get({}).get(name)
    if value is None:
        return own or name
    shown = f"{value:.3g}" if isinstance(value, float) else repr(value)
    return f"{name}={shown}" if own is None else f"{own} {shown}"


@contextmanager
def advising_on_reference() -> Iterator[None]:
    """Have `control` name the reference's arguments in place of the query's, in this thread."""
    token = _side.set("reference_")
    try:
        yield
    finally:
        _side.reset(token)


@contextmanager
def controls_named(names: Mapping[str, str]) -> Iterator[None]:
    """Have `control` give these names for the Python ones, in this thread."""
    token = _controls.set(names)
    try:
        yield
    finally:
        _controls.reset(token)


def one_line(error: BaseException) -> str:
    """An exception's message, without line breaks or the quotes of a KeyError."""
    text = str(error.args[0]) if isinstance(error, KeyError) and error.args else str(error)
    return " ".join(text.split()) or type(error).__name__


def listing(names: Iterable[object], most: int = 5) -> str:
    """The first few names, quoted, and a count of the rest."""
    everything = list(names)
    shown = ", ".join(repr(str(name)) for name in everything[:most]) or "none"
    return shown if len(everything) <= most else f"{shown} and {len(everything) - most:,} more"
