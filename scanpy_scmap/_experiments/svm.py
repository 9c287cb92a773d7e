"""A linear SVM with libsvm's probabilities, which the paper used through R's e1071.

scikit-learn 1.9 deprecates `SVC(probability=True)`. What it offers instead calibrates the count of votes, and so
is sure of nearly every cell, even one from another tissue. That would make the paper's baseline look worse than it is.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from scanpy_scmap._types import Array, Positions

_FOLDS = 5
_LEAST_PROBABILITY = 1e-7
_VALUES_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class LinearSvm:
    """For each pair of types, the log odds of the first as a linear function of the standardised genes."""

    scaler: StandardScaler
    weights: NDArray[np.float64]
    offsets: NDArray[np.float64]
    n_types: int

    @classmethod
    def fit(cls, x: NDArray[np.float64], codes: Positions, seed: int) -> LinearSvm:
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

    def predict_proba(self, x: NDArray[np.float64]) -> NDArray[np.float64]:
        """Cells x types."""
        n_parts = 1 + len(x) * self.n_types**2 // _VALUES_AT_ONCE
        parts = np.array_split(self.scaler.transform(x), n_parts)
        return np.concatenate([_coupled(expit(part @ self.weights + self.offsets), self.n_types) for part in parts])


def _platt(first: Array, second: Array) -> NDArray[np.float64]:
    """The slope and intercept from a margin to log odds, with Platt's targets just inside 0 and 1."""
    margins = np.concatenate([first, second])
    targets = np.repeat([(len(first) + 1) / (len(first) + 2), 1 / (len(second) + 2)], [len(first), len(second)])
    # A target between 0 and 1 is the same margin twice, once in each class, with weights that add up to 1.
    line = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-8).fit(
        np.tile(margins, 2)[:, None], np.repeat([1, 0], len(margins)), sample_weight=np.append(targets, 1 - targets)
    )
    return np.append(line.coef_, line.intercept_)


def _coupled(pairwise: NDArray[np.float64], n_types: int) -> NDArray[np.float64]:
    """The probabilities that best agree with those of all pairs, by least squares, as in libsvm."""
    first, second = np.triu_indices(n_types, 1)
    beats = np.zeros((len(pairwise), n_types, n_types))
    beats[:, first, second] = pairwise.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    beats[:, second, first] = 1 - beats[:, first, second]
    form = np.eye(n_types) * (beats**2).sum(axis=1, keepdims=True) - beats * beats.mT
    # Adding 1 leaves the minimum under a fixed sum where it is, and makes the form invertible.
    solution = np.linalg.solve(form + 1, np.ones(n_types))
    return solution / solution.sum(axis=1, keepdims=True)
