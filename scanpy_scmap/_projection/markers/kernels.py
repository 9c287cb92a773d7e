"""The loops over sparse cells."""

from __future__ import annotations

import numpy as np

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._types import Array, Csr

_INFINITY_BITS = np.float32(np.inf).view(np.int32)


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
    """Each cell's smallest value, in single precision; infinity if it has none."""
    # Positive numbers are in the order of their bits, whose minimum vectorises.
    bits, out = data.view(np.int32), np.empty(len(indptr) - 1, np.int32)
    for row in range(len(out)):
        least = _INFINITY_BITS
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            least = min(least, bits[k])
        out[row] = least
    return out.view(np.float32)


@kernel
def highest(scores: Array, k: int, floors: Array) -> tuple[Array, Array]:
    """For each row, the columns of its `k` highest scores and those scores, descending. They exceed its floor."""
    columns, values = np.zeros((len(scores), k), np.int32), np.full((len(scores), k), -np.inf, np.float32)
    for row in range(len(scores)):
        best, where, lowest = values[row], columns[row], floors[row]
        for column, score in enumerate(scores[row]):
            if score > lowest:
                place = k - 1
                while place and best[place - 1] < score:
                    best[place], where[place] = best[place - 1], where[place - 1]
                    place -= 1
                best[place], where[place] = score, column
                lowest = max(best[k - 1], lowest)
    return columns, values


@kernel
def weighted_means(weights: Csr, cells: Csr, n_genes: int) -> Array:
    """The product of two sparse matrices, as a dense one."""
    (shares, members, starts), (data, indices, indptr) = weights, cells
    means = np.zeros((len(starts) - 1, n_genes), np.float32)
    for row in range(len(means)):
        out = means[row]
        for m in range(starts[row], starts[row + 1]):
            share, cell = shares[m], members[m]
            for k in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
                out[indices[k]] += share * data[k]
    return means
