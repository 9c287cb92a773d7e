"""The main directions in which cells vary."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._types import Floats

from . import products

_ROUNDS, _SPARE_DIRECTIONS = 3, 10
_FEW_GENES = 350  # up to here, the exact solution is the faster one
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Centred:
    """`cells - memberships @ means`, which would be dense, and so is only ever multiplied."""

    cells: Rows
    memberships: Any
    """Cells x groups, dense or sparse."""
    means: Floats
    """Groups x genes."""
    n_jobs: int | None

    def times(self, matrix: Floats) -> Floats:
        """With genes x columns."""
        return products.times(self.cells, matrix, self.n_jobs) - self.memberships @ (self.means @ matrix)

    def transposed_times(self, matrix: Floats) -> Floats:
        """With cells x columns."""
        return products.transposed_times(self.cells, matrix, self.n_jobs) - self.means.T @ (self.memberships.T @ matrix)


def main_directions(x: Centred, rank: int, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """The SVD of cells x genes, up to `rank`: cells x components, the singular values, and genes x components.

    For many genes it is the randomised one of Halko, Martinsson and Tropp (2011).
    """
    n_cells, n_genes = len(x.cells), x.cells.n_columns
    if rank <= n_genes <= min(_FEW_GENES, n_cells):
        basis, places = np.eye(n_genes, dtype=np.float32), x.cells.to_dense(np.float32) - x.memberships @ x.means
    else:
        # The random numbers belong to cells, so that the order of the genes has no effect.
        random = np.random.RandomState(rng.integers(2**31))
        places = random.normal(size=(n_cells, rank + _SPARE_DIRECTIONS)).astype(np.float32)
        for _ in range(_ROUNDS + 1):
            places = x.times(basis := _decomposed(x.transposed_times(places))[0])
    of_cells, values, rotation = _decomposed(places, min(rank, n_cells, n_genes))
    return of_cells, values, basis @ rotation


def _decomposed(tall: Floats, rank: int | None = None) -> tuple[Floats, Floats, Floats]:
    """The SVD of a matrix with few columns. Components that are only rounding errors become zeros."""
    precise = tall.astype(np.float64)
    squares, rotation = (part[..., ::-1][..., :rank] for part in np.linalg.eigh(precise.T @ precise))
    is_real = squares > _ROUNDING * max(squares[0], _ROUNDING)
    values, rotation = np.sqrt(np.where(is_real, squares, _ROUNDING)), rotation * is_real
    return tall @ (rotation / values).astype(np.float32), values.astype(np.float32), rotation.astype(np.float32)
