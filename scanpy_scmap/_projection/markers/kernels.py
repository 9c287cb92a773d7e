"""The loops over sparse cells."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._blocks.jit import kernel

Array = NDArray[Any]
Csr = tuple[Array, Array, Array]


@kernel
def scaled(data: Array, indptr: Array, ln_base: float, total: float) -> Array:
    """The linear values in single precision, with each cell's summing to `total`."""
    out, scratch = np.empty(len(data), np.float32), np.empty(_longest(indptr))
    for row in range(len(indptr) - 1):
        values = _linear(data[indptr[row] : indptr[row + 1]], ln_base, scratch)
        new_values, factor = out[indptr[row] : indptr[row + 1]], total / _sum(values)
        for k in range(len(values)):
            new_values[k] = values[k] * factor
    return out


@kernel
def scaled_features(cells: Csr, ln_base: float, total: float, slots: Array, n_slots: int) -> Csr:
    """As `scaled`, but only the genes whose slot is below `n_slots`."""
    data, indices, indptr = cells
    capacity = min(len(data), (len(indptr) - 1) * n_slots)
    out_data, out_indices = np.empty(capacity, np.float32), np.empty(capacity, np.uint32)
    out_indptr, longest = np.zeros(len(indptr), np.int64), _longest(indptr)
    scratch, kept = np.empty(longest), np.empty(longest, np.uint32)
    for row in range(len(indptr) - 1):
        values = _linear(data[indptr[row] : indptr[row + 1]], ln_base, scratch)
        genes, factor, n_kept = indices[indptr[row] : indptr[row + 1]], total / _sum(values), np.uint64(0)
        for k in range(len(genes)):  # writes always and advances sometimes, as a branch would be mispredicted
            kept[n_kept] = k
            n_kept += np.uint64(slots[genes[k]] < n_slots)
        new_values, new_slots = out_data[out_indptr[row] :], out_indices[out_indptr[row] :]
        for i in range(np.int64(n_kept)):
            new_values[i], new_slots[i] = values[kept[i]] * factor, slots[genes[kept[i]]]
        out_indptr[row + 1] = out_indptr[row] + np.int64(n_kept)
    return out_data[: out_indptr[-1]], out_indices[: out_indptr[-1]], out_indptr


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
def scatter(cells: Csr, slots: Array, dense: Array) -> None:
    """Write each value to its gene's slot. Unwanted genes share a spare one, which is faster than a branch."""
    data, indices, indptr = cells
    for row in range(len(dense)):
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            dense[row, slots[indices[k]]] = data[k]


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


@kernel
def sparse_moments(cells: Csr, logs: Array, groups: Array, order: Array, n_genes: int) -> tuple[Array, Array]:
    """Each group's sums of values, logs and squared logs, and their places in a flat groups x genes table.

    `order` sorts the cells by group. Only non-zero sums are listed, so the result is never larger than the block.
    """
    data, indices, indptr = cells
    capacity = min(len(data), (groups[order[-1]] - groups[order[0]] + 1) * n_genes) + 1
    places, sums = np.empty(capacity, np.int64), np.empty((capacity, 3))
    running, n = np.zeros((n_genes, 3)), 0
    for i in range(len(order)):
        row = order[i]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene, log = indices[k], np.float64(logs[k])
            running[gene, 0] += data[k]
            running[gene, 1] += log
            running[gene, 2] += log * log
        if i + 1 == len(order) or groups[order[i + 1]] != groups[row]:
            for gene in range(n_genes):
                places[n] = groups[row] * n_genes + gene
                for moment in range(3):
                    sums[n, moment] = running[gene, moment]
                    running[gene, moment] = 0
                n += sums[n, 0] > 0
    return places[:n], sums[:n]


@kernel
def add_at(table: Array, places: Array, sums: Array) -> None:
    """`table[places] += sums`, without its temporary copies."""
    for i in range(len(places)):
        for moment in range(3):
            table[places[i], moment] += sums[i, moment]


@kernel
def _linear(values: Array, ln_base: float, scratch: Array) -> Array:
    """The values un-logged into `scratch`, or as they are where `ln_base` is 0.

    A short series gives `expm1` of a 256th of each value, and eight doublings undo the division.
    That is exact to single precision, and unlike a call to `expm1` it vectorises.
    """
    if ln_base == 0:
        return values
    for k in range(len(values)):
        t = values[k] * (ln_base / 256)
        u = t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720))))))
        for _ in range(8):
            u *= u + 2
        scratch[k] = u
    return scratch[: len(values)]


@kernel
def _longest(indptr: Array) -> int:
    longest = 0
    for row in range(len(indptr) - 1):
        longest = max(longest, indptr[row + 1] - indptr[row])
    return longest


@kernel
def _sum(values: Array) -> float:
    total = 0.0
    for k in range(len(values)):
        total += values[k]
    return total
