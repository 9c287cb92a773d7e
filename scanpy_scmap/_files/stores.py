"""h5ad and zarr files whose matrices stay on disk."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np
from anndata import AnnData
from anndata.io import read_elem, sparse_dataset, write_elem

from scanpy_scmap._blocks.progress import with_progress

from .formats import is_zarr

type Streaming = Literal["never", "if large", "always"]

# Below this, a matrix is read once and kept, which is quicker than a pass over the file for each step.
STREAM_FROM_BYTES = 2**30
_COPY_BYTES = 32 * 2**20
_SPARSE = ("csr_matrix", "csc_matrix")


def is_store(path: Path) -> bool:
    """Whether this is an HDF5 file or the root of a zarr group."""
    return is_zarr(path) if path.is_dir() else h5py.is_hdf5(path)


def open_store(path: Path) -> AbstractContextManager[Any]:
    """The root group of an HDF5 file or a zarr folder, for reading."""
    if not path.is_dir():
        import hdf5plugin  # noqa: F401  # adds zstd, Blosc and the other filters to HDF5

        return h5py.File(path, "r")
    import zarr

    return nullcontext(zarr.open_group(path, mode="r"))


def unpacked_bytes(element: Any) -> int:
    """The memory that an array, or all the arrays of a group, would take."""
    if _is_array(element):
        return int(math.prod(element.shape or ()) * getattr(element.dtype, "itemsize", 8))
    return sum(unpacked_bytes(element[name]) for name in element)


def should_stream(store: Any, stream: Streaming) -> bool:
    """Whether the matrices can stay on disk, and are wanted there."""
    return is_by_element(store) and (
        stream == "always" or (stream == "if large" and unpacked_bytes(store) >= STREAM_FROM_BYTES)
    )


def is_by_element(store: Any) -> bool:
    """Whether the file is of anndata 0.8 or later, whose elements can be read one by one."""
    return _encoding(store) == "anndata"


def is_compressed(store: Any) -> bool:
    """Whether the main matrix is."""
    x = store.get("X")
    values = x if x is None or _is_array(x) else x["data"]
    if isinstance(values, h5py.Dataset):
        return bool(values.id.get_create_plist().get_nfilters())
    return bool(getattr(values, "compressors", ()))


def read_streamed(store: Any) -> AnnData:
    """The annotations in memory, around matrices that are read in blocks.

    anndata's backed mode would load every layer, and its lazy mode needs dask.
    """
    parts = {name: read_elem(store[name]) for name in ("obs", "var", "varm", "uns") if name in store}
    for slot in ("layers", "obsm"):
        parts[slot] = {name: _on_disk(store[slot][name]) for name in store.get(slot, ())}
    if "raw" in store and _encoding(store["raw"]) == "raw":
        raw = store["raw"]
        parts["raw"] = {"X": _on_disk(raw["X"])} | {
            name: read_elem(raw[name]) for name in ("var", "varm") if name in raw
        }
    return AnnData(_on_disk(store["X"]) if "X" in store else None, **parts)


def write_streamed(adata: AnnData, store: Any, target: h5py.File, options: Mapping[str, Any]) -> None:
    """Write the object's annotations, and its matrices as they are in the store. `options` are those of datasets."""
    target.attrs.update(store.attrs)
    for name in set(store) - {"obs", "var", "obsm", "uns"}:
        _copy(store[name], target, name, options)
    new = {name: array for name, array in adata.obsm.items() if isinstance(array, np.ndarray)}
    for name, element in {"obs": adata.obs, "var": adata.var, "uns": dict(adata.uns), "obsm": new}.items():
        write_elem(target, name, element, dataset_kwargs=options)
    for name in set(adata.obsm) - set(new):
        _copy(store["obsm"][name], target["obsm"], name, options)


def _is_array(element: Any) -> bool:
    return hasattr(element, "shape")


def _is_numeric_matrix(element: Any) -> bool:
    return _is_array(element) and element.ndim > 0 and element.dtype.kind in "biuf"


def _encoding(element: Any) -> str:
    return str(element.attrs.get("encoding-type", ""))


def _on_disk(element: Any) -> Any:
    if _encoding(element) in _SPARSE:
        return sparse_dataset(element)
    return element if _is_numeric_matrix(element) else read_elem(element)


def _copy(element: Any, target: h5py.Group, name: str, options: Mapping[str, Any]) -> None:
    if isinstance(element, h5py.HLObject):
        target.copy(element, name)  # chunk by chunk, still compressed
    elif _is_numeric_matrix(element):
        copy = target.create_dataset(name, element.shape, element.dtype, **options)
        copy.attrs.update(element.attrs)
        step = max(_COPY_BYTES * element.shape[0] // max(unpacked_bytes(element), 1), 1)
        starts = range(0, element.shape[0], step)
        for start in with_progress(starts, len(starts), f"Writing {copy.name}"):
            copy[start : start + step] = element[start : start + step]
    elif _encoding(element) in (*_SPARSE, "dict", "raw"):
        group = target.create_group(name)
        group.attrs.update(element.attrs)
        for member in element:
            _copy(element[member], group, member, options)
    else:
        write_elem(target, name, read_elem(element), dataset_kwargs=options)
