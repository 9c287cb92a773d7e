"""Picking each cell's nearest neighbours. `rows` are the three arrays of a CSR matrix."""

from __future__ import annotations

import math

import numpy as np

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._types import Array, Csr

_RUN = 64


@kernel
def row_norms(rows: Csr, in_use: Array, norms: Array) -> None:
    """The length of each row on the genes where `in_use` is 1."""
    data, indices, indptr = rows
    for row in range(len(norms)):
        squares = 0.0
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            squares += in_use[indices[k]] * np.float64(data[k]) ** 2
        norms[row] = math.sqrt(squares)


@kernel
def fill_unit_rows(rows: Csr, norms: Array, cells: Array, places: Array, dense: Array) -> None:
    """Write the given cells, scaled to length 1, into `dense`. Genes whose place lies beyond it are left out."""
    data, indices, indptr = rows
    line = np.empty(dense.shape[1] + 1, dense.dtype)
    for i, cell in enumerate(cells):
        for place in range(len(line)):
            line[place] = 0
        factor = np.float32(1 / norms[cell])
        for k in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            line[places[indices[k]]] = data[k] * factor
        for place in range(dense.shape[1]):
            dense[i, place] = line[place]


@kernel
def keep_best(scores: Array, cells: Array, best_scores: Array, best_cells: Array) -> None:
    """Merge a tile of scores, whose columns are `cells`, into each row's sorted best."""
    for row in range(len(scores)):
        floor = best_scores[row, -1]
        for first in range(0, len(cells), _RUN):
            run, n_better = scores[row, first : first + _RUN], np.int32(0)
            for j in range(len(run)):  # vectorises, and nearly always finds nothing
                n_better += np.int32(run[j] > floor)
            for j in range(len(run) if n_better else 0):
                if run[j] > floor:
                    _insert(run[j], cells[first + j], best_scores[row], best_cells[row])
                    floor = best_scores[row, -1]


@kernel
def keep_best_by_type(scores: Array, types: Array, best: Array) -> None:
    """Raise each row's best score for each type to that in a tile, whose columns have these types."""
    for row in range(len(scores)):
        for j in range(len(types)):
            best[row, types[j]] = max(best[row, types[j]], scores[row, j])


@kernel
def rescore(queries: Array, candidates: Array, rows: Csr, norms: Array, best_scores: Array, best_cells: Array) -> None:
    """Keep each query's best candidates by their cosine in double precision. Candidates ascend, and -1 is none."""
    data, indices, indptr = rows
    for row in range(len(queries)):
        query = queries[row]
        for cell in candidates[row]:
            if cell < 0:
                continue
            product = 0.0
            for k in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
                product += query[indices[k]] * data[k]
            score = min(product / norms[cell], 1.0)
            if score > best_scores[row, -1]:
                _insert(score, cell, best_scores[row], best_cells[row])


@kernel
def _insert(score: float, cell: int, scores: Array, cells: Array) -> None:
    """Drop the worst, and put `cell` behind all that are at least as good."""
    place = len(scores) - 1
    while place > 0 and scores[place - 1] < score:
        scores[place], cells[place] = scores[place - 1], cells[place - 1]
        place -= 1
    scores[place], cells[place] = score, cell
