"""Running every combination of settings, with each piece of work done once."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pandas as pd

from scanpy_scmap._arguments import check_between, check_choice, check_count
from scanpy_scmap._blocks.progress import with_progress
from scanpy_scmap._messages import warn
from scanpy_scmap._projection.labelling import Flavor

from .classifiers import CLASSIFIERS, make_classifier, own_threshold
from .selectors import SELECTORS, ranked_genes
from .steps import Step, attempt
from .trial import score

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from numpy.typing import NDArray

    from .trial import Guesses, Query, Trial

Results = list[dict[str, Any]]

PAPER_SELECTORS = ("dropout", "variable", "random")
PAPER_FEATURES = (10, 100, 200, 500, 1000, 2000, 5000, "all")
NO_SELECTOR = "none"

_RESULTS = ("kappa", "unassigned", "correct", "seconds", "select_seconds", "train_seconds", "label_seconds")


@dataclass(frozen=True)
class Sweep:
    """The settings to combine. All genes are `math.inf` features."""

    selectors: list[str]
    n_features: list[float]
    thresholds: list[float | None]
    classifiers: list[str]
    flavor: Flavor
    min_genes: int

    @classmethod
    def of(
        cls, *, selectors: Any, n_features: Any, thresholds: Any, classifiers: Any, flavor: Flavor, min_genes: int
    ) -> Sweep:
        """Check the user's arguments, each a value or several, before any work."""
        check_choice("flavor", flavor, get_args(Flavor))
        check_count("min_genes", min_genes, least=0)
        counts = [None if count in ("all", math.inf) else count for count in _several("n_features", n_features)]
        selectors, thresholds = _several("selectors", selectors), _several("thresholds", thresholds)
        classifiers = _several("classifiers", classifiers)
        for selector in selectors:
            check_choice("selectors", selector, SELECTORS)
        for count in counts:
            check_count("n_features", count)
        for threshold in thresholds:
            check_between("thresholds", threshold, -1, 1)
        for classifier in classifiers:
            check_choice("classifiers", classifier, CLASSIFIERS)
        return cls(selectors, [count or math.inf for count in counts], thresholds, classifiers, flavor, min_genes)

    def thresholds_of(self, classifier: str) -> list[float]:
        """The thresholds to try, with the classifier's own in place of None."""
        return list(dict.fromkeys(own_threshold(classifier) if at is None else float(at) for at in self.thresholds))

    def selections_of(self, classifier: str) -> list[tuple[str, float]]:
        """The selectors and counts to try. The marker index chooses its own genes."""
        if classifier == "markers":
            return [(NO_SELECTOR, math.inf)]
        return [(selector, count) for selector in self.selectors for count in self.n_features]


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


def _several(name: str, values: Any) -> list[Any]:
    distinct = list(dict.fromkeys(values)) if pd.api.types.is_list_like(values) else [values]
    if not distinct:
        raise ValueError(f"{name} is empty. Pass one value or several.")
    return distinct


def _run_trial(sweep: Sweep, trial: Trial) -> Iterator[Results]:
    """Rank once a selector, train once a set of genes, and label once for all thresholds."""
    rankings: dict[str, Step[NDArray[np.intp]]] = {}

    def select(selector: str, count: float) -> Step[NDArray[np.intp]]:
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
    sweep: Sweep, trial: Trial, name: str, genes: Step[NDArray[np.intp]], done: dict[bytes, list[Results]]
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


def _scored(trial: Trial, query: Query, thresholds: list[float], trained: Step[Any], guesses: Step[Guesses]) -> Results:
    if guesses.value is None:
        return _failed(query, thresholds, guesses.error)
    times = {"train_seconds": trained.seconds, "label_seconds": guesses.seconds}
    shared = query.columns | times | {"seconds": sum(times.values()), "error": None}
    return [shared | {"threshold": at} | score(guesses.value, at, trial.reference, query) for at in thresholds]


def _failed(query: Query, thresholds: list[float], error: Exception | None) -> Results:
    return [query.columns | {"threshold": at, "error": error} for at in thresholds]
