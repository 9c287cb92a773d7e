"""The supervised classifiers that the paper compares itself with."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from scanpy_scmap._blocks.memory import require_memory
from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._blocks.threads import thread_count
from scanpy_scmap._expression.expression import Conversion, Expression
from scanpy_scmap._types import Array, Positions, Vector

from .trial import Predictions, Side

_TREES = 50
# The values, their standardised copy, one fold's copy and the solver's own.
_BYTES_PER_VALUE = 48
_FOLDS = 5
_LEAST_PROBABILITY = 1e-7
_VALUES_AT_ONCE = 4_000_000


def fit(classifier: str, reference: Side, genes: Positions, seed: int) -> Any:
    """Train `"svm"` or `"random_forest"` on the reference's log values."""
    expression, codes = reference.expression, reference.known.codes
    if len(reference.known.types) < 2:
        raise ValueError(f"The classifier {classifier!r} needs a reference with at least two types.")
    require_memory(
        _BYTES_PER_VALUE * len(codes) * len(genes),
        f"Training {classifier!r} on {len(codes):,} cells and {len(genes):,} genes",
        "Use fewer features, or fewer cells through mask_obs.",
    )
    x = expression.load(expression.as_log(genes)).to_dense()
    if classifier == "random_forest":
        n_jobs = thread_count(reference.options.n_jobs)
        # Blocks of the query are already predicted in parallel.
        return RandomForestClassifier(_TREES, random_state=seed, n_jobs=n_jobs).fit(x, codes).set_params(n_jobs=1)
    return LinearSvm.fit(x, codes, seed)


def predict(model: Any, query: Expression, conversion: Conversion) -> Predictions:
    """Each cell's most probable type, and its probability."""
    types, probabilities = zip(*query.map_rows(conversion, partial(_most_probable, model)), strict=True)
    return Predictions(np.concatenate(types), np.concatenate(probabilities))


def _most_probable(model: Any, rows: Rows) -> tuple[Array, Array]:
    probabilities = model.predict_proba(rows.to_dense())
    return probabilities.argmax(axis=1), probabilities.max(axis=1)


@dataclass(frozen=True)
class LinearSvm:
    """A linear SVM with libsvm's probabilities, which the paper used through R's e1071.

    scikit-learn 1.9 deprecates `SVC(probability=True)`. Its replacement calibrates the count of votes, and so gives
    nearly every cell a high probability, even one from another tissue, which is unfair to the paper's baseline.
    """

    scaler: StandardScaler
    weights: Vector
    """For each pair of types, the log odds of the first as a linear function of the standardised genes."""
    offsets: Vector
    n_types: int

    @classmethod
    def fit(cls, x: Vector, codes: Positions, seed: int) -> LinearSvm:
        """Train with C = 1, and fit each pair's sigmoid to held-out margins. Every code from 0 up has a cell."""
        scaler, sizes = StandardScaler().fit(x), np.bincount(codes)
        x, svm = scaler.transform(x), SVC(kernel="linear", decision_function_shape="ovo")
        # Cells of the rarest types are repeated, since every fold needs every type.
        cells = np.repeat(np.arange(len(codes)), -(-_FOLDS // sizes[codes]))
        folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=seed)
        margins = cross_val_predict(svm, x[cells], codes[cells], cv=folds, method="decision_function")
        margins = margins.reshape(len(cells), -1)[np.unique(cells, return_index=True)[1]]
        pairs = combinations(range(len(sizes)), 2)
        sigmoids = [_platt(own[codes == a], own[codes == b]) for own, (a, b) in zip(margins.T, pairs, strict=True)]
        slopes, intercepts = np.transpose(sigmoids)
        svm.fit(x, codes)
        return cls(scaler, svm.coef_.T * slopes, svm.intercept_ * slopes + intercepts, len(sizes))

    def predict_proba(self, x: Vector) -> Vector:
        """Cells x types."""
        n_parts = 1 + len(x) * self.n_types**2 // _VALUES_AT_ONCE
        parts = np.array_split(self.scaler.transform(x), n_parts)
        return np.concatenate([_coupled(expit(part @ self.weights + self.offsets), self.n_types) for part in parts])


def _platt(first: Array, second: Array) -> Vector:
    """The slope and intercept from a margin to log odds, with Platt's targets just inside 0 and 1."""
    margins = np.concatenate([first, second])
    targets = np.repeat([(len(first) + 1) / (len(first) + 2), 1 / (len(second) + 2)], [len(first), len(second)])
    # A target between 0 and 1 is the same margin twice, once in each class, with weights that add up to 1.
    unpenalised = {"alpha": 1e-12} if "alpha" in LogisticRegression().get_params() else {"C": 1e12}  # renamed in 1.10
    line = LogisticRegression(**unpenalised, solver="newton-cholesky", tol=1e-8).fit(
        np.tile(margins, 2)[:, None], np.repeat([1, 0], len(margins)), sample_weight=np.append(targets, 1 - targets)
    )
    return np.append(line.coef_, line.intercept_)


def _coupled(pairwise: Vector, n_types: int) -> Vector:
    """The probabilities that best agree with those of all pairs, by least squares, as in libsvm."""
    first, second = np.triu_indices(n_types, 1)
    beats = np.zeros((len(pairwise), n_types, n_types))
    beats[:, first, second] = pairwise.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    beats[:, second, first] = 1 - beats[:, first, second]
    form = np.eye(n_types) * (beats**2).sum(axis=1, keepdims=True) - beats * beats.mT
    # Adding 1 leaves the minimum under a fixed sum where it is, and makes the form invertible.
    solution = np.linalg.solve(form + 1, np.ones(n_types))
    return solution / solution.sum(axis=1, keepdims=True)
