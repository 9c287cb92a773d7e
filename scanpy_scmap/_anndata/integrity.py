"""Detecting a damaged index. The file formats cannot: h5ad has no checksums, and zarr reads a lost chunk as zeros."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import fields
from itertools import chain
from typing import Any

import numpy as np

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.scale import Scale
from scanpy_scmap._messages import listing
from scanpy_scmap._projection.index import Index

_VALUES_AT_ONCE = 2**16
_REQUIRED = ("genes", "named_by_symbol", "named_by_id", "types", "colors", "scale")


def damage(fault: str) -> ValueError:
    """The error for an index with this fault."""
    return ValueError(f"The index is damaged: {fault}. Copy or build it again.")


def check_record(record: Mapping[str, Any], method: str) -> None:
    """Refuse a record that lacks an entry."""
    missing = [name for name in (*_REQUIRED, "codes" if method == "cells" else "per_gene") if name not in record]
    if missing:
        raise damage(f"its record in .uns lacks {listing(missing)}")
    if "kind" not in record["scale"] or not set(record["scale"]) <= {entry.name for entry in fields(Scale)}:
        raise damage("its scale cannot be read")


def check_sizes(index: Index) -> None:
    """Refuse parts whose size is not what the genes and types call for, since kernels do not check their bounds."""
    n_genes, n_types, cells = len(index.genes), len(index.types), index.cells
    fits = {"colors": len(index.colors) == n_types}
    if cells is None:
        by_type = next(iter(index.per_gene.values()), ())
        fits["arrays"] = np.shape(by_type) == (n_genes, n_types)
    else:
        values = cells.values
        fits["cells"] = values.shape[1] == n_genes and _below(values.indices, n_genes)
        fits["cells"] &= _below(np.diff(values.indptr), n_genes + 1)
        fits["codes"] = _below(cells.codes, max(n_types, 1))
    if misfits := [name for name, fit in fits.items() if not fit]:
        raise damage(f"its {' and '.join(misfits)} do not fit its {n_genes:,} genes and {n_types:,} types")


def checksum(index: Index) -> int:
    """The CRC-32 of an index's names and arrays. Saved files hold it, so it changes only with the format."""
    genes, scale = index.genes, index.scale
    lists = (names for names in (genes.names, genes.symbols, genes.ensembl, index.types) if names is not None)
    text = "\n".join(map(str, chain.from_iterable(as_text(names).tolist() for names in lists)))
    arrays: list[tuple[Any, str]] = [([scale.log_base or 0, scale.target_sum or 0, scale.typical_total or 0], "<f8")]
    arrays += [(index.per_gene[name], "<f8") for name in sorted(index.per_gene)]
    if index.cells is not None:
        values = index.cells.values
        arrays += [(index.cells.codes, "<i4"), (values.indptr, "<i8"), (values.indices, "<i4"), (values.data, "<f4")]
    total = zlib.crc32(text.encode())
    for array, dtype in arrays:
        flat = np.ravel(array)
        for start in range(0, len(flat), _VALUES_AT_ONCE):
            total = zlib.crc32(flat[start : start + _VALUES_AT_ONCE].astype(dtype).data, total)
    return total


def _below(positions: Any, limit: int) -> bool:
    return bool(positions.min(initial=0) >= 0 and positions.max(initial=0) < limit)
