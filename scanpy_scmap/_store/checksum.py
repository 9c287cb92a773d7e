"""Noticing damage that the file formats let through: h5ad has no checksums, and zarr reads a lost chunk as zeros."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scanpy_scmap._projection.index import Index


def checksum(index: Index) -> int:
    """The CRC-32 of an index's names and arrays. Saved files hold it, so it changes only with the format."""
    names = "\n".join([*map(str, index.genes.names), *map(str, index.types)])
    arrays = [(index.per_gene[name], "<f8") for name in sorted(index.per_gene)]
    if index.cells is not None:
        values = index.cells.values
        arrays += [(index.cells.codes, "<i4"), (values.indptr, "<i8"), (values.indices, "<i4"), (values.data, "<f4")]
    total = zlib.crc32(names.encode())
    for array, dtype in arrays:
        total = zlib.crc32(np.ascontiguousarray(array, dtype).data, total)
    return total
