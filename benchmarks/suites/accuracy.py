"""The accuracy of `tl.annotate` on tasks beyond the scorecard's. All of them were used in development."""

from collections import defaultdict

import numpy as np

import scanpy_scmap as scm
from benchmarks import tasks


def _run(group):
    if not tasks.DATA.exists():
        print(f"Skipped: the real data sets are not in {tasks.DATA}.")
        return
    scores = defaultdict(list)
    for task in group():
        query, reference = task.build()
        called = scm.tl.annotate(query, reference, "label", out=True, **task.options)["scmap_label"]
        scores[task.kind, "correct" if task.unknown is None else "unassigned"].append(task.score(called, query))
    for (kind, outcome), shares in scores.items():
        mean, worst = 100 * np.mean(shares), 100 * min(shares)
        print(f"{kind:<36}{len(shares):4} tasks {mean:6.1f}% {outcome:<10} (worst {worst:3.0f}%)", flush=True)


def bench_transfers():
    _run(tasks.transfers)


def bench_references():
    _run(tasks.altered_references)


def bench_queries():
    _run(tasks.altered_queries)


def bench_hidden_types():
    _run(tasks.hidden_types)


def bench_unknown_cells():
    _run(tasks.unknown_cells)


def bench_other_tissues():
    _run(tasks.other_tissues)
