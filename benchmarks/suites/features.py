"""M3Drop, NBumi and the other selectors. `pip install m3drop` adds the comparison with that package."""

import io
import tempfile
import time
import warnings
from contextlib import redirect_stdout
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import anndata as ad
import scanpy as sc
from scipy.sparse.linalg import LinearOperator, eigsh

import scanpy_scmap as scm
from benchmarks.timing import compare, compare_times, extra_megabytes, report, seconds
from benchmarks.workload import log_normalised, real_counts, umi_counts
from scanpy_scmap._features import pca


def bench_tests():
    counts = real_counts("pbmc_3k", 15)
    logs = log_normalised(counts)
    # scanpy gets values that are already normalised, and we normalise as we go.
    baseline = partial(sc.pp.highly_variable_genes, logs)
    for function, method in ((scm.pp.dropout_features, "m3drop"), (scm.pp.variable_features, "brennecke")):
        for name, adata in (("counts", counts), ("logs", logs)):
            ours = partial(function, adata, method=method)
            compare(f"{method}, 39,570 cells, {name}", ours, "sc.pp.highly_variable_genes", baseline, 1)


def bench_danb():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cells.h5ad")
        umi_counts(40_000).write_h5ad(path)
        job = "danb, 40,000 cells, from h5ad"
        our_time = seconds(lambda: scm.pp.dropout_features(ad.read_h5ad(path, backed="r"), method="danb"))
        if find_spec("M3Drop") is None:
            report(f"{job} (m3drop is not installed)", our_time, "s")
            return
        import M3Drop

        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            start = time.perf_counter()
            M3Drop.RunFeatureSelectionCPU(str(path), output_dir=folder)
        compare_times(job, our_time, "PyPI m3drop", time.perf_counter() - start, 20)


def bench_residuals():
    adata = umi_counts(10_000)
    ours = partial(scm.pp.pearson_residuals, adata, out=True)
    scanpys = partial(sc.experimental.pp.normalize_pearson_residuals, adata, inplace=False)
    with warnings.catch_warnings(action="ignore"):
        compare("pp.pearson_residuals, 10,000 cells", ours, "scanpy's", scanpys, 5)


def bench_costly():
    adata = real_counts("pbmc_3k", 15)
    for method in ("gini", "pca", "correlation", "consensus"):
        call = partial(scm.pp.variable_features, adata, method=method)
        report(f"{method}, 39,570 cells", seconds(call), "s")
        report("  extra memory", extra_megabytes(call), "MB", 2000)


def _by_arpack(multiply, size, n_vectors):
    operator = LinearOperator((size, size), matvec=lambda vector: multiply(vector.reshape(-1, 1)), dtype=float)
    return eigsh(operator, n_vectors, tol=1e-11)[1][:, ::-1]


def bench_eigenvectors():
    call = partial(scm.pp.variable_features, umi_counts(20_000), method="pca")
    ours = seconds(call, repeats=1)
    with patch.object(pca, "leading_eigenvectors", _by_arpack):
        compare_times("pca, 20,000 cells", ours, "the same with SciPy's eigsh", seconds(call, repeats=1), 1.5)
