"""Exact medians by type, in bounded memory."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._blocks.rows import offsets
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._projection.index import Index

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from scanpy_scmap._blocks.rows import Rows
    from scanpy_scmap._input.expression import Expression
    from scanpy_scmap._input.labels import Labels

# The non-zero values gathered in one pass: 12 bytes each, and twice that while they are joined.
VALUES_PER_PASS = 75_000_000


def build_index(reference: Expression, labels: Labels, features: NDArray[np.intp]) -> Index:
    """The median log value of each feature in each type. Every cell has a label."""
    by_type = np.argsort(labels.codes, kind="stable")
    members = np.split(by_type, offsets(np.bincount(labels.codes))[1:-1])
    medians = np.concatenate([_medians(reference, genes, members) for genes in _gene_batches(reference, features)])
    genes = reference.genes.take(features)
    return Index("centroids", genes, labels.types, labels.colors, reference.log_scale, {"centroids": medians})


def _gene_batches(reference: Expression, features: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    if reference.n_obs * len(features) <= VALUES_PER_PASS:
        return [features]
    sample = reference.sample(1024).load(reference.as_log(features))
    expected = (np.bincount(sample.indices, minlength=len(features)) + 1) / len(sample) * reference.n_obs
    return np.split(features, np.flatnonzero(np.diff(np.cumsum(expected) // VALUES_PER_PASS)) + 1)


def _medians(reference: Expression, genes: NDArray[np.intp], members: list[NDArray[np.intp]]) -> NDArray[np.float64]:
    rows = reference.load(reference.as_log(genes))
    return np.column_stack(list(thread_map(partial(_medians_of_cells, rows), members, reference.matrix.n_jobs)))


def _medians_of_cells(rows: Rows, cells: NDArray[np.intp]) -> NDArray[np.float64]:
    medians = np.zeros(rows.n_columns)
    _column_medians(rows.data, rows.indices, rows.indptr, cells, medians)
    return medians


@kernel
def _column_medians(
    data: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any], cells: NDArray[Any], medians: NDArray[Any]
) -> None:
    """Group the cells' non-zero values by gene, then look for the middle among them; zeros come first."""
    ends = np.zeros(len(medians) + 1, np.int64)
    for cell in cells:
        for k in range(indptr[cell], indptr[cell + 1]):
            ends[indices[k] + 1] += 1
    for gene in range(len(medians)):
        ends[gene + 1] += ends[gene]
    values = np.empty(ends[-1])
    for cell in cells:
        for k in range(indptr[cell], indptr[cell + 1]):
            values[ends[indices[k]]] = data[k]
            ends[indices[k]] += 1

    start = 0
    for gene in range(len(medians)):
        non_zero = values[start : ends[gene]]
        upper = len(cells) // 2 - (len(cells) - len(non_zero))
        if upper >= 0:
            medians[gene] = _partition(non_zero, upper)
            if len(cells) % 2 == 0:
                lower = 0.0
                for k in range(upper):
                    lower = max(lower, non_zero[k])
                medians[gene] = (medians[gene] + lower) / 2
        start = ends[gene]


@kernel
def _partition(values: NDArray[Any], k: int) -> float:
    """Quickselect, as `np.partition`, which takes numba several seconds to compile."""
    low, high = 0, len(values) - 1
    while low < high:
        pivot, left, right = values[k], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        if right < k:
            low = left
        if k < left:
            high = right
    return float(values[k])
