"""Comparing query cells with every reference cell, a tile at a time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._blocks.rows import Rows, positions_in
from scanpy_scmap._projection.index import IndexedCells
from scanpy_scmap._types import Array, Csr, Positions, Vector

TILE_CELLS = 1024
_TILE_VALUES = 2**21
# Single precision can misorder neighbours that differ by less than 1e-6, so a few more are scored again in double.
_SPARE_CANDIDATES = 6
_RUN = 64


class ExactSearch:
    """The reference cells on the genes in use. They stay sparse: only the tile at hand is dense."""

    def __init__(self, cells: IndexedCells, used: Positions) -> None:
        rows = Rows.from_scipy(cells.values)
        places = positions_in(used, rows.n_columns)
        self.used = used
        self._rows = rows.arrays
        self._codes = cells.codes
        self._places = np.where(places < 0, len(used), places).astype(np.uint32)
        self._norms = np.empty(len(rows))
        _row_norms(self._rows, (places >= 0).astype(np.float64), self._norms)
        self.searchable = np.flatnonzero(self._norms)
        """The cells that express any of the genes; the others have no cosine."""

    def unit_rows(self, cells: Positions, buffer: NDArray[np.float32] | None = None) -> NDArray[np.float32]:
        """Searchable cells on the genes in use, at length 1."""
        dense = np.empty((len(cells), len(self.used)), np.float32) if buffer is None else buffer[: len(cells)]
        _fill_unit_rows(self._rows, self._norms, cells, self._places, dense)
        return dense

    def on_used_genes(self, queries: Vector) -> NDArray[np.float32]:
        """Queries as `unit_rows` gives reference cells."""
        return queries.astype(np.float32).take(self.used, axis=1)

    def candidates(self, queries: Vector, n_neighbors: int, by_type: NDArray[np.float32] | None = None) -> Positions:
        """Cells among which each unit-length query's nearest are. `by_type` receives its best cosine by type."""
        shape = (len(queries), n_neighbors + _SPARE_CANDIDATES)
        best_scores, best_cells = np.full(shape, -np.inf, np.float32), np.full(shape, -1)
        singles = self.on_used_genes(queries)
        step = int(np.clip(_TILE_VALUES // len(self.used), 1, TILE_CELLS))
        workspace, tile = np.empty(len(queries) * step, np.float32), np.empty((step, len(self.used)), np.float32)
        for first in range(0, len(self.searchable), step):
            cells = self.searchable[first : first + step]
            scores = workspace[: len(queries) * len(cells)].reshape(len(queries), len(cells))
            np.matmul(singles, self.unit_rows(cells, tile).T, out=scores)
            _keep_best(scores, cells, best_scores, best_cells)
            if by_type is not None:
                _keep_best_by_type(scores, self._codes[cells], by_type)
        return best_cells

    def nearest(self, queries: Vector, candidates: Array, n_neighbors: int) -> tuple[Any, Any]:
        """The best candidates and their cosines, best first and ties to the earlier cell; padded with -1 and NaN."""
        shape = (len(queries), n_neighbors)
        similarities, neighbors = np.full(shape, -np.inf), np.full(shape, -1)
        _rescore(queries, np.sort(candidates, axis=1), self._rows, self._norms, similarities, neighbors)
        return neighbors, np.where(neighbors < 0, np.nan, similarities)


@kernel
def _row_norms(rows: Csr, in_use: Array, norms: Array) -> None:
    """The length of each row on the genes where `in_use` is 1."""
    data, indices, indptr = rows
    for row in range(len(norms)):
        squares = 0.0
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            squares += in_use[indices[k]] * np.float64(data[k]) ** 2
        norms[row] = math.sqrt(squares)


@kernel
def _fill_unit_rows(rows: Csr, norms: Array, cells: Array, places: Array, dense: Array) -> None:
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
def _keep_best(scores: Array, cells: Array, best_scores: Array, best_cells: Array) -> None:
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
def _keep_best_by_type(scores: Array, types: Array, best: Array) -> None:
    """Raise each row's best score for each type to that in a tile, whose columns have these types."""
    for row in range(len(scores)):
        for j in range(len(types)):
            best[row, types[j]] = max(best[row, types[j]], scores[row, j])


@kernel
def _rescore(queries: Array, candidates: Array, rows: Csr, norms: Array, best_scores: Array, best_cells: Array) -> None:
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
