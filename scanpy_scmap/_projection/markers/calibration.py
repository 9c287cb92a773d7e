"""From measures to probabilities, by the weights that `python -m benchmarks.calibrate` fits."""

from __future__ import annotations

import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import numpy as np

from scanpy_scmap._types import Array, Floats

WEIGHTS = json.loads(files(__package__).joinpath("weights.json").read_text("utf-8"))
"""For cells judged `together` and `alone`, the tests behind their `similarity`, `confidence` and `group`."""

THRESHOLD = 0.5
"""The similarity from which cells are assigned by default."""

Measures = dict[str, Floats]
"""By name, a value for each cell."""
Tests = Mapping[str, Mapping[str, float]]

_SUREST, _LARGEST_EXPONENT = 1e-4, 80


def probability(tests: Tests, measures: Measures) -> Floats:
    """The chance of passing every test."""
    return np.prod([passing(test, measures) for test in tests.values()], axis=0)


def confidence_of(tests: Tests, measures: Measures, similarity: Floats) -> Floats:
    """The chance that the call is right, given the chance that the cell's type is `known`."""
    return probability(tests, measures | {"known": log_odds(similarity)})


def passing(test: Mapping[str, float], measures: Measures) -> Floats:
    """A test is a logistic model: an intercept, and a weight for some measures."""
    return expit(sum(weight * (1 if name == "intercept" else measures[name]) for name, weight in test.items()))


def log_odds(probabilities: Floats) -> Floats:
    """Bounded, since no model is ever that sure."""
    bounded = np.minimum(np.maximum(probabilities, _SUREST), 1 - _SUREST)
    return np.log(bounded / (1 - bounded))


def expit(log_odds: Any) -> Array:
    """The reverse of `log_odds`. SciPy's is slower, and slow to import."""
    return 1 / (1 + np.exp(np.minimum(-log_odds, _LARGEST_EXPONENT)))
