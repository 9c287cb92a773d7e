"""Cosine, Pearson and Spearman between cells and centroids, and their vote."""

from __future__ import annotations

import math

import numpy as np

from scanpy_scmap._blocks import simd
from scanpy_scmap._blocks.jit import helper, kernel
from scanpy_scmap._types import Array, Csr

_COSINE, _PEARSON, _SPEARMAN = range(3)


@kernel
def match_cells(
    cells: Csr,
    ranks: Array,
    centroids: tuple[int, Array, Array, Array, Array],
    rule: tuple[bool, float],
    out: tuple[Array, Array, Array, Array],
) -> None:
    """Fill `out` for every cell that varies on the features in use.

    Centred centroids make a cell's own mean drop out of both correlations. Its ranks can then be
    measured from the rank that its zeros share, which leaves them as sparse as its values.
    """
    data, indices, indptr = cells
    n_features, types, panels, cosine_slope, cosine_offset = centroids
    nearest, similarity, ambiguous, scores = out
    n_panels, n_genes, _, lanes = panels.shape
    real, n_types, width = panels.dtype.type, len(types), np.uint64(simd.LANES)
    products, measures = np.empty((2, n_panels * lanes), panels.dtype), np.empty((3, n_types))

    for cell in range(len(indptr) - 1):
        start, stop = indptr[cell], indptr[cell + 1]
        total, per_norm, per_spread, per_rank_spread = _moments(data[start:stop], ranks[start:stop], n_features)
        if per_rank_spread == 0:
            continue
        for panel in range(n_panels):
            of_values = of_ranks = simd.repeat(real(0))
            for k in range(np.uint64(start), np.uint64(stop)):
                at = (np.uint64(panel * n_genes) + indices[k]) * (width + width)
                of_values = simd.add_multiple(of_values, real(data[k]), simd.load(panels, at))
                of_ranks = simd.add_multiple(of_ranks, real(ranks[k]), simd.load(panels, at + width))
            simd.store(products, panel * lanes, of_values)
            simd.store(products, (n_panels + panel) * lanes, of_ranks)
        for t in range(n_types):
            measures[_COSINE, t] = (products[0, t] * cosine_slope[t] + total * cosine_offset[t]) * per_norm
            measures[_PEARSON, t] = products[0, t] * per_spread
            measures[_SPEARMAN, t] = products[1, t] * per_rank_spread
        winner, similarity[cell], ambiguous[cell] = _vote(measures, rule[0], rule[1])
        nearest[cell] = types[winner]
        for t in range(n_types if len(scores) else 0):
            scores[cell, types[t]] = max(measures[0, t], measures[1, t], measures[2, t])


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


@helper
def _moments(values: Array, ranks: Array, n_features: int) -> tuple[float, float, float, float]:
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
    per_rank_spread = 1 / math.sqrt(rank_deviations) if rank_deviations > 0.25 else 0.0
    return total, 1 / math.sqrt(squares), 1 / math.sqrt(deviations), per_rank_spread


@helper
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


@helper
def _best(similarities: Array, tie: float) -> int:
    best, to_beat = 0, -np.inf
    for t in range(len(similarities)):
        if similarities[t] > to_beat:
            best, to_beat = t, similarities[t] + tie
    return best
