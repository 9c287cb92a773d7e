"""From parsed options to the description of a file."""

from __future__ import annotations

from dataclasses import fields
from typing import TYPE_CHECKING, Any

from scanpy_scmap._app.request import Source

if TYPE_CHECKING:
    from collections.abc import Mapping
    from pathlib import Path


def source_of(path: Path, options: Mapping[str, Any]) -> Source:
    """The file, with those of the options that say how to read it."""
    return Source(path, **{field.name: options[field.name] for field in fields(Source) if field.name in options})
