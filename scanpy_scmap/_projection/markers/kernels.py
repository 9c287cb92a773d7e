"""The loops over sparse cells."""

from __future__ import annotations

import numpy as np

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._types import Array, Csr


@kernel
def products(cells: Csr, weights: Array, precisions: Array) -> tuple[Array, Array, Array]:
    """Each cell's product with `weights`, its sum of squares weighted by `precisions`, and its length."""
    data, indices, indptr = cells
    n_cells, n_columns = len(indptr) - 1, weights.shape[1]
    out = np.zeros((n_cells, n_columns), np.float32)
    energies, lengths = np.empty(n_cells, np.float32), np.empty(n_cells, np.float32)
    for row in range(n_cells):
        values, genes, sums = data[indptr[row] : indptr[row + 1]], indices[indptr[row] : indptr[row + 1]], out[row]
        in_fours = len(values) // 4 * 4
        for k in range(0, in_fours, 4):  # four genes a step, so that the sums are stored less often
            a, b, c, d = weights[genes[k]], weights[genes[k + 1]], weights[genes[k + 2]], weights[genes[k + 3]]
            va, vb, vc, vd = values[k], values[k + 1], values[k + 2], values[k + 3]
            for j in range(n_columns):
                sums[j] += va * a[j] + vb * b[j] + vc * c[j] + vd * d[j]
        for k in range(in_fours, len(values)):
            a, va = weights[genes[k]], values[k]
            for j in range(n_columns):
                sums[j] += va * a[j]
        energy = squares = np.float32(0)
        for k in range(len(values)):
            energy += values[k] * values[k] * precisions[genes[k]]
            squares += values[k] * values[k]
        energies[row], lengths[row] = energy, max(np.sqrt(squares), 1e-12)
    return out, energies, lengths


@kernel
def smallest(data: Array, indptr: Array) -> Array:
    """Each cell's smallest non-zero value."""
    out = np.empty(len(indptr) - 1, data.dtype)
    for row in range(len(out)):
        least = np.inf
        for value in data[indptr[row] : indptr[row + 1]]:
            least = min(least, value)
        out[row] = least
    return out


@kernel
def add_by_group(cells: Csr, groups: Array, sums: Array) -> None:
    """Add each cell to its group's row of `sums`; a negative group leaves it out."""
    data, indices, indptr = cells
    for row in range(len(groups)):
        if groups[row] >= 0:
            out = sums[groups[row]]
            for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                out[indices[k]] += data[k]
