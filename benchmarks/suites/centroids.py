"""The three published steps."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import anndata as ad
import numpy as np
import scanpy as sc
from scipy import sparse, stats

import scanpy_scmap as scm
from benchmarks.timing import compare, extra_megabytes, report
from benchmarks.workload import blood, full_length, log_normalised, real_counts, umi_counts

FIRST_CALL = """
import logging, time, warnings
import scanpy as sc, scanpy_scmap as scm
logging.disable(); warnings.simplefilter("ignore")
cells = sc.datasets.pbmc68k_reduced()
start = time.perf_counter()
scm.pp.dropout_features(cells)
scm.tl.index_centroids(cells, "bulk_labels")
scm.tl.project(cells, cells)
print(time.perf_counter() - start)
"""


def indexed(reference):
    scm.pp.dropout_features(reference)
    scm.tl.index_centroids(reference, "cell_type")
    return reference


def numpy_projection(query, reference, *, counts=False):
    """The baseline: slice, densify, rank, and three matrix products."""
    features = np.flatnonzero(reference.var["scmap_feature"])
    centroids = reference.varm["scmap_centroids"][features].T
    x = query.X[:, features]
    x = x.toarray() if sparse.issparse(x) else x
    if counts:
        x = np.log1p(1e4 * x / np.asarray(query.X.sum(axis=1)).reshape(-1, 1))

    def cosine(a, b):
        return (a @ b.T.astype(a.dtype)) / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))

    def pearson(a, b):
        return cosine(a - a.mean(axis=1, keepdims=True), b - b.mean(axis=1, keepdims=True))

    ranks = stats.rankdata(x, axis=1), stats.rankdata(centroids, axis=1)
    return [scores.argmax(axis=1) for scores in (cosine(x, centroids), pearson(x, centroids), pearson(*ranks))]


def _compare_projection(name, query, reference, target, **options):
    ours, baseline = partial(scm.tl.project, query, reference), partial(numpy_projection, query, reference, **options)
    compare(f"tl.project, {query.n_obs:,} cells, {name}", ours, "NumPy", baseline, target)


def bench_project():
    reference, counts = indexed(log_normalised(real_counts("pbmc_3k"))), real_counts("pbmc_3k", 15)
    query = log_normalised(counts)
    _compare_projection("log CSR", query, reference, 15)
    _compare_projection("counts CSR", counts, reference, 8, counts=True)
    _compare_projection("log dense", ad.AnnData(query.X.toarray(), var=query.var), reference, 8)


def bench_full_length():
    reference = indexed(log_normalised(full_length(5_000, seed=2), 1e6))
    _compare_projection("full-length", log_normalised(full_length(40_000), 1e6), reference, 8)


def bench_features():
    query = blood()
    ours, baseline = partial(scm.pp.dropout_features, query), partial(sc.pp.highly_variable_genes, query)
    compare("pp.dropout_features, 39,570 cells", ours, "sc.pp.highly_variable_genes", baseline, 2)


def bench_index():
    for reference in map(indexed, map(blood, (1, 15))):
        ours = partial(scm.tl.index_centroids, reference, "cell_type")
        compare(
            f"tl.index_centroids, {reference.n_obs:,} cells",
            ours,
            "sc.get.aggregate",
            partial(_aggregate, reference),
            5,
        )


def _aggregate(reference):
    sc.get.aggregate(reference[:, reference.var["scmap_feature"]], "cell_type", "median")


def bench_memory():
    reference = indexed(umi_counts(5_000, seed=2))
    for n_cells in (40_000, 400_000):
        call = partial(scm.tl.project, umi_counts(n_cells), reference)
        report(f"tl.project, {n_cells:,} cells, extra memory", extra_megabytes(call), "MB", 200)


def bench_first_call():
    with tempfile.TemporaryDirectory() as cache:
        for name, limit in (("compiling", 15), ("in a later process", 1)):
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            output = subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment)
            report(f"first call of all three steps, {name}", float(output), "s", limit)
