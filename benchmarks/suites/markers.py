"""The marker method at other sizes. The `peers` suite has it beside CellTypist."""

from functools import cache, partial

import scanpy_scmap as scm
from benchmarks.timing import compare, extra_megabytes, report, seconds
from benchmarks.workload import blood, blood_reference, real_counts, umi_counts


@cache
def _index():
    return scm.tl.index_markers(blood_reference(), "cell_type", out=True)


def bench_small_query():
    report("tl.project, 100 cells", 1000 * seconds(partial(scm.tl.project, blood(1)[:100].copy(), _index())), "ms", 100)


def bench_alone():
    project = partial(scm.tl.project, blood(), _index())
    compare("tl.project, 39,570 cells", project, "the same with adapt=False", partial(project, adapt=False))


def _index_and_label(name, reference, query, limit=None):
    index = partial(scm.tl.index_markers, reference, "cell_type", out=True)
    report(f"tl.index_markers, {name}", seconds(index), "s", limit)
    report(f"  tl.project, {query.n_obs:,} cells", seconds(partial(scm.tl.project, query, index())), "s", limit)
    wrong = query.obs["scmap_label"].astype(str) != query.obs["cell_type"].astype(str)
    report("  wrong or unassigned", 100 * wrong.mean(), "%")


def bench_many_types():
    atlas = real_counts("atlas_tabula_muris", 5)
    _index_and_label("63 types, 9,455 real cells", atlas, atlas.copy())
    for n_types, n_cells, limit in ((500, 4_000, 1), (2_000, 10_000, None)):
        reference, query = (umi_counts(n_cells, n_types=n_types, seed=seed) for seed in (2, 1))
        _index_and_label(f"{n_types:,} types, {n_cells:,} cells", reference, query, limit)


def bench_memory():
    for query in map(blood, (15, 150)):
        call = partial(scm.tl.project, query, _index())
        report(f"tl.project, {query.n_obs:,} cells, extra memory", extra_megabytes(call), "MB", 200)
