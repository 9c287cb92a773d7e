"""Cosine, Pearson and Spearman between cells and centroids, and their vote."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._blocks.jit import kernel

Array = NDArray[Any]

_TILE = 32  # cells multiplied at once: their dense values and ranks stay in the cache
_TIE = 1e-12  # closer similarities differ by rounding alone, and go to the first type
_COSINE, _PEARSON, _SPEARMAN = range(3)


@kernel
def match_cells(
    cells: tuple[Array, Array, Array],
    centroids: tuple[Array, Array, Array, Array, Array, Array],
    paper: bool,
    out: tuple[Array, Array, Array, Array, Array],
) -> None:
    """Fill `out` for every cell that varies on the features in use.

    Centred centroids make a cell's own mean drop out of both correlations. Its ranks can then be
    measured from the rank that its zeros share, which leaves them as sparse as its values.
    """
    data, indices, indptr = cells
    places, types, unit_values, unit_ranks, cosine_slope, cosine_offset = centroids
    nearest, similarity, ambiguous, scores, detected = out
    n_features, n_types = unit_values.shape
    dense_values, dense_ranks = np.zeros((_TILE, n_features)), np.zeros((_TILE, n_features))
    value_products, rank_products = np.empty((_TILE, n_types)), np.empty((_TILE, n_types))
    moments, measures = np.empty((_TILE, 4)), np.empty((3, n_types))
    values, features = np.empty(n_features + 1), np.empty(n_features + 1, np.uint32)
    sorted_values, sorted_features = np.empty(n_features), np.empty(n_features, np.uint32)
    buckets = np.empty(2 * n_features + 2, np.uint32)

    for first in range(0, len(indptr) - 1, _TILE):
        n_cells = min(_TILE, len(indptr) - 1 - first)
        for i in range(n_cells):
            n = 0
            for k in range(np.uint64(indptr[first + i]), np.uint64(indptr[first + i + 1])):
                detected[indices[k]] = True
                place = places[indices[k]]
                values[np.uint64(n)], features[np.uint64(n)] = data[k], place
                n += place >= 0
            _sort(values[:n], features, buckets, sorted_values, sorted_features)
            _spread(sorted_values[:n], sorted_features, dense_values[i], dense_ranks[i], moments[i])
        np.dot(dense_values, unit_values, value_products)
        np.dot(dense_ranks, unit_ranks, rank_products)

        for i in range(n_cells):
            total, inverse_norm, inverse_spread, inverse_rank_spread = (
                moments[i, 0],
                moments[i, 1],
                moments[i, 2],
                moments[i, 3],
            )
            if inverse_rank_spread == 0:
                continue
            for t in range(n_types):
                product = value_products[i, t]
                measures[_COSINE, t] = (product * cosine_slope[t] + total * cosine_offset[t]) * inverse_norm
                measures[_PEARSON, t] = product * inverse_spread
                measures[_SPEARMAN, t] = rank_products[i, t] * inverse_rank_spread
            winner, similarity[first + i], ambiguous[first + i] = _vote(measures, paper)
            nearest[first + i] = types[winner]
            for t in range(n_types if len(scores) else 0):
                scores[first + i, types[t]] = max(measures[0, t], measures[1, t], measures[2, t])


@kernel
def _sort(values: Array, features: Array, buckets: Array, out_values: Array, out_features: Array) -> None:
    """Sort positive values in nearly linear time, whether they are mostly tied or all different.

    Log values spread evenly over their range, so a pass into buckets leaves insertion little to do.
    """
    n, bits = len(values), values.view(np.int64)
    top = 0
    for k in range(n):
        top = max(top, bits[k])
    n_buckets = 2 * n
    scale = (n_buckets - 1) / max(np.int64(top).view(np.float64), 1e-300)
    for bucket in range(n_buckets + 1):
        buckets[bucket] = 0
    counts = buckets[1:]
    for k in range(n):
        counts[np.uint32(values[k] * scale)] += 1
    before = np.uint32(0)
    for bucket in range(n_buckets):
        before += counts[bucket]
        counts[bucket] = before
    for k in range(n):
        bucket = np.uint32(values[k] * scale)
        at = buckets[bucket]
        out_values[at], out_features[at] = values[k], features[k]
        buckets[bucket] = at + np.uint32(1)
    for k in range(1, n):
        value, at = out_values[np.uint64(k)], k
        if out_values[np.uint64(k - 1)] > value:
            feature = out_features[k]
            while at > 0 and out_values[at - 1] > value:
                out_values[at], out_features[at] = out_values[at - 1], out_features[at - 1]
                at -= 1
            out_values[at], out_features[at] = value, feature


@kernel
def _spread(values: Array, features: Array, dense_values: Array, dense_ranks: Array, moments: Array) -> None:
    """Write a cell's sorted non-zero values and their ranks into dense rows, and note its sum and norms."""
    n, n_features = len(values), len(dense_values)
    for feature in range(n_features):
        dense_values[feature] = 0
    for feature in range(n_features):
        dense_ranks[feature] = 0
    above_zeros = (n_features - n) / 2
    start = 0
    for k in range(n):
        start = k if values[k] != values[np.uint64(max(k - 1, 0))] else start
        dense_values[features[k]] = values[k]
        dense_ranks[features[k]] = start
    stop, rank_sum, rank_squares = n, 0.0, 0.0
    for back in range(n):
        k = np.uint64(n - 1 - back)
        stop = n - back if values[k] != values[np.uint64(min(n - back, n - 1))] else stop
        rank = above_zeros + (dense_ranks[features[k]] + stop) / 2
        dense_ranks[features[k]] = rank
        rank_sum += rank
        rank_squares += rank * rank

    total, squares, deviations = 0.0, 0.0, 0.0
    for k in range(n):
        total += values[k]
        squares += values[k] ** 2
    mean = total / n_features
    for k in range(n):
        deviations += (values[k] - mean) ** 2
    varies = n > 0 and (n < n_features or values[0] != values[-1])
    moments[0], moments[1] = total, 1 / math.sqrt(squares)
    moments[2] = 1 / math.sqrt(deviations + (n_features - n) * mean**2)
    moments[3] = 1 / math.sqrt(rank_squares - rank_sum**2 / n_features) if varies else 0


@kernel
def _vote(measures: Array, paper: bool) -> tuple[int, float, bool]:
    """The winning type, its similarity, and whether the three measures all disagree."""
    votes = _best(measures[_COSINE]), _best(measures[_PEARSON]), _best(measures[_SPEARMAN])
    winner = votes[0] if votes[0] in (votes[1], votes[2]) else votes[1] if votes[1] == votes[2] else -1
    similarity, strongest = -np.inf, 0
    for measure in range(3):
        value = measures[measure, votes[measure]]
        if value > similarity and (paper or winner in (-1, votes[measure])):
            similarity, strongest = value, votes[measure]
    if winner >= 0:
        return winner, min(similarity, 1.0), False
    return strongest, min(similarity, 1.0) if paper else np.nan, True


@kernel
def _best(similarities: Array) -> int:
    best, to_beat = 0, -np.inf
    for t in range(len(similarities)):
        if similarities[t] > to_beat:
            best, to_beat = t, similarities[t] + _TIE
    return best
