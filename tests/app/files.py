"""The toy data, saved as users have it."""

import gzip
import io

import h5py
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import mmwrite

import scanpy_scmap as scm
from tests.helpers import DATA, dataset, dense, indexed

QUERY, REFERENCE = DATA / "toy_query.h5ad", DATA / "toy_reference.h5ad"
MARKUP = "<img src=x onerror=alert(1)>"


def by_centroids():
    """What the API makes of the toy data with the published method's defaults."""
    return scm.tl.project(dataset("toy_query"), indexed(dataset("toy_reference"), n_top_genes=None), out=True)


def read_labels(source):
    return pd.read_csv(source, index_col="cell")


def as_frame(adata):
    return pd.DataFrame(dense(adata.X), adata.obs_names, adata.var_names)


def write_ten_x_folder(adata, folder, *, packed=True, prefix="", legacy=False):
    matrix = io.BytesIO()
    mmwrite(matrix, sparse.coo_matrix(adata.X.T))
    kind = "" if legacy else "\tGene Expression"
    contents = {
        "matrix.mtx": matrix.getvalue(),
        "genes.tsv" if legacy else "features.tsv": "".join(f"id{g}\t{g}{kind}\n" for g in adata.var_names).encode(),
        "barcodes.tsv": "".join(f"{cell}\n" for cell in adata.obs_names).encode(),
    }
    folder.mkdir()
    for name, content in contents.items():
        (folder / f"{prefix}{name}{'.gz' * packed}").write_bytes(gzip.compress(content) if packed else content)


def write_ten_x_hdf5(adata, path, n_antibodies=0):
    x, genes = sparse.csr_matrix(adata.X), np.array(list(adata.var_names), "S")
    contents = {
        "data": x.data,
        "indices": x.indices,
        "indptr": x.indptr,
        "shape": x.shape[::-1],
        "barcodes": np.array(list(adata.obs_names), "S"),
        "features/id": genes,
        "features/name": genes,
        "features/feature_type": np.repeat(
            [b"Gene Expression", b"Antibody Capture"], [len(genes) - n_antibodies, n_antibodies]
        ),
        "features/genome": np.full(len(genes), b"toy"),
    }
    with h5py.File(path, "w") as file:
        for name, values in contents.items():
            file[f"matrix/{name}"] = values


def write_as_seurat_disk(adata, path):
    """With factors as bare codes, the first one NA, and with the names of `.raw` as a column."""
    text, types = h5py.string_dtype(), adata.obs["label"].cat
    tables = {
        "obs": {"_index": adata.obs_names, "label": np.append(-(2**31), types.codes[1:]).astype("i4")},
        "var": {"_index": adata.var_names},
        "raw/var": {"_index": adata.var_names},
    }
    with h5py.File(path, "w") as file:
        file["X"] = file["raw/X"] = dense(adata.X)
        for name, columns in tables.items():
            for column, values in columns.items():
                file[f"{name}/{column}"] = np.array(list(values), text) if column == "_index" else values
            file[name].attrs.update({"_index": "_index", "encoding-type": "dataframe", "encoding-version": "0.1.0"})
            file[name].attrs.create("column-order", list(columns)[-1:], dtype=text)
        file["obs/__categories/label"] = np.array(list(types.categories), text)


def with_awkward_names(folder):
    """A query and a reference whose names would be markup in a page, or formulas in a spreadsheet."""
    query, reference = dataset("toy_query"), dataset("toy_reference")
    query.obs_names = ["=1+1", "@cell", "-7", *query.obs_names[3:]]
    query.obs[f"cluster {MARKUP}"] = query.obs["label"].cat.rename_categories({"beta": f"$\\oops{{$ {MARKUP}"})
    reference.obs["label"] = reference.obs["label"].cat.rename_categories({"alpha": MARKUP, "beta": "=HYPERLINK(1)"})
    reference.var_names = [name if name in query.var_names else name + MARKUP for name in reference.var_names]
    query.write_h5ad(folder / "query.h5ad")
    reference.write_h5ad(folder / "reference.h5ad")
    return folder / "query.h5ad", folder / "reference.h5ad"
