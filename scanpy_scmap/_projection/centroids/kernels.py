"""Cosine, Pearson and Spearman between cells and centroids, and their vote."""

from __future__ import annotations

import math

import numpy as np

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._types import Array, Csr

_TILE = 32  # cells multiplied at once: their dense values and ranks stay in the cache
_COSINE, _PEARSON, _SPEARMAN = range(3)


@kernel
def match_cells(
    cells: Csr,
    ranks: Array,
    centroids: tuple[int, Array, Array, Array, Array, Array],
    rule: tuple[bool, float],
    out: tuple[Array, Array, Array, Array],
) -> None:
    """Fill `out` for every cell that varies on the features in use.

    Centred centroids make a cell's own mean drop out of both correlations. Its ranks can then be
    measured from the rank that its zeros share, which leaves them as sparse as its values.
    """
    data, indices, indptr = cells
    n_features, types, unit_values, unit_ranks, cosine_slope, cosine_offset = centroids
    nearest, similarity, ambiguous, scores = out
    n_genes, n_types = unit_values.shape
    dense, products = (
        np.empty((2, _TILE, n_genes), unit_values.dtype),
        np.empty((2, _TILE, n_types), unit_values.dtype),
    )
    moments, measures = np.empty((_TILE, 4)), np.empty((3, n_types))

    for first in range(0, len(indptr) - 1, _TILE):
        n_cells = min(_TILE, len(indptr) - 1 - first)
        dense.fill(0)
        for i in range(n_cells):
            start, stop = indptr[first + i], indptr[first + i + 1]
            values, genes, own_ranks = data[start:stop], indices[start:stop], ranks[start:stop]
            _note_moments(values, own_ranks, n_features, moments[i])
            dense_values, dense_ranks = dense[0, i], dense[1, i]
            for k in range(len(values)):
                gene, value, rank = genes[k], values[k], own_ranks[k]
                dense_values[gene], dense_ranks[gene] = value, rank
        np.dot(dense[0], unit_values, products[0])
        np.dot(dense[1], unit_ranks, products[1])

        for i in range(n_cells):
            total, per_norm, per_spread, per_rank_spread = moments[i, 0], moments[i, 1], moments[i, 2], moments[i, 3]
            if per_rank_spread == 0:
                continue
            for t in range(n_types):
                measures[_COSINE, t] = (products[0, i, t] * cosine_slope[t] + total * cosine_offset[t]) * per_norm
                measures[_PEARSON, t] = products[0, i, t] * per_spread
                measures[_SPEARMAN, t] = products[1, i, t] * per_rank_spread
            winner, similarity[first + i], ambiguous[first + i] = _vote(measures, *rule)
            nearest[first + i] = types[winner]
            for t in range(n_types if len(scores) else 0):
                scores[first + i, types[t]] = max(measures[0, t], measures[1, t], measures[2, t])


@kernel
def detected_genes(indices: Array, n_genes: int) -> Array:
    """Which genes occur at all."""
    detected = np.zeros(n_genes, np.bool_)
    for first in range(0, len(indices), 2**14):
        for gene in indices[first : first + 2**14]:
            detected[gene] = True
        if detected.all():
            break
    return detected


@kernel
def _note_moments(values: Array, ranks: Array, n_features: int, moments: Array) -> None:
    """A cell's sum, and the inverses of its norm, its spread and its ranks' spread; the last is 0 if constant."""
    total, squares, rank_total, rank_squares = 0.0, 0.0, 0.0, 0.0
    for k in range(len(values)):
        total += values[k]
        squares += values[k] ** 2
        rank_total += ranks[k]
        rank_squares += ranks[k] ** 2
    mean = total / n_features
    deviations = (n_features - len(values)) * mean**2
    for k in range(len(values)):
        deviations += (values[k] - mean) ** 2
    rank_deviations = rank_squares - rank_total**2 / n_features  # 0.5 or more, unless all values tie
    moments[0], moments[1], moments[2] = total, 1 / math.sqrt(squares), 1 / math.sqrt(deviations)
    moments[3] = 1 / math.sqrt(rank_deviations) if rank_deviations > 0.25 else 0


@kernel
def _vote(measures: Array, paper: bool, tie: float) -> tuple[int, float, bool]:
    """The winning type, its similarity, and whether the three measures all disagree."""
    votes = _best(measures[_COSINE], tie), _best(measures[_PEARSON], tie), _best(measures[_SPEARMAN], tie)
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
def _best(similarities: Array, tie: float) -> int:
    best, to_beat = 0, -np.inf
    for t in range(len(similarities)):
        if similarities[t] > to_beat:
            best, to_beat = t, similarities[t] + tie
    return best
