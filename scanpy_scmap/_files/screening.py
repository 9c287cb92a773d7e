"""What can be learnt of an untrusted file without loading it."""

from __future__ import annotations

import bz2
import gzip
import lzma
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import h5py
from scipy.io import mminfo

from .formats import ending, format_of, ten_x_files
from .stores import open_store, unpacked_bytes

_BYTES_PER_VALUE = 8
_PACKINGS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_NOT_SEPARATORS = bytes(set(range(256)) - set(b",;\t| \r\n"))


def links_elsewhere(path: Path) -> bool:
    """Whether this is an HDF5 file that points to data in other files."""
    if format_of(path) in ("table", "10x matrix", "R data"):
        return False
    with open_store(path) as file:
        return bool(file.visititems_links(partial(_leads_elsewhere, file)))


def unpacked_size(path: Path, limit: float) -> float:
    """The bytes that the file's values would take in memory. Counting may stop once it passes `limit`."""
    kind = format_of(path)
    if measure := {"table": _text_bytes, "10x matrix": _ten_x_bytes, "R data": _r_bytes}.get(kind):
        return measure(path, limit)
    with open_store(path) as store:
        return unpacked_bytes(store)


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


def _r_bytes(path: Path, limit: float) -> float:
    """Its values are stored as they lie in memory, under any number of layers of compression."""
    with ExitStack() as closing:
        stream: Any = closing.enter_context(path.open("rb"))
        while unpack := next((opener for mark, opener in _PACKINGS.items() if stream.peek(8).startswith(mark)), None):
            stream = closing.enter_context(unpack(stream))
        size = 0
        while size <= limit and (chunk := stream.read(2**22)):
            size += len(chunk)
    return size


def _text_bytes(path: Path, limit: float) -> float:
    """The larger of the text and the numbers in it. Counting stops at the limit."""
    n_bytes = n_values = size = 0
    with gzip.open(path) if ending(path.name).endswith(".gz") else path.open("rb") as text:
        while size <= limit and (chunk := text.read(2**22)):
            n_bytes += len(chunk)
            n_values += len(chunk.translate(None, _NOT_SEPARATORS))
            size = max(n_bytes, _BYTES_PER_VALUE * n_values)
    return size
