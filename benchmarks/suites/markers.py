"""`tl.annotate` and the marker index, beside CellTypist.

CellTypist 1.7 needs scikit-learn below 1.7, so give it an environment of its own and run this suite from there:

    uv venv celltypist && uv pip install --python celltypist/bin/python . celltypist "scikit-learn<1.7"
    celltypist/bin/python -m benchmarks markers
"""

import logging
import time
import warnings
from functools import cache, partial
from importlib.util import find_spec

import anndata as ad
from scipy import sparse

import scanpy_scmap as scm
from benchmarks.timing import compare, compare_times, extra_megabytes, report, seconds
from benchmarks.workload import log_normalised, umi_counts


@cache
def _reference():
    return log_normalised(umi_counts(5_000, seed=2))


@cache
def _index():
    return scm.tl.index_markers(_reference(), "cell_type", out=True)


def _celltypist_seconds(reference, query):
    """How long it takes to train, and to label; None where it is not installed."""
    if find_spec("celltypist") is None:
        print("CellTypist is not installed, so ours is timed alone. See benchmarks/suites/markers.py.")
        return None
    with warnings.catch_warnings(action="ignore"):
        import celltypist

        logging.getLogger("celltypist.logger").setLevel(logging.ERROR)
        start = time.perf_counter()
        model = celltypist.train(reference, "cell_type")
        training = time.perf_counter() - start
        return training, seconds(partial(celltypist.annotate, query, model), repeats=1)


def _beside(job, ours, baseline_name, theirs, target):
    if theirs is None:
        report(job, seconds(ours), "s")
    else:
        compare_times(job, seconds(ours), baseline_name, theirs, target)


def bench_celltypist():
    query = log_normalised(umi_counts(40_000))
    times = _celltypist_seconds(_reference(), query)
    annotate = partial(scm.tl.annotate, query, _reference(), "cell_type")
    _beside("tl.annotate, 5,000 and 40,000 cells", annotate, "CellTypist, train and label", times and sum(times), 20)
    project = partial(scm.tl.project, query, _index())
    _beside("tl.project, 40,000 cells", project, "CellTypist, label", times and times[1], 5)


def bench_large_query():
    # CellTypist makes its query dense, so it gets a tenth at a time. The size of its reference does not slow it.
    query = log_normalised(umi_counts(40_000))
    times = _celltypist_seconds(_reference()[:500].copy(), query)
    large = ad.AnnData(sparse.vstack([query.X] * 10), var=query.var)
    project = partial(scm.tl.project, large, _index())
    _beside("tl.project, 400,000 cells", project, "CellTypist, 10 x 40,000 cells", times and 10 * times[1], 10)


def bench_small_query():
    report("tl.project, 100 cells", 1000 * seconds(partial(scm.tl.project, umi_counts(100), _index())), "ms", 100)


def bench_alone():
    project = partial(scm.tl.project, umi_counts(10_000), _index())
    compare("tl.project, 10,000 cells", project, "the same with adapt=False", partial(project, adapt=False))


def bench_many_types():
    for n_types in (100, 500):
        reference, query = umi_counts(10_000, n_types=n_types, seed=2), umi_counts(40_000, n_types=n_types)
        call = partial(scm.tl.annotate, query, reference, "cell_type")
        report(f"tl.annotate, {n_types} types, 10,000 and 40,000 cells", seconds(call, repeats=1), "s")
        wrong = query.obs["scmap_label"].astype(str) != query.obs["cell_type"].astype(str)
        report("  wrong or unassigned", 100 * wrong.mean(), "%")


def bench_memory():
    for n_cells in (40_000, 400_000):
        call = partial(scm.tl.project, umi_counts(n_cells), _index())
        report(f"tl.project, {n_cells:,} cells, extra memory", extra_megabytes(call), "MB", 200)
