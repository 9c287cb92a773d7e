"""Score `tl.annotate` with weights that never saw the task's tissue: `python -m benchmarks.left_out`.

It needs the studies in `benchmarks.tasks.DATA` and the scorecard beside them, and redraws `docs/reliability.png`.
"""

import json
import logging
import runpy
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import scanpy_scmap as scm
from benchmarks.calibrate import fit_weights, observe_all
from benchmarks.lessons import lessons, tissue
from benchmarks.tasks import DATA, read
from scanpy_scmap._anndata.indexes import index_as_anndata
from scanpy_scmap._projection.markers import calibration

PLOT = Path(__file__).parents[1] / "docs" / "reliability.png"


def main():
    logging.disable()
    warnings.simplefilter("ignore")
    card, cells = runpy.run_path(str(DATA.parent / "scorecard.py")), observe_all()
    weights = {name: fit_weights(cells, without=name) for name in cells["reference_tissue"].unique()}
    peers, calls = json.loads((DATA.parent / "peers.json").read_text()), defaultdict(list)
    for name, file in card["LISTS"].items():
        results = {}
        for task in card["read_tasks"](DATA.parent / file):
            calibration.WEIGHTS = weights[tissue(task.reference)]
            results |= card["run"](card["annotate"], [task], (DATA,))
            if task.kind == "transfer":
                calls[name].append(_calls(card, task))
        table = pd.DataFrame({who: card["summary"](r) for who, r in (peers[name] | {"ours": results}).items()})
        print(f"{name}\n{table.reindex(card['COLUMNS']).dropna(how='all').T.to_string(na_rep='')}\n")
    _score_trees(weights)
    _plot({name: _reliability(pd.concat(tables)) for name, tables in calls.items()})


def _score_trees(weights):
    """What becomes of the cells that a reference with levels lacks, with its tree and without."""
    rows = []
    for lesson in lessons():
        if lesson.kind == "foreign" or (lesson.grouped and lesson.hidden):
            calibration.WEIGHTS = weights[lesson.tissues[0]]
            query, index = lesson.build()
            parents, truth = lesson.parents(), query.obs["label"].astype(object)
            lacking = truth.isin([parents[name] for name in lesson.hidden]) | (lesson.kind == "foreign")
            if lesson.kind == "subtypes":  # only a study's own cells have a known subtype
                subtypes = read(lesson.query).obs["label"][query.obs_names]
                lacking = subtypes.isin(lesson.hidden) & (lesson.reference == lesson.query)
            for tree in (index.tree, None) if lacking.any() else ():
                reference = index_as_anndata("scmap", replace(index, tree=tree))
                labels = scm.tl.project(query, reference, min_genes=1, out=True)["scmap_label"].astype(object)[lacking]
                outcomes = {"unassigned": labels == "unassigned", "its group": labels == truth[lacking]}
                outcomes["sibling"] = labels.map(parents) == truth[lacking]
                rows.append(
                    {"lacking": lesson.kind, "tree": tree is not None} | pd.DataFrame(outcomes).mean().to_dict()
                )
    by_kind = pd.DataFrame(rows).groupby(["lacking", "tree"])
    print((100 * by_kind.mean()).round(1).assign(tasks=by_kind.size()), "\n")


def _calls(card, task):
    """Each labelled cell's confidence, whether its nearest type is right, and its share of the task."""
    query, reference, truth = card["build"](task, (DATA,))
    cells = card["annotate"](query, reference)[truth["label"].notna()].dropna(subset="confidence")
    is_right = cells["nearest"].astype(object) == truth["label"][cells.index]
    return cells.assign(right=is_right, weight=1 / len(cells))


def _reliability(cells):
    """By confidence to the nearest tenth, with every task counting alike."""
    sums = cells[["confidence", "right"]].mul(cells["weight"], axis=0).assign(share=cells["weight"])
    sums = sums.groupby(cells["confidence"].round(1).to_numpy()).sum()
    return sums.div(sums["share"], axis=0).assign(share=sums["share"] / sums["share"].sum())


def _plot(tables):
    figure = Figure((4.2, 3.8), layout="constrained")
    ax = figure.subplots()
    ax.plot([0, 1], [0, 1], color="grey", linewidth=0.8, linestyle="--")
    for name, table in tables.items():
        print(f"{name}\n{table.round(3).T.to_string()}")
        [line] = ax.plot(table["confidence"], table["right"], label=f"{name} tasks")
        ax.scatter(table["confidence"], table["right"], np.maximum(400 * table["share"], 4), line.get_color())
    ax.set(xlabel="scmap_confidence", ylabel="Share of nearest types that are right")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    figure.savefig(PLOT, dpi=130)


if __name__ == "__main__":
    main()
