"""How the time falls with the number of threads, up to 16."""

from functools import cache, partial

import scanpy_scmap as scm
from benchmarks.timing import seconds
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
