"""Reading the indexes in a file, and nothing else of it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem
from scipy import sparse

from scanpy_scmap._anndata.cells import VALUES, transfer_names
from scanpy_scmap._anndata.indexes import check_format, held_methods, read_index
from scanpy_scmap._anndata.integrity import checksum
from scanpy_scmap._anndata.slots import field_name, read_record, storable_name
from scanpy_scmap._arguments import INDEX_KINDS
from scanpy_scmap._projection.index import Index

from .stores import is_store, open_store


def read_index_file(path: str | os.PathLike[str], key: str, method: str | None, transfer: Any = None) -> Index:
    """The index in an h5ad file or a zarr store, checked against its checksum."""
    path, names = Path(path).expanduser(), transfer_names(transfer)
    if not path.exists():
        raise FileNotFoundError(f"The reference {path} does not exist. Pass an AnnData, or the path of a saved one.")
    if not is_store(path):
        raise ValueError(
            f"{path} is no index: it is neither an h5ad file nor a zarr store. If it was one, its beginning is lost: "
            "copy it again. For a table of genes x types, use read_centroids."
        )
    with _reporting_damage(path), open_store(path) as store:
        holder = AnnData(uns={key: read_elem(store["uns"][key])} if "uns" in store and key in store["uns"] else {})
    check_format(holder, key)  # first, since a later format may keep its parts elsewhere
    if not held_methods(holder, key):
        raise ValueError(
            f"{path} is no index: it holds none under the key {key!r}. Read it with anndata and use tl.annotate, or "
            "index it and save the result of get.index. If it was indexed with key_added, pass that as reference_key."
        )
    with _reporting_damage(path), open_store(path) as store:
        holder = _without_matrices(store, key, dict(holder.uns), names, with_cells=method in (None, "cells"))
    return verified_index(holder, path, key, method, transfer)


def verified_index(holder: AnnData, path: Path, key: str, method: str | None, transfer: Any = None) -> Index:
    """The index in what was read from `path`, checked against its checksum."""
    index = read_index(holder, key, method, transfer)
    if read_record(holder, key, index.method).get("checksum") not in (None, checksum(index)):
        raise ValueError(
            f"{path} is damaged: its index differs from the one that was written. Copy or build it again. "
            "An index that was edited in Python must pass through get.index before it is saved."
        )
    return index


def methods_in_file(path: str | os.PathLike[str], key: str) -> tuple[list[str], bool]:
    """The kinds of index in a file of any format, and whether it also has a matrix."""
    path = Path(path).expanduser()
    if not path.exists() or not is_store(path):
        return [], True
    with _reporting_damage(path), open_store(path) as store:
        stored = store["uns"][key] if "uns" in store and key in store["uns"] else {}
        methods = [name for name in INDEX_KINDS if hasattr(stored, "keys") and name in stored]
        return methods, _has_matrix(store)


def _has_matrix(store: Any) -> bool:
    matrices = [store.get("X"), *(store["layers"][name] for name in store.get("layers", ()))]
    return any(x is not None and x.attrs.get("encoding-type") != "null" for x in matrices) or hasattr(
        store.get("raw"), "keys"
    )


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError, PermissionError, BlockingIOError:
        raise
    except Exception as error:  # h5py, zarr, their codecs and anndata each raise their own kinds
        raise ValueError(f"{path} is damaged, and cannot be read ({error}). Copy or build it again.") from error


def _without_matrices(store: Any, key: str, uns: dict[str, Any], transfer: list[str], *, with_cells: bool) -> AnnData:
    obs, obsm = pd.DataFrame(index=pd.Index([], dtype=object)), {}
    if with_cells and "cells" in uns[key]:
        wanted = [storable_name(name) for name in transfer or transfer_names(uns[key]["cells"].get("transfer"))]
        obs = read_elem(store["obs"])
        obsm = {name: np.empty((len(obs), 0)) for name in store.get("obsm", ())}  # for an error to list
        obsm |= _members(store, "obsm", [field_name(key, VALUES), *wanted])
        uns = uns | _members(store, "uns", [f"{name}_colors" for name in wanted])
    raw = None
    if "raw" in store and hasattr(store["raw"], "keys"):  # zarr marks an absent .raw with an empty array
        raw = _genes(store["raw"], key)
        raw["X"] = sparse.csr_matrix((len(obs), len(raw["var"])))
    return AnnData(obs=obs, obsm=obsm, uns=uns, raw=raw, **_genes(store, key))


def _genes(store: Any, key: str) -> dict[str, Any]:
    ours = [name for name in store.get("varm", ()) if name.startswith(field_name(key, ""))]
    return {"var": read_elem(store["var"]), "varm": _members(store, "varm", ours)}


def _members(store: Any, group: str, names: list[str]) -> dict[str, Any]:
    present = set(store.get(group, ()))
    return {name: read_elem(store[group][name]) for name in names if name in present}
