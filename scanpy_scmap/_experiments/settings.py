"""The settings that a sweep combines."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, get_args

import pandas as pd

from scanpy_scmap._arguments import (
    DROPOUT_SELECTORS,
    INDEX_KINDS,
    VARIATION_SELECTORS,
    Flavor,
    check_between,
    check_choice,
    check_count,
)
from scanpy_scmap._projection.engine import default_threshold

PAPER_SELECTORS = ("dropout", "variable", "random")
PAPER_FEATURES = (10, 100, 200, 500, 1000, 2000, 5000, "all")
NO_SELECTOR = "none"
PAPER_NAMES = {"dropout": "linear", "variable": "brennecke"}
SELECTOR_NAMES = (*PAPER_NAMES, *DROPOUT_SELECTORS, *VARIATION_SELECTORS)
BASELINES = ("svm", "random_forest")
CLASSIFIERS = (*INDEX_KINDS, *BASELINES)
_BASELINE_THRESHOLD = 0.7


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
            check_choice("selectors", selector, SELECTOR_NAMES)
        for count in counts:
            check_count("n_features", count)
        for threshold in thresholds:
            check_between("thresholds", threshold, -1, 1)
        for classifier in classifiers:
            check_choice("classifiers", classifier, CLASSIFIERS)
        return cls(selectors, [count or math.inf for count in counts], thresholds, classifiers, flavor, min_genes)

    def thresholds_of(self, classifier: str) -> list[float]:
        """The thresholds to try, with the classifier's own in place of None."""
        return list(dict.fromkeys(_own_threshold(classifier) if at is None else float(at) for at in self.thresholds))

    def selections_of(self, classifier: str) -> list[tuple[str, float]]:
        """The selectors and counts to try. The marker index chooses its own genes."""
        if classifier == "markers":
            return [(NO_SELECTOR, math.inf)]
        return [(selector, count) for selector in self.selectors for count in self.n_features]


def _several(name: str, values: Any) -> list[Any]:
    distinct = list(dict.fromkeys(values)) if pd.api.types.is_list_like(values) else [values]
    if not distinct:
        raise ValueError(f"{name} is empty. Pass one value or several.")
    return distinct


def _own_threshold(name: str) -> float:
    """The similarity or probability from which a classifier assigns cells by default."""
    return _BASELINE_THRESHOLD if name in BASELINES else default_threshold(name)
