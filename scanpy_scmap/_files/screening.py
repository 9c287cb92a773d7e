"""What an upload must pass before any reader sees it."""

from __future__ import annotations

import gzip
from functools import partial
from typing import TYPE_CHECKING

import h5py
from scipy.io import mminfo

from scanpy_scmap._app.web.limits import GB, USE_THE_COMMAND

from .formats import ending, format_of, ten_x_files
from .stores import unpacked_bytes

if TYPE_CHECKING:
    from pathlib import Path

_BYTES_PER_VALUE = 8
_NOT_SEPARATORS = bytes(set(range(256)) - set(b",;\t| \r\n"))


def reason_to_refuse(path: Path, unpacked_gb: float) -> str | None:
    """What to say of a file that points to others, or that would be too large once unpacked."""
    limit, kind = unpacked_gb * GB, format_of(path)
    if kind == "table":
        size: float = _text_bytes(path, limit)
    elif kind == "10x matrix":
        size = _ten_x_bytes(path, limit)
    else:
        with h5py.File(path, "r") as file:
            if file.visititems_links(partial(_leads_elsewhere, file)):
                return (
                    "This file links to data stored elsewhere, which the server does not follow. "
                    "Read it and save it again as one whole file."
                )
            size = unpacked_bytes(file)
    return f"Unpacked, this is over the limit of {unpacked_gb:g} GB. {USE_THE_COMMAND}" if size > limit else None


def _leads_elsewhere(file: h5py.File, name: str, link: object) -> bool | None:
    """True stops h5py's walk, and None continues it. No link is followed before it is known to be a plain one."""
    if not isinstance(link, h5py.HardLink):
        return True
    element = file[name]
    return True if isinstance(element, h5py.Dataset) and (element.is_virtual or element.external) else None


def _ten_x_bytes(folder: Path, limit: float) -> float:
    matrix, *names = ten_x_files(folder)
    n_rows, n_columns, n_values, *_ = mminfo(matrix)
    return _BYTES_PER_VALUE * (n_rows + n_columns + n_values) + sum(_text_bytes(path, limit) for path in names)


def _text_bytes(path: Path, limit: float) -> int:
    """The larger of the text and the numbers in it. Counting stops at the limit."""
    n_bytes = n_values = size = 0
    with gzip.open(path) if ending(path.name).endswith(".gz") else path.open("rb") as text:
        while size <= limit and (chunk := text.read(2**22)):
            n_bytes += len(chunk)
            n_values += len(chunk.translate(None, _NOT_SEPARATORS))
            size = max(n_bytes, _BYTES_PER_VALUE * n_values)
    return size
