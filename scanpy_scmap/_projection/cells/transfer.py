"""Transferring columns and embeddings from neighbours."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from scanpy_scmap._projection.index import Transferable
from scanpy_scmap._types import Array, Positions

_BLOCK_VALUES = 2**21


def transfer(annotation: Transferable, neighbors: Positions) -> Transferable:
    """The neighbours' commonest category, or their median. Missing values take no part.

    A mean would put a cell with a stray neighbour into the empty space between two clusters of a map.
    """
    values, is_numeric = annotation.values, annotation.categories is None
    summarise, missing = (_median, np.nan) if is_numeric else (_commonest, -1)
    step = max(_BLOCK_VALUES // (neighbors.shape[1] * values[0].size), 1)
    parts = []
    for first in range(0, len(neighbors), step):
        block = neighbors[first : first + step]
        theirs = values[block]
        theirs[block < 0] = missing
        parts.append(summarise(theirs))
    return replace(annotation, values=np.concatenate(parts))


def _median(values: Array) -> Array:
    """Along the second axis. `np.nanmedian` is many times slower, and warns of cells without any value."""
    values.sort(axis=1)
    n_known = np.count_nonzero(~np.isnan(values), axis=1, keepdims=True)
    low, high = (np.take_along_axis(values, middle, axis=1)[:, 0] for middle in ((n_known - 1) // 2, n_known // 2))
    return (low + high) / 2


def _commonest(codes: Array) -> Array:
    """Of equally common categories, that of the nearer neighbour."""
    counts = sum(codes == codes[:, [i]] for i in range(codes.shape[1])) * (codes >= 0)
    return codes[np.arange(len(codes)), counts.argmax(axis=1)]
