"""Exact medians by type, in bounded memory."""

from __future__ import annotations

from functools import partial

import numpy as np

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._blocks.rows import Rows, offsets, positions_in
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._expression.by_gene import gene_batches
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.labels import Labels
from scanpy_scmap._projection.index import Index
from scanpy_scmap._types import Array, Csr, Positions, Vector

_BYTES_PER_VALUE = 12
_DENSE_VALUES = 2**24


def build_index(reference: Expression, labels: Labels, features: Positions) -> Index:
    """The median log value of each feature in each type. Every cell has a label."""
    members = np.split(np.argsort(labels.codes, kind="stable"), offsets(np.bincount(labels.codes))[1:-1])
    batches = gene_batches(reference, reference.as_log(features), _BYTES_PER_VALUE)
    medians = np.concatenate([_medians(reference.load(batch), members, reference.matrix.n_jobs) for batch in batches])
    genes = reference.genes.take(features)
    return Index("centroids", genes, labels.types, labels.colors, reference.log_scale, {"centroids": medians})


def _medians(rows: Rows, members: list[Positions], n_jobs: int | None) -> Vector:
    return np.column_stack(list(thread_map(partial(_medians_of_cells, rows), members, n_jobs)))


def _medians_of_cells(rows: Rows, cells: Positions) -> Vector:
    medians, middle = np.zeros(rows.n_columns), len(cells) // 2
    genes = np.flatnonzero(2 * _count(rows.arrays, cells, rows.n_columns) >= len(cells))  # other medians are zero
    for part in np.array_split(genes, len(genes) * len(cells) // _DENSE_VALUES + 1):
        values = np.zeros((len(part) + 1, len(cells)))  # the last row takes the other genes, which spares a branch
        _fill(rows.arrays, cells, (positions_in(part, rows.n_columns) % len(values)).astype(np.uint32), values)
        values = values[:-1]
        values.partition(middle, axis=1)
        below = values[:, middle] if len(cells) % 2 else values[:, :middle].max(axis=1)
        medians[part] = below / 2 + values[:, middle] / 2
    return medians


@kernel
def _count(rows: Csr, cells: Array, n_genes: int) -> Array:
    _, indices, indptr = rows
    counts = np.zeros(n_genes, np.int64)
    for cell in cells:
        for k in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            counts[indices[k]] += 1
    return counts


@kernel
def _fill(rows: Csr, cells: Array, row_of_gene: Array, genes_by_cells: Array) -> None:
    data, indices, indptr = rows
    for column, cell in enumerate(cells):
        for k in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            genes_by_cells[row_of_gene[indices[k]], np.uint64(column)] = data[k]
