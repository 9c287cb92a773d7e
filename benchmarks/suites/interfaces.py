"""The same jobs on real cells through the API, the command and the page, at two sizes."""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import anndata as ad
import h5py
import psutil

import scanpy_scmap as scm
from benchmarks.timing import once, report, seconds
from benchmarks.workload import blood, blood_reference, real_counts
from tests.app import files
from tests.app.serving import serving

COMMAND = [sys.executable, "-m", "scanpy_scmap"]
JOBS = {
    "own reference": ({"groupby": "cell_type"}, ["-g", "cell_type"]),
    "with levels": ({"groupby": "cell_type", "hierarchy": "learned"}, ["-g", "cell_type", "--hierarchy", "learned"]),
    "two references": (
        {"groupby": "cell_type", "ready": "published:human-blood"},
        ["-g", "cell_type", "-r", "human-blood"],
    ),
    "automatic choice": ({}, []),
}
"""Each one's fields on the page, and its options."""


@contextmanager
def _saved(copies):
    """The paths of a query and a reference."""
    with tempfile.TemporaryDirectory() as folder:
        query, reference = Path(folder, "query.h5ad"), Path(folder, "reference.h5ad")
        blood(copies).write_h5ad(query)
        blood_reference().write_h5ad(reference)
        yield query, reference


def _by_api(query, reference, fields):
    references = {"own": reference, "blood": "human-blood"} if "ready" in fields else reference if fields else None
    scm.tl.annotate(query, references, fields.get("groupby"), hierarchy=fields.get("hierarchy"))


def _annotate(query, *options):
    return [*COMMAND, "annotate", query, "--force", "--quiet", *options]


def _by_command(query, reference, options):
    given = ["-r", reference, *options] if "-g" in options else options
    subprocess.run(_annotate(query, "-o", query.with_suffix(".csv"), *given), check=True)


def _by_page(server, uploads, fields):
    given = uploads if fields else {"query": uploads["query"]}
    if (outcome := server.run(**given, **fields))["state"] != "done":
        raise RuntimeError(outcome["error"])


def bench_help():
    report("scanpy-scmap --help", seconds(partial(subprocess.check_output, [*COMMAND, "--help"])), "s", 0.3)


def bench_jobs():
    for copies in (1, 15):
        with _saved(copies) as (query, reference), serving(query.parent) as server:
            cells = ad.read_h5ad(query), ad.read_h5ad(reference)
            uploads = {
                field: server.upload(field, path)["id"] for field, path in (("query", query), ("reference", reference))
            }
            for name, (fields, options) in JOBS.items():
                calls = {
                    "API": partial(_by_api, *cells, fields),
                    "command": partial(_by_command, query, reference, options),
                    "page, with its report": partial(_by_page, server, uploads, fields),
                }
                times = "  ".join(f"{how} {seconds(call):.2f} s" for how, call in calls.items())
                print(f"{name}, {cells[0].n_obs:,} cells: {times}", flush=True)
            with_report = partial(_by_command, query, reference, ["--report", query.with_suffix(".html")])
            report("  the command, with --report", seconds(with_report), "s")
            report(
                f"  sending and checking {query.stat().st_size / 1e6:.0f} MB",
                once(partial(server.upload, "query", query)),
                "s",
            )


def bench_streaming():
    with _saved(150) as (query, _):
        outputs = "-o", query.with_stem("labelled"), "--report", query.with_suffix(".html")
        start, peak = time.perf_counter(), 0
        with psutil.Popen(_annotate(query, *outputs)) as process:
            while process.poll() is None:
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.01)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        job = f"the command, {query.stat().st_size / 1e9:.1f} GB h5ad to h5ad and a report"
        report(job, time.perf_counter() - start, "s")
        report("  its peak memory, imports included", peak / 1e6, "MB")


def _write_loom(adata, path):
    with h5py.File(path, "w") as file:
        file.create_dataset("matrix", data=adata.X.T.toarray(), chunks=(64, 64), compression="gzip", compression_opts=2)
        file["row_attrs/Gene"], file["col_attrs/CellID"] = list(adata.var_names), list(adata.obs_names)


def _write_h5mu(adata, path):
    with h5py.File(path, "w") as file:
        for name, element in {"mod": {"rna": adata}, "obs": adata.obs, "var": adata.var}.items():
            ad.io.write_elem(file, name, element)


def _write_rds(_, path):
    """From the 10x folder beside it."""
    script = """x <- as(Matrix::readMM("ten_x/matrix.mtx.gz"), "CsparseMatrix")
    dimnames(x) <- lapply(c("ten_x/features.tsv.gz", "ten_x/barcodes.tsv.gz"), function(f) read.delim(f, FALSE)[[1]])
    saveRDS(x, "cells.rds")"""
    subprocess.run(["Rscript", "-e", script], cwd=path.parent, check=True)


def bench_readers():
    writers = {
        "cells.h5ad": ad.AnnData.write_h5ad,
        "cells.h5mu": _write_h5mu,
        "cells.h5": files.write_ten_x_hdf5,
        "cells.loom": _write_loom,
        "ten_x": files.write_ten_x_folder,
    } | ({"cells.rds": _write_rds} if shutil.which("Rscript") else {})
    for copies in (1, 10):
        cells = real_counts("pbmc_3k", copies)
        with tempfile.TemporaryDirectory() as folder:
            for name, write in writers.items():
                write(cells, path := Path(folder, name))
                report(f"scm.read, {name}, {cells.n_obs:,} cells", seconds(partial(scm.read, path)), "s")
