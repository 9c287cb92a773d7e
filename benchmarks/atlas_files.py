"""Atlas-sized files, written in seconds by repeating the stored chunks of a few thousand cells."""

import os
import zlib

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import zarr

CHUNK = 2**18  # values; h5py's own choice for a large matrix


def write_atlas(path, n_cells, make_cells, *, gzip=False):
    """Write h5ad or zarr, by the path's suffix, with about `n_cells` cells."""
    cells = make_cells()
    n_values = cells.X.nnz // CHUNK * CHUNK  # whole chunks, so that they can repeat
    n_rows = np.searchsorted(cells.X.indptr, n_values)
    lengths = np.diff(cells.X.indptr[: n_rows + 1].clip(max=n_values))
    repeats = -(-n_cells // n_rows)
    obs = pd.DataFrame(
        {"cell_type": cells.obs["cell_type"].array[np.tile(np.arange(n_rows), repeats)]},
        index=pd.Index([f"cell{i}" for i in range(n_rows * repeats)], dtype=object),
    )
    empty = ad.AnnData(obs=obs, var=cells.var)
    arrays = {"data": cells.X.data[:n_values], "indices": cells.X.indices[:n_values]}
    if path.suffix == ".zarr":
        empty.write_zarr(path)
        root = zarr.open_group(path, mode="r+", use_consolidated=False)
        _describe(_write_zarr(root, path, arrays, repeats), empty.shape, np.tile(lengths, repeats))
        zarr.consolidate_metadata(path)
    else:
        empty.write_h5ad(path)
        with h5py.File(path, "r+") as root:
            _describe(_write_hdf5(root, arrays, repeats, gzip), empty.shape, np.tile(lengths, repeats))
    return path


def _describe(group, shape, lengths):
    group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": list(shape)})
    group["indptr"] = np.append(0, lengths.cumsum(dtype=np.int64))


def _write_hdf5(root, arrays, repeats, gzip):
    group = root.create_group("X")
    for name, values in arrays.items():
        options = {"chunks": (CHUNK,), "compression": "gzip" if gzip else None}
        stored = group.create_dataset(name, (len(values) * repeats,), values.dtype, **options)
        chunks = [zlib.compress(chunk, 4) if gzip else chunk.tobytes() for chunk in values.reshape(-1, CHUNK)]
        for number, chunk in enumerate(chunks * repeats):
            stored.id.write_direct_chunk((number * CHUNK,), chunk)
    return group


def _write_zarr(root, path, arrays, repeats):
    group = root.create_group("X")
    for name, values in arrays.items():
        stored = group.create_array(name, shape=(len(values) * repeats,), dtype=values.dtype, chunks=(CHUNK,))
        stored[: len(values)] = values
        n_chunks, folder = len(values) // CHUNK, path / "X" / name
        for number in range(n_chunks, n_chunks * repeats):
            os.link(*(folder / stored.metadata.encode_chunk_key((n,)) for n in (number % n_chunks, number)))
    return group
