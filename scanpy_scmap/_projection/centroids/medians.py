"""Exact medians by type, in bounded memory."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._blocks.rows import offsets
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._projection.index import Index

if TYPE_CHECKING:
    from scanpy_scmap._blocks.rows import Rows
    from scanpy_scmap._expression.expression import Expression
    from scanpy_scmap._expression.labels import Labels

Array = NDArray[Any]

# The non-zero values gathered in one pass: 12 bytes each.
VALUES_PER_PASS = 100_000_000
_BUCKETS = 32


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
    sample = reference.take(reference.matrix.cheap_sample(1024)).load(reference.as_log(features))
    expected = (np.bincount(sample.indices, minlength=len(features)) + 1) / len(sample) * reference.n_obs
    return np.split(features, np.flatnonzero(np.diff(np.cumsum(expected) // VALUES_PER_PASS)) + 1)


def _medians(reference: Expression, genes: NDArray[np.intp], members: list[NDArray[np.intp]]) -> NDArray[np.float64]:
    rows = reference.load(reference.as_log(genes))
    of_cells = partial(_medians_of_cells, rows, (_BUCKETS - 1) / rows.data.max(initial=1e-300))
    return np.column_stack(list(thread_map(of_cells, members, reference.matrix.n_jobs)))


def _medians_of_cells(rows: Rows, scale: float, cells: NDArray[np.intp]) -> NDArray[np.float64]:
    medians, histograms = np.zeros(rows.n_columns), np.zeros((rows.n_columns, _BUCKETS), np.uint32)
    _column_medians((rows.data, rows.indices, rows.indptr), cells, scale, histograms, medians)
    return medians


@kernel
def _column_medians(
    rows: tuple[Array, Array, Array], cells: Array, scale: float, histograms: Array, medians: Array
) -> None:
    """Find the buckets of each gene's histogram that hold its middle, and search only the values in them."""
    data, indices, indptr = rows
    n_genes, counts = len(medians), histograms.reshape(histograms.size)
    places = np.empty(n_genes, np.uint32)
    for cell in cells:
        values, genes = data[indptr[cell] : indptr[cell + 1]], indices[indptr[cell] : indptr[cell + 1]]
        _find_buckets(values, genes, scale, places)
        for k in range(len(values)):
            counts[places[k]] += 1

    starts, n_skipped = np.empty(n_genes + 1, np.int64), np.empty(n_genes, np.int64)
    starts[0] = 0
    for gene in range(n_genes):
        n_skipped[gene], n_candidates = _mark_middle(histograms[gene], len(cells))
        starts[gene + 1] = starts[gene] + n_candidates
    candidates, next_free = np.empty(starts[-1]), starts.copy()
    for cell in cells:
        values, genes = data[indptr[cell] : indptr[cell + 1]], indices[indptr[cell] : indptr[cell + 1]]
        _find_buckets(values, genes, scale, places)
        for first in range(0, len(values), 64):
            marks, next_places = np.uint64(0), places[first : min(first + 64, len(values))]
            for k in range(len(next_places)):  # a branch for each value would be mispredicted
                marks |= np.uint64(counts[next_places[k]] > 0) << np.uint64(k)
            while marks:
                at = np.uint64(first) + trailing_zeros(marks)
                candidates[next_free[genes[at]]] = values[at]
                next_free[genes[at]] += 1
                marks &= marks - np.uint64(1)

    for gene in range(n_genes):
        for middle in ((len(cells) - 1) // 2, len(cells) // 2):
            if middle >= n_skipped[gene]:  # otherwise it is one of the zeros
                medians[gene] += _partition(candidates[starts[gene] : starts[gene + 1]], middle - n_skipped[gene]) / 2


@kernel
def _find_buckets(values: Array, genes: Array, scale: float, places: Array) -> None:
    for k in range(len(values)):
        places[k] = genes[k] * _BUCKETS + np.int32(values[k] * scale)


@kernel
def _mark_middle(histogram: Array, n_cells: int) -> tuple[int, int]:
    """Empty the buckets that miss the middle. Returns the values below those left, zeros included, and in them."""
    below = n_cells
    for bucket in range(len(histogram)):
        below -= histogram[bucket]
    n_skipped, n_candidates = below, 0
    for bucket in range(len(histogram)):
        size = int(np.int64(histogram[bucket]))
        too_low, too_high = below + size <= (n_cells - 1) // 2, below > n_cells // 2
        histogram[bucket] = 0 if too_low or too_high else size
        n_skipped += size * too_low
        n_candidates += histogram[bucket]
        below += size
    return n_skipped, n_candidates


@kernel
def _partition(values: Array, k: int) -> float:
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
