"""Writing an h5ad file, also where the disk fills up on the way."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
from anndata import AnnData, settings
from anndata.io import write_elem

from scanpy_scmap._anndata.slots import storable_name
from scanpy_scmap._messages import warn

from .stores import write_streamed

_GZIP = {"compression": "gzip", "compression_opts": 1}


def write_h5ad(adata: AnnData, path: Path, store: Any = None, *, compressed: bool = False) -> None:
    """Write an object, whose matrices may be copied from the `store` that it was read from.

    It renames the columns that h5ad cannot hold.
    """
    for table in (adata.obs, adata.var):
        table.rename(columns=_storable_names(table.columns), inplace=True)
    options = _GZIP if compressed else {}
    with settings.override(allow_write_nullable_strings=True), _hdf5_output(path) as file:
        if store is None:
            adata.strings_to_categoricals()
            write_elem(file, "/", adata, dataset_kwargs=options)
        else:
            write_streamed(adata, store, file, options)


def _storable_names(columns: Iterable[str]) -> dict[str, str]:
    taken = set(columns)
    renamed: dict[str, str] = {}
    for name in columns:
        if (new := storable_name(name)) != name:
            while new in taken:
                new += "_"
            taken.add(renamed.setdefault(name, new))
            warn(f"h5ad cannot hold a column named {name!r}, so the output calls it {new!r}.")
    return renamed


class _QuietFile(io.FileIO):
    """Keeps a failure to write from HDF5, which could not close the file after it, and would crash the process."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and self.failure is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0


@contextmanager
def _hdf5_output(path: Path) -> Iterator[h5py.File]:
    with _QuietFile(path, "w+") as raw:
        try:
            with h5py.File(raw, "w") as file:
                yield file
        finally:
            if raw.failure is not None:
                raise raw.failure
