"""The supervised classifiers that the paper compares itself with."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from scanpy_scmap._blocks.memory import require_memory
from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._blocks.threads import thread_count
from scanpy_scmap._expression.conversion import Conversion
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._types import Array, Positions

from .svm import LinearSvm
from .trial import Guesses, Side

_TREES = 50
# The values, their standardised copy, one fold's copy and the solver's own.
_BYTES_PER_VALUE = 48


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


def predict(model: Any, query: Expression, conversion: Conversion) -> Guesses:
    """Each cell's most probable type, and its probability."""
    types, probabilities = zip(*query.map_rows(conversion, partial(_most_probable, model)), strict=True)
    return Guesses(np.concatenate(types), np.concatenate(probabilities))


def _most_probable(model: Any, rows: Rows) -> tuple[Array, Array]:
    probabilities = model.predict_proba(rows.to_dense())
    return probabilities.argmax(axis=1), probabilities.max(axis=1)
