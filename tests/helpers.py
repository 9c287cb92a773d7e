"""Data for the tests."""

import warnings
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import scanpy_scmap as scm

DATA = Path(__file__).parent / "data"
SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared_file(*parts):
    """A file of the real data and R's results, which are kept beside the checkout."""
    path = SHARED.joinpath(*parts)
    if not path.exists():
        pytest.skip(f"needs {Path('..', 'shared', *parts)}, which is not part of the repository")
    return path


@cache
def _read(path):
    return ad.read_h5ad(path)


def dataset(name):
    """A fresh copy of a simulated (`toy_*`) or real data set."""
    return _read(DATA / f"{name}.h5ad" if name.startswith("toy") else shared_file("data", f"{name}.h5ad")).copy()


def golden(name):
    """One of R's tables."""
    file = f"{name}.csv.gz"
    return pd.read_csv(DATA / file if "_toy_" in name else shared_file("golden", file), index_col=0)


def dense(x):
    return x.toarray() if sparse.issparse(x) else np.asarray(x)


def with_matrix(adata, x):
    """The same cells and genes around other values."""
    return ad.AnnData(x, obs=adata.obs.copy(), var=adata.var.copy())


def logged(adata, target_sum=1e6, base=2.0):
    """Log-normalised in float64; without `target_sum`, only logged."""
    x = sparse.csr_matrix(adata.X, dtype=np.float64, copy=True)
    if target_sum:
        x.data *= target_sum / np.repeat(np.asarray(x.sum(axis=1)).ravel(), np.diff(x.indptr))
    x.data = np.log1p(x.data) / np.log(base)
    return with_matrix(adata, x)


def indexed(reference, groupby="label", n_top_genes=100, **options):
    """The reference after the first two published steps."""
    scm.pp.dropout_features(reference, n_top_genes=n_top_genes, **options)
    scm.tl.index_centroids(reference, groupby)
    return reference


def projected(query, reference, **options):
    return scm.tl.project(query, reference, out=True, **options)


def assert_same_labels(actual, expected, atol=1e-5):
    assert expected["scmap_similarity"].notna().any()
    assert actual["scmap_label"].astype(str).tolist() == expected["scmap_label"].astype(str).tolist()
    np.testing.assert_allclose(actual["scmap_similarity"], expected["scmap_similarity"], atol=atol)


@contextmanager
def without_advice():
    """For data on which the published method rightly warns that it does badly."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", scm.ScmapWarning)
        yield
