"""Comparing query cells with every reference cell, a tile at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._blocks.rows import Rows, positions_in
from scanpy_scmap._projection.index import IndexedCells
from scanpy_scmap._types import Array, Positions

from . import kernels

TILE_CELLS = 1024
_TILE_VALUES = 2**21
# Single precision can misorder neighbours that differ by less than 1e-6, so a few more are scored again in double.
_SPARE_CANDIDATES = 6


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
        kernels.row_norms(self._rows, (places >= 0).astype(np.float64), self._norms)
        self.searchable = np.flatnonzero(self._norms)
        """The cells that express any of the genes; the others have no cosine."""

    def unit_rows(self, cells: Positions, buffer: NDArray[np.float32] | None = None) -> NDArray[np.float32]:
        """Searchable cells on the genes in use, at length 1."""
        dense = np.empty((len(cells), len(self.used)), np.float32) if buffer is None else buffer[: len(cells)]
        kernels.fill_unit_rows(self._rows, self._norms, cells, self._places, dense)
        return dense

    def on_used_genes(self, queries: NDArray[np.float64]) -> NDArray[np.float32]:
        """Queries as `unit_rows` gives reference cells."""
        return queries.astype(np.float32).take(self.used, axis=1)

    def candidates(
        self, queries: NDArray[np.float64], n_neighbors: int, by_type: NDArray[np.float32] | None = None
    ) -> Positions:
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
            kernels.keep_best(scores, cells, best_scores, best_cells)
            if by_type is not None:
                kernels.keep_best_by_type(scores, self._codes[cells], by_type)
        return best_cells

    def nearest(self, queries: NDArray[np.float64], candidates: Array, n_neighbors: int) -> tuple[Any, Any]:
        """The best candidates and their cosines, best first and ties to the earlier cell; padded with -1 and NaN."""
        shape = (len(queries), n_neighbors)
        similarities, neighbors = np.full(shape, -np.inf), np.full(shape, -1)
        kernels.rescore(queries, np.sort(candidates, axis=1), self._rows, self._norms, similarities, neighbors)
        return neighbors, np.where(neighbors < 0, np.nan, similarities)
