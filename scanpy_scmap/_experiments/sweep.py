"""Running every combination of settings, with each piece of work done once."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from scanpy_scmap._blocks.progress import with_progress
from scanpy_scmap._messages import warn
from scanpy_scmap._types import Positions

from .methods import make_classifier, ranked_genes
from .settings import Sweep
from .trial import Predictions, Query, Step, Trial, attempt, score

Results = list[dict[str, Any]]


_RESULTS = ("kappa", "unassigned", "correct", "seconds", "select_seconds", "train_seconds", "label_seconds")


def run(sweep: Sweep, trials: Sequence[Trial]) -> pd.DataFrame:
    """One row for each query, classifier, selector, number of features and threshold."""
    n_selections = sum(len(sweep.selections_of(classifier)) for classifier in sweep.classifiers)
    total = n_selections * sum(len(trial.queries) for trial in trials)
    steps = chain.from_iterable(_run_trial(sweep, trial) for trial in trials)
    rows = list(chain.from_iterable(with_progress(steps, total, "Projecting")))

    errors = [row["error"] for row in rows if row["error"]]
    if len(errors) == len(rows):
        raise errors[0]
    if errors:
        warn(f"{len(errors):,} of {len(rows):,} rows have no result; the column 'error' says why. First: {errors[0]}")
    settings = [*trials[0].queries[0].columns, "classifier", "selector", "n_features", "threshold"]
    table = pd.DataFrame(rows, columns=[*settings, *_RESULTS, "n_genes", "n_cells"])
    table = table.astype({"n_features": float, "n_genes": "Int64", "n_cells": "Int64"})
    return table.assign(error=[str(row["error"] or "") for row in rows])


def _run_trial(sweep: Sweep, trial: Trial) -> Iterator[Results]:
    """Rank once a selector, train once a set of genes, and label once for all thresholds."""
    rankings: dict[str, Step[Positions]] = {}

    def select(selector: str, count: float) -> Step[Positions]:
        if count == math.inf:
            return Step(np.arange(trial.reference.expression.n_genes))
        if selector not in rankings:
            rankings[selector] = attempt(partial(ranked_genes, selector, trial))
        ranking = rankings[selector]
        return ranking if ranking.value is None else Step(np.sort(ranking.value[: int(count)]), ranking.seconds)

    for name in sweep.classifiers:
        # All genes are the same for every selector, and so are counts beyond the genes that one ranks.
        done: dict[bytes, list[Results]] = {}
        for selector, count in sweep.selections_of(name):
            genes = select(selector, count)
            setting = {"classifier": name, "selector": selector, "n_features": count, "select_seconds": genes.seconds}
            for rows in _results(sweep, trial, name, genes, done):
                yield [row | setting | {"seconds": row.get("seconds", math.nan) + genes.seconds} for row in rows]


def _results(
    sweep: Sweep, trial: Trial, name: str, genes: Step[Positions], done: dict[bytes, list[Results]]
) -> Iterator[Results]:
    """Each query's rows for one classifier on these genes, from `done` if they have been tried."""
    thresholds = sweep.thresholds_of(name)
    if genes.value is None:
        yield from (_failed(query, thresholds, genes.error) for query in trial.queries)
        return
    results = done.setdefault(genes.value.tobytes(), [])
    classifier = make_classifier(name, trial, genes.value, sweep)
    for i, query in enumerate(trial.queries):
        if i == len(results):
            rows = _scored(trial, query, thresholds, *classifier.label(query.side))
            results.append([row | {"n_genes": len(genes.value)} for row in rows])
        yield results[i]


def _scored(
    trial: Trial, query: Query, thresholds: list[float], trained: Step[Any], predictions: Step[Predictions]
) -> Results:
    if predictions.value is None:
        return _failed(query, thresholds, predictions.error)
    times = {"train_seconds": trained.seconds, "label_seconds": predictions.seconds}
    shared = query.columns | times | {"seconds": sum(times.values()), "error": None}
    return [shared | {"threshold": at} | score(predictions.value, at, trial.reference, query) for at in thresholds]


def _failed(query: Query, thresholds: list[float], error: Exception | None) -> Results:
    return [query.columns | {"threshold": at, "error": error} for at in thresholds]
