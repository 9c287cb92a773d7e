"""`tl.annotate` and the marker index, beside CellTypist.

CellTypist 1.7 needs scikit-learn below 1.7, so give it an environment of its own and run this suite from there:

    uv venv celltypist && uv pip install --python celltypist/bin/python . celltypist "scikit-learn<1.7"
    celltypist/bin/python -m benchmarks markers
"""

import logging
import time
from functools import cache, partial
from importlib.util import find_spec

import scanpy_scmap as scm
from benchmarks.timing import compare, extra_megabytes, report, seconds
from benchmarks.workload import log_normalised, umi_counts


@cache
def _reference():
    return log_normalised(umi_counts(5_000, seed=2))


@cache
def _index():
    return scm.tl.index_markers(_reference(), "cell_type", out=True)


@cache
def _celltypist():
    """Its labelling as a function of the query, and the seconds that training took; None without it."""
    if find_spec("celltypist") is None:
        print("CellTypist is not installed, so ours is timed alone. See benchmarks/suites/markers.py.")
        return None
    import celltypist

    logging.getLogger("celltypist.logger").setLevel(logging.ERROR)
    start = time.perf_counter()
    model = celltypist.train(_reference(), "cell_type", n_jobs=-1)
    return partial(celltypist.annotate, model=model), time.perf_counter() - start


def _print_ratio(job, ours, baseline_name, theirs, target):
    verdict = "met" if theirs / ours >= target else "MISSED"
    print(f"{job:<52}{ours:8.3f} s  {baseline_name:<32}{theirs:8.3f} s {theirs / ours:7.1f}x  (target {target}x: {verdict})")


def bench_celltypist():
    query = log_normalised(umi_counts(40_000))
    jobs = {
        "tl.annotate, 5,000 and 40,000 cells": partial(scm.tl.annotate, query, _reference(), "cell_type"),
        "tl.project, 40,000 cells": partial(scm.tl.project, query, _index()),
        "tl.project, 400,000 cells": partial(scm.tl.project, log_normalised(umi_counts(400_000)), _index()),
    }
    times = {job: seconds(call) for job, call in jobs.items()}
    if _celltypist() is None:
        for job, ours in times.items():
            report(job, ours, "s")
        return
    label, training = _celltypist()
    labelling = seconds(partial(label, query))
    # It makes the whole query dense, which for 400,000 cells would take over 60 GB.
    baselines = [
        ("CellTypist, train and label", training + labelling, 20),
        ("CellTypist, label", labelling, 5),
        ("CellTypist, 10 x 40,000 cells", 10 * labelling, 10),
    ]
    for (job, ours), baseline in zip(times.items(), baselines, strict=True):
        _print_ratio(job, ours, *baseline)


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
