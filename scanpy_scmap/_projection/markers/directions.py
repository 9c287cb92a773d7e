"""The main directions in which cells vary."""

from __future__ import annotations

import numpy as np

from scanpy_scmap._types import Floats

_ROUNDS = 3


def main_directions(x: Floats, rank: int, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """The SVD of cells x genes, up to `rank`: cells x components, the singular values, and genes x components."""
    from sklearn.utils.extmath import randomized_svd

    # Transposed, the random numbers belong to cells, so that the order of the genes has no effect.
    of_genes, values, of_cells = randomized_svd(
        x.T, rank, n_iter=_ROUNDS, transpose=False, flip_sign=False, random_state=int(rng.integers(2**31))
    )
    return of_cells.T, values, of_genes
