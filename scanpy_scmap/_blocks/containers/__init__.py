"""A reader of row blocks for each kind of container."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from .memory import open_in_memory
from .source import Source


def open_source(x: Any) -> Source:
    """The reader that suits `x`."""
    library = _library(x)
    if _library(x._meta if library == "dask" else x) in ("cupy", "cupyx"):
        raise TypeError(
            "The matrix is on a GPU, and scanpy_scmap runs on the CPU. "
            "Move it back first, with rapids_singlecell.get.anndata_to_CPU(adata)."
        )
    if x.dtype.kind not in "biuf":
        raise TypeError(f"The matrix holds values of type {x.dtype}, not numbers. Convert it with .astype('float32').")
    if isinstance(x, np.ndarray) or sparse.issparse(x):
        return open_in_memory(x)
    if library == "dask":
        from .dask import open_dask

        return open_dask(x)
    if library in ("h5py", "zarr", "anndata"):
        from .disk import open_disk

        return open_disk(x)
    raise TypeError(f"A matrix of type {type(x).__name__} cannot be read. Use a NumPy array or a SciPy CSR matrix.")


def _library(x: object) -> str:
    """The package that defines the object's root class, told without importing any."""
    packages = [cls.__module__.partition(".")[0] for cls in type(x).__mro__]
    return next((name for name in ("dask", "cupy", "cupyx") if name in packages), packages[0])
