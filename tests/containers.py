"""The same cells in every container that we read."""

import warnings

import anndata as ad
import dask.array as da
import numpy as np
from scipy import sparse

from tests.helpers import dense, with_matrix

LAYOUTS = {"csr": sparse.csr_matrix, "csc": sparse.csc_matrix, "dense": dense}
IN_MEMORY = ["csr", "csc", "dense"]
OUT_OF_CORE = [
    *(
        f"{store}-{layout}"
        for store in ("backed", "gzip", "lazyh5ad", "lazyzarr", "zarr", "dask")
        for layout in LAYOUTS
    ),
    "shuffled-csr",
]


def save(adata, path, **options):
    """Write h5ad or zarr, by the path's suffix, without anndata's notices of future defaults."""
    with warnings.catch_warnings(), ad.settings.override(allow_write_nullable_strings=True):
        warnings.simplefilter("ignore")
        (adata.write_zarr if path.suffix == ".zarr" else adata.write_h5ad)(path, **options)
    return path


def read_lazily(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ad.experimental.read_lazy(path)


def in_container(adata, container, folder):
    """`adata` as `"LAYOUT"` or `"STORE-LAYOUT"`."""
    store, _, layout = container.rpartition("-")
    adata = with_matrix(adata, LAYOUTS[layout](adata.X))
    name = folder / f"{container}-{len(list(folder.iterdir()))}"
    if store in ("backed", "gzip", "shuffled"):
        options = {"compression": "gzip"} if store != "backed" else {}
        path = save(adata, name.with_suffix(".h5ad"), **options)
        if store == "shuffled":
            _shuffle_bytes(path)
        return ad.read_h5ad(path, backed="r")
    if store.startswith("lazy"):
        return read_lazily(save(adata, name.with_suffix(f".{store.removeprefix('lazy')}")))
    if store == "zarr":
        import zarr

        x = zarr.open(save(adata, name.with_suffix(".zarr")), mode="r")["X"]
        return with_matrix(adata, x if layout == "dense" else ad.io.sparse_dataset(x))
    if store == "dask":
        chunks = {"csr": (30, -1), "csc": (-1, 200), "dense": (30, 300)}[layout]
        return with_matrix(adata, da.from_array(adata.X, chunks=chunks, asarray=False))
    return adata


def _shuffle_bytes(path):
    import h5py

    with h5py.File(path, "r+") as file:
        values = np.asarray(file["X/data"])
        del file["X/data"]
        file["X"].create_dataset("data", data=values, chunks=(1000,), compression="gzip", shuffle=True)
