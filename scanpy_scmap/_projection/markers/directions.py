"""The main directions in which cells vary."""

from __future__ import annotations

from typing import Any

import numpy as np

from scanpy_scmap._types import Floats

_SPARE_DIRECTIONS = 10
_ROUNDS = 3


def main_directions(x: Any, rank: int, rng: np.random.Generator) -> Floats:
    """Genes x `rank` (or fewer): the leading right singular vectors of `x`, each times its singular value.

    `x` is cells x genes, as an array or an operator. This is a randomised SVD whose random numbers
    belong to cells, so that the order of the genes has no effect.
    """
    basis = rng.standard_normal((x.shape[0], min(rank + _SPARE_DIRECTIONS, *x.shape)), np.float32)
    for _ in range(_ROUNDS):
        basis = np.linalg.qr(x @ (x.T @ basis))[0]
    loadings = x.T @ basis
    rotation = np.linalg.eigh(loadings.T.astype(np.float64) @ loadings)[1]
    return loadings @ rotation[:, ::-1][:, :rank].astype(np.float32)
