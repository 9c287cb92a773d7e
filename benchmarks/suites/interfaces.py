"""The command and the web service, beside a script that makes the same API call on the same files."""

import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import anndata as ad
import psutil

import scanpy_scmap as scm
from benchmarks.timing import compare, report, seconds
from benchmarks.workload import umi_counts
from tests.app.serving import serving

COMMAND = [sys.executable, "-m", "scanpy_scmap"]
SCRIPT = """
import logging, sys
import anndata as ad, scanpy_scmap as scm
logging.disable()
query, reference = map(ad.read_h5ad, sys.argv[1:3])
scm.tl.annotate(query, reference, "cell_type", out=True).to_csv(sys.argv[3])
"""


@contextmanager
def saved_workload(n_cells=40_000):
    """The paths of a query, a reference and an output."""
    with tempfile.TemporaryDirectory() as folder:
        query, reference, labels = (Path(folder, name) for name in ("query.h5ad", "reference.h5ad", "labels.csv"))
        umi_counts(n_cells).write_h5ad(query)
        umi_counts(5_000, seed=2).write_h5ad(reference)
        yield query, reference, labels


def _annotate(query, reference, *outputs):
    return [*COMMAND, "annotate", query, "-r", reference, "-g", "cell_type", "--force", "--quiet", *outputs]


def _running(command):
    return partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)


def bench_help():
    report("scanpy-scmap --help", seconds(_running([*COMMAND, "--help"])), "s", 0.3)


def bench_command():
    with saved_workload() as (query, reference, labels):
        call = partial(scm.tl.annotate, ad.read_h5ad(query), ad.read_h5ad(reference), "cell_type")
        report("tl.annotate, 40,000 cells in memory", seconds(call), "s")
        command = _annotate(query, reference, "-o", labels)
        script = _running([sys.executable, "-c", SCRIPT, query, reference, labels])
        compare("scanpy-scmap annotate, h5ad to CSV", _running(command), "a script: import, read, call", script)
        report("the same with --report", seconds(_running([*command, "--report", labels.with_suffix(".html")])), "s")


def bench_streaming():
    with saved_workload(160_000) as (query, reference, labels):
        start, peak = time.perf_counter(), 0
        with psutil.Popen(_annotate(query, reference, "-o", labels.with_suffix(".h5ad"))) as process:
            while process.poll() is None:
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.01)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        job = f"scanpy-scmap annotate, {query.stat().st_size / 1e9:.1f} GB h5ad to h5ad"
        report(job, time.perf_counter() - start, "s")
        report("its peak memory, imports included", peak / 1e6, "MB")


def bench_web():
    with saved_workload() as (query, reference, labels), serving(query.parent) as server:
        form = {"groupby": "cell_type"}

        def upload():
            form.update(
                query=server.upload("query", query)["id"], reference=server.upload("reference", reference)["id"]
            )

        def job():
            if (outcome := server.run(**form))["state"] != "done":
                raise RuntimeError(outcome["error"])

        def in_process():
            cells = ad.read_h5ad(query)
            scm.tl.annotate(cells, ad.read_h5ad(reference), "cell_type")
            cells.obs.to_csv(labels)
            cells.write_h5ad(labels.with_suffix(".h5ad"))

        megabytes = (query.stat().st_size + reference.stat().st_size) / 1e6
        report(f"web: send, store and check {megabytes:.0f} MB", seconds(upload), "s")
        compare("web: a job of 40,000 cells, with its plots", job, "read, call and write, warm", in_process)
