"""Files larger than memory. `ATLAS_CELLS` sets their size; the default of 2 million needs 32 GB in `TMPDIR`."""

import logging
import multiprocessing
import os
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import anndata as ad
import dask

import scanpy_scmap as scm
from benchmarks.atlas_files import write_atlas
from benchmarks.timing import report, seconds
from benchmarks.workload import real_counts, umi_counts

N_CELLS = int(os.environ.get("ATLAS_CELLS", "2000000"))
METHODS = ("centroids", "markers")
SIMULATED = partial(umi_counts, 10_000), partial(umi_counts, 2_000, seed=2)
REAL = partial(real_counts, "pbmc_3k"), partial(real_counts, "pbmc_zheng")
"""What makes the cells of an atlas, and what makes its reference."""


def build_index(reference, method):
    if method != "markers":
        scm.pp.dropout_features(reference)
    return getattr(scm.tl, f"index_{method}")(reference, "cell_type", out=True)


def _open(path):
    return ad.experimental.read_lazy(path) if path.suffix == ".zarr" else ad.read_h5ad(path, backed="r")


def _read_in_blocks(path):
    """The baseline: anndata's own reader for the format, with nothing done to the blocks."""
    x = _open(path).X
    start = time.perf_counter()
    if path.suffix == ".zarr":
        dask.compute(*(block.nnz for block in x.to_delayed().ravel()))
    else:
        for first in range(0, x.shape[0], 2_000):
            x[first : first + 2_000]
    return time.perf_counter() - start


def _label(path, method, make_reference):
    index = build_index(make_reference(), method)
    scm.tl.project(make_reference(), index)
    return _timed(scm.tl.project, _open(path), index)


def _index(path, method):
    build_index(umi_counts(200), method)
    return _timed(build_index, _open(path), method)


def _timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def _with_peak(function, *arguments):
    logging.disable()
    warnings.simplefilter("ignore")
    result = function(*arguments)
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return result, int(peak.split()[1]) / 1e6


def _in_new_process(function, *arguments):
    """The function's result, and the whole process's peak memory in GB (on Linux)."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_with_peak, (function, *arguments))


def _compare_with_reading(name, suffix, limit, *, n_cells=N_CELLS, cells=SIMULATED, methods=METHODS, **options):
    with tempfile.TemporaryDirectory() as folder:
        path, _ = _in_new_process(partial(write_atlas, **options), Path(folder, f"atlas{suffix}"), n_cells, cells[0])
        os.sync()
        read_time, _ = _in_new_process(_read_in_blocks, path)
        report(f"reading {n_cells:,} cells, {name}", read_time, "s")
        for method in methods:
            label_time, peak = _in_new_process(_label, path, method, cells[1])
            report(f"  labelling by {method} ({label_time:.1f} s)", label_time / read_time, "reads", limit)
            report(f"  labelling by {method}, peak memory", peak, "GB", 2)


def bench_h5ad():
    _compare_with_reading("h5ad", ".h5ad", 1.5)


def bench_gzip():
    _compare_with_reading("gzip h5ad", ".h5ad", 1.2, gzip=True)


def bench_zarr():
    _compare_with_reading("zarr", ".zarr", 1.2)


def bench_ten_million():
    _compare_with_reading("real, gzip h5ad", ".h5ad", 1.2, n_cells=10**7, cells=REAL, methods=["markers"], gzip=True)


def bench_indexing():
    with tempfile.TemporaryDirectory() as folder:
        path, _ = _in_new_process(
            write_atlas, Path(folder, "atlas.h5ad"), N_CELLS // 2, partial(SIMULATED[0], n_types=200)
        )
        for method in (*METHODS, "cells"):
            index_time, peak = _in_new_process(_index, path, method)
            report(f"index_{method}, {N_CELLS // 2:,} cells, 200 types ({index_time:.0f} s)", peak, "GB", 3)


def bench_small_query():
    reference, query = umi_counts(5_000, seed=2), umi_counts(100)
    for method, limit in zip(METHODS, (20, 100), strict=True):
        call = partial(scm.tl.project, query, build_index(reference, method))
        report(f"tl.project, 100 cells, {method}", 1000 * seconds(call), "ms", limit)
