"""Score several references together, and fit the published methods' evidence: `python -m benchmarks.combined`.

It needs the studies in `benchmarks.tasks.DATA`. The fit is printed, for `PUBLISHED` in `_projection/combining.py`.
"""

import logging
import warnings
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import scanpy_scmap as scm
from benchmarks.lessons import MUTUAL, OTHER_TISSUES
from benchmarks.tasks import DATA, read

STUDIES = {
    "pancreas": [f"pancreas_{name}" for name in ("baron", "segerstolpe", "xin", "muraro", "lawlor", "grun")],
    "blood": [f"pbmc_{name}" for name in ("3k", "zheng", "kang_ctrl", "kang_stim")],
}


@cache
def _index(name, method="markers", column="label", without=None):
    cells = read(name)
    cells = cells[cells.obs[column].notna() & (cells.obs[column] != without)].copy()
    if method != "markers":
        scm.pp.dropout_features(cells)
    return getattr(scm.tl, f"index_{method}")(cells, column, out=True)


def fit_published(method):
    """Whether an assigned cell's label is right, by its similarity. Every pair of studies counts alike."""
    tables = []
    for *studies, column in [*MUTUAL, *((a, b, "label") for a, b in OTHER_TISSUES)]:
        for reference, query in (studies, studies[::-1]):
            with suppress(ValueError):  # too few genes
                calls = scm.tl.project(read(query), _index(reference, method, column), out=True)
                truth = read(query).obs[column].astype(object)
                calls = calls.assign(right=calls["scmap_label"].astype(object) == truth, weight=1 / truth.count())
                tables.append(calls[truth.notna() & calls["scmap_reason"].isna()])
    cells = pd.concat(tables)
    model = LogisticRegression(C=100).fit(cells[["scmap_similarity"]], cells["right"], cells["weight"])
    return round(float(model.intercept_[0]), 1), round(float(model.coef_[0, 0]), 1)


def _tasks():
    """Each study as the query of all others of its tissue."""
    tables = {"cell_lines": scm.read_centroids(next(DATA.parent.rglob("li.csv")))}
    for studies in STUDIES.values():
        for query in studies:
            others, largest = [name for name in studies if name != query], read(query).obs["label"].mode()[0]
            references = {name: _index(name) for name in others}
            yield "Marker indexes", query, references
            yield "Centroid indexes", query, {name: _index(name, "centroids") for name in others}
            yield "Both kinds", query, references | {name: _index(name, "centroids") for name in others[1:]}
            lacking = {name: _index(name, without=largest) for name in others}
            yield "All but one lack the commonest type", query, lacking | {others[0]: references[others[0]]}
            yield "All lack the commonest type", query, lacking
            yield "The same, with an unrelated table", query, tables | lacking


def _score(labels, truth, types):
    is_known, labels = truth.isin(types), labels.astype(object)
    is_right, is_assigned = labels == truth, labels != "unassigned"
    is_novel = truth.notna() & ~is_known
    novel = (~is_assigned)[is_novel].mean() if is_novel.sum() >= 10 else np.nan
    return pd.Series(
        {"correct": is_right[is_known].mean(), "wrong": (~is_right & is_assigned)[is_known].mean(), "novel": novel}
    )


def score_combinations():
    """In percent, beside the mean of the references alone, and beside taking each cell's most similar."""
    rows = []
    for kind, query, references in _tasks():
        calls, truth = scm.tl.project(read(query), references, min_genes=1, out=True), read(query).obs["label"]
        own = {part: calls[[f"scmap_{name}_{part}" for name in references]] for part in ("label", "similarity")}
        winners = np.where(own["label"] != "unassigned", own["similarity"], -1).argmax(axis=1)
        most_similar = pd.Series(own["label"].to_numpy(object)[np.arange(len(calls)), winners], calls.index)
        against = truth.astype(object), calls["scmap_nearest"].cat.categories
        scores = {
            "combined": _score(calls["scmap_label"], *against),
            "most similar": _score(most_similar, *against),
            "alone": own["label"].apply(_score, args=against).mean(axis=1),
        }
        rows.append(pd.concat(scores).rename(kind))
    return (100 * pd.DataFrame(rows).groupby(level=0, sort=False).mean()).round(1)


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore")
    print({method: fit_published(method) for method in ("centroids", "cells")})
    print(score_combinations().to_string())
