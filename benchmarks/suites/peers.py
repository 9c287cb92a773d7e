"""Real cells, beside CellTypist. It needs an older scikit-learn, so run this from an environment of its own.

python3.14 -m venv peers && peers/bin/pip install . celltypist && peers/bin/pip install "scikit-learn<1.8"
peers/bin/python -m benchmarks peers
"""

import logging
import os
import subprocess
import sys
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import scanpy_scmap as scm
from benchmarks.timing import compare, compare_times, in_turns
from benchmarks.workload import blood, blood_reference, log_normalised, real_counts

with warnings.catch_warnings(action="ignore"):
    import celltypist

logging.getLogger("celltypist.logger").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", module="celltypist|sklearn")


def _train(reference):
    return celltypist.train(reference, "cell_type", feature_selection=True)


@cache
def _trained():
    reference = blood_reference()
    return scm.tl.index_markers(reference, "cell_type", out=True), _train(reference)


def bench_annotate():
    query, reference = blood(), blood_reference()
    ours = partial(scm.tl.annotate, query, reference, "cell_type")
    times = in_turns([ours, lambda: celltypist.annotate(query, _train(reference))], budget=20)
    compare_times(f"tl.annotate, {query.n_obs:,} cells", times[0], "CellTypist, train and label", times[1], 25)


def bench_project():
    index, model = _trained()
    for copies, target in ((1, None), (15, 8), (150, 20)):
        query = blood(copies)
        ours, theirs = partial(scm.tl.project, query, index), partial(celltypist.annotate, query, model)
        compare(f"tl.project, {query.n_obs:,} cells", ours, "CellTypist, label", theirs, target)


def bench_other_tissue():
    reference, query = (log_normalised(real_counts("pancreas_baron", copies)) for copies in (1, 20))
    ours = partial(scm.tl.project, query, scm.tl.index_markers(reference, "cell_type", out=True))
    theirs = partial(celltypist.annotate, query, _train(reference))
    compare(f"tl.project, {query.n_obs:,} cells of the pancreas", ours, "CellTypist, label", theirs)


def _command(name, *arguments, **environment):
    command = [Path(sys.executable).with_name(name), *arguments, "--quiet"]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)


def bench_command():
    with tempfile.TemporaryDirectory() as folder:
        query, index, model, labels = (f"{folder}/{name}" for name in ("q.h5ad", "i.h5ad", "m.pkl", "labels.csv"))
        blood(1).write_h5ad(query)
        _trained()[0].write_h5ad(index)
        _trained()[1].write(model)
        ours = partial(_command, "scanpy-scmap", "annotate", query, "-o", labels, "--force")
        calls = {
            "the command, 2,638 cells, with an index": partial(ours, "-r", index),
            "the same, choosing a built-in reference": ours,
            "the very first command": lambda: ours("-r", index, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder)),
        }
        theirs = partial(_command, "celltypist", "-i", query, "-m", model, "-o", folder)
        *times, their_time = in_turns([*calls.values(), theirs], budget=60)
        for job, our_time, target in zip(calls, times, (2, 2, 0.5), strict=True):
            compare_times(job, our_time, "CellTypist's command", their_time, target)
