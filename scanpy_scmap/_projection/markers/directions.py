"""The main directions in which cells vary."""

from __future__ import annotations

import numpy as np

from scanpy_scmap._types import Floats

_ROUNDS = 3
_FEW_GENES = 350  # up to here, the exact solution is the faster one


def main_directions(x: Floats, rank: int, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """The SVD of cells x genes, up to `rank`: cells x components, the singular values, and genes x components."""
    if rank <= x.shape[1] <= min(_FEW_GENES, len(x)):
        squares, of_genes = (part[..., : -rank - 1 : -1] for part in np.linalg.eigh(x.T @ x))
        values = np.sqrt(np.maximum(squares, 1e-12))
        return x @ of_genes / values, values, of_genes

    from sklearn.utils.extmath import randomized_svd

    # Transposed, the random numbers belong to cells, so that the order of the genes has no effect.
    of_genes, values, of_cells = randomized_svd(
        x.T, rank, n_iter=_ROUNDS, transpose=False, flip_sign=False, random_state=int(rng.integers(2**31))
    )
    return of_cells.T, values, of_genes
