"""The loops over sparse cells."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._blocks.jit import kernel

Array = NDArray[Any]


@kernel
def scaled(data: Array, indptr: Array, total: float) -> Array:
    """The values in single precision, with each cell's summing to `total`."""
    out = np.empty(len(data), np.float32)
    for row in range(len(indptr) - 1):
        values, new_values = data[indptr[row] : indptr[row + 1]], out[indptr[row] : indptr[row + 1]]
        factor = total / _sum(values)
        for k in range(len(values)):
            new_values[k] = values[k] * factor
    return out


@kernel
def scatter_scaled(cells: tuple[Array, Array, Array], total: float, slots: Array, dense: Array) -> None:
    """Fill `dense` with one plus each scaled value, ready for the logarithm.

    Unwanted genes all go to one spare column, which is faster than a branch that skips them.
    """
    data, indices, indptr = cells
    for row in range(len(indptr) - 1):
        values, genes, out = data[indptr[row] : indptr[row + 1]], indices[indptr[row] : indptr[row + 1]], dense[row]
        for slot in range(len(out)):
            out[slot] = 1
        factor = total / _sum(values)
        for k in range(len(values)):
            out[slots[genes[k]]] = 1 + values[k] * factor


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
def add_by_group(cells: tuple[Array, Array, Array], groups: Array, sums: Array) -> None:
    """Add each cell to its group's row of `sums`; a negative group leaves it out."""
    data, indices, indptr = cells
    for row in range(len(groups)):
        if groups[row] >= 0:
            out = sums[groups[row]]
            for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                out[indices[k]] += data[k]


@kernel
def sparse_moments(
    cells: tuple[Array, Array, Array], logs: Array, groups: Array, order: Array, n_genes: int
) -> tuple[Array, Array]:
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
def _sum(values: Array) -> float:
    total = 0.0
    for k in range(len(values)):
        total += values[k]
    return total
