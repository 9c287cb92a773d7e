"""More threads, and a GPU where CuPy is installed."""

from functools import cache, partial
from importlib.util import find_spec

import anndata as ad

import scanpy_scmap as scm
from benchmarks.timing import compare, report, seconds
from benchmarks.workload import blood, blood_reference
from scanpy_scmap._blocks.threads import thread_count


@cache
def _indexes():
    reference = blood_reference()
    scm.pp.dropout_features(reference)
    return {
        kind: getattr(scm.tl, f"index_{kind}")(reference, "cell_type", out=True) for kind in ("markers", "centroids")
    }


def bench_threads():
    threads = [n for n in (1, 2, 4, 8, 16) if n <= thread_count(-1)]
    for query in map(blood, (15, 150)):
        calls = {f"tl.project, {kind}": partial(scm.tl.project, query, index) for kind, index in _indexes().items()}
        calls["pp.dropout_features"] = partial(scm.pp.dropout_features, query)
        for name, call in calls.items():
            times = "  ".join(f"{n}: {seconds(partial(call, n_jobs=n)):.3f} s" for n in threads)
            print(f"{name}, {query.n_obs:,} cells, by threads  {times}", flush=True)


def bench_gpu():
    if find_spec("cupy") is None:
        print("CuPy is not installed.")
        return
    from cupyx.scipy import sparse

    for query in map(blood, (15, 150, 750)):
        moved = ad.AnnData(sparse.csr_matrix(query.X), obs=query.obs.copy(), var=query.var)
        calls = [partial(scm.tl.project, adata, _indexes()["markers"]) for adata in (moved, query)]
        for n_jobs in (2, thread_count(None)):
            on_gpu, on_host = (partial(call, n_jobs=n_jobs) for call in calls)
            compare(f"tl.project, {query.n_obs:,} cells, GPU and {n_jobs} threads", on_gpu, "without the GPU", on_host)
        report("  labels that differ", 100 * (moved.obs["scmap_label"] != query.obs["scmap_label"]).mean(), "%")
