"""Types of a reference that are probably one: by their names, or because their cells do not differ."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from scanpy_scmap._projection.index import Index
from scanpy_scmap._types import Flags, Names, Positions

from .highest import largest

LEAST_CELLS = 30
"""Smaller types may differ unseen."""
NOISE_RATIO = 1.2
"""Two halves of one type lie as far apart as sampling noise predicts, which is a ratio of 1."""

_GENES = 2_000
_FILLER = re.compile(r"\bcells?\b|\+|(?<=[a-z]{3})s\b")
_SEPARATORS = re.compile(r"(?<!\d)[\s_.-]+(?=\w)|[\s_.-]+(?=[^\W\d])")


def twin_types(index: Index, sizes: Positions) -> Names:
    """Pairs x 2 of names, given how many cells each type has."""
    spellings = pd.factorize(np.array([_spelling(name) for name in index.types], object))[0]
    return index.types[np.argwhere(np.triu((spellings == spellings[:, None]) | _alike(index, sizes), 1))]


def _spelling(name: str) -> str:
    """Without letter case, separators, plurals and the word 'cell'. A minus after a marker stays."""
    words = _FILLER.sub("", re.sub(r"-(?=\s|$)", "neg", name.casefold().replace("_", " ")))
    return _SEPARATORS.sub("", words).strip() or name


def _alike(index: Index, sizes: Positions) -> Flags:
    variances = index.per_gene["marker_log_variances"]
    log_means = index.per_gene["marker_log_means"]
    genes = largest(variances.mean(axis=1) + log_means.var(axis=1), _GENES)
    means = log_means[genes].astype(np.float64)
    squares, noise = np.square(means).sum(axis=0), variances[genes].sum(axis=0) / np.maximum(sizes - 1, 1)
    distances, large = squares + squares[:, None] - 2 * means.T @ means, sizes >= LEAST_CELLS
    return (distances < NOISE_RATIO * (noise + noise[:, None])) & large & large[:, None]
