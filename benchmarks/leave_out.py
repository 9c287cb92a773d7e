"""Check the constants of `tl.annotate` by leaving whole tissues out: `python -m benchmarks.leave_out [NAME ...]`.

Each constant is tried lower and higher. For each tissue, the best of the three values is chosen on the tasks that
use none of its data sets, and scored on the tasks that do. A constant that was fitted to the data would do clearly
worse when chosen in this way than at its default. All constants together take about ten minutes.
"""

import logging
import sys
import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd

import scanpy_scmap as scm
from benchmarks import tasks
from scanpy_scmap._projection.markers import classifier, comparison, models, pools, similarity

ALTERNATIVES = {
    "N_MARKERS": (classifier, 300, 1200),
    "NOISE": (classifier, 1.5, 6.0),
    "TEMPERATURE": (classifier, 1.5, 6.0),
    "PULL": (classifier, 0.25, 0.75),
    "N_POOLS": (pools, 30, 80),
    "STRANGER_GAP": (models, 5.0, 20.0),
    "SIGNATURE_GENES": (comparison, 100, 400),
    "MARGIN": (similarity, 0.5, 1.1),
    "GAIN_WEIGHT": (similarity, 0.25, 1.0),
    "PRIOR_KEPT": (similarity, 15.0, 60.0),
    "LEAST_BALANCE": (similarity, 0.05, 0.65),
    "LEAST_AGREEMENT": (similarity, 1.025, 1.225),
}
# Most cells of a real query are of known types, so losing those weighs most.
WEIGHTS = pd.Series({"known": 0.7, "hidden": 0.1, "foreign": 0.2})


def prepared_tasks():
    groups = {
        "known": [task for task in tasks.transfers() if task.kind == "every pair of one tissue"],
        "hidden": list(tasks.hidden_types())[::4],
        "foreign": [task for task in tasks.other_tissues() if not task.options][::4],
    }
    for group, members in groups.items():
        for task in members:
            query, reference = task.build()
            yield group, task, query, scm.tl.index_markers(reference, "label", out=True)


def scores(prepared):
    return [task.score(scm.tl.project(query, ix, out=True)["scmap_label"], query) for _, task, query, ix in prepared]


def merit(table, groups):
    """For each column of tasks x values, the weighted mean of its groups of tasks, in percent."""
    means = table.groupby(groups).mean()
    return 100 * WEIGHTS[means.index] @ means / WEIGHTS[means.index].sum()


def main(names):
    logging.getLogger("scanpy_scmap").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", scm.ScmapWarning)
    prepared = list(prepared_tasks())
    groups = pd.Series([group for group, *_ in prepared])
    tissues = pd.DataFrame([map(tasks.tissue, (task.reference, task.query)) for _, task, *_ in prepared])
    at_default = scores(prepared)
    for name in names or ALTERNATIVES:
        module, *values = ALTERNATIVES[name]
        default = getattr(module, name)
        table = pd.DataFrame({default: at_default})
        for value in values:
            with patch.object(module, name, value):
                table[value] = scores(prepared)
        chosen, changes = {}, []
        for tissue in np.unique(tissues):
            left_out = (tissues == tissue).any(axis=1)
            chosen[tissue] = merit(table[~left_out], groups).idxmax()
            held = merit(table[left_out], groups)
            changes.append(held[chosen[tissue]] - held[default])
        overall = ", ".join(f"{value:g}: {score:.1f}" for value, score in merit(table, groups).sort_index().items())
        choices = ", ".join(f"{tissue} {value:g}" for tissue, value in chosen.items())
        print(f"{name:<16}{overall:<42}chosen without {choices}; held out {np.mean(changes):+.1f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
