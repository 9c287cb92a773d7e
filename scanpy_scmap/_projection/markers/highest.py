"""Finding the highest of many scores."""

from __future__ import annotations

import numpy as np

from scanpy_scmap._types import Array, Floats, Positions

from . import kernels

_GROUPS = 256


def largest(scores: Floats, n: int) -> Positions:
    """Where the `n` largest positive scores are. Ties at the cut are all dropped, so their order cannot matter."""
    positive = scores[scores > 0]  # among many zeros, partitioning is ten times slower
    return np.flatnonzero(scores > (np.partition(positive, -n - 1)[-n - 1] if n < len(positive) else 0))


def best_genes(scores: Floats, n: int) -> Positions:
    """As `largest`, with the best first."""
    genes = largest(scores, n)
    return genes[np.argsort(-scores[genes], kind="stable")]


def largest_of_each(scores: Floats, n: int) -> Positions:
    """What `largest` finds in the rows, one after the other, for a small `n`."""
    columns, values = highest(scores, n + 1, np.float32(0))
    return columns[values > values[:, -1:]].astype(np.intp)


def highest(scores: Floats, n: int, floors: Floats | np.float32 | None = None) -> tuple[Array, Floats]:
    """For each row, the columns of its `n` highest scores and those scores, descending, with the first of equals first.

    Only scores above a row's floor count, and the floor fills up the rest.
    """
    scores = np.ascontiguousarray(scores, np.float32)
    columns, values = np.zeros((len(scores), n), np.int32), np.empty((len(scores), n), np.float32)
    values.T[:] = _just_below(scores, n) if floors is None else floors
    kernels.highest(scores, columns, values)
    return columns, values


def _just_below(scores: Floats, n: int) -> Floats:
    """For each row, a floor below `n` of its scores, which spares the search most of its steps."""
    if scores.shape[1] < _GROUPS or n > _GROUPS:
        return np.full(len(scores), -np.inf, np.float32)
    maxima = scores[:, : scores.shape[1] // _GROUPS * _GROUPS].reshape(len(scores), -1, _GROUPS).max(axis=1)
    return np.nextafter(np.partition(maxima, -n)[:, -n], np.float32(-np.inf))
