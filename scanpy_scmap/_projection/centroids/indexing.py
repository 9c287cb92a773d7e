"""Building a centroid index: from the medians of cells, or from a table of genes x types."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
import pandas as pd

from scanpy_scmap._arguments import ScaleName
from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._blocks.rows import DenseRows, Rows, Selection, offsets
from scanpy_scmap._blocks.threads import own_threads, thread_map
from scanpy_scmap._expression.by_gene import gene_batches
from scanpy_scmap._expression.expression import Expression, factors_to
from scanpy_scmap._expression.genes import Genes, as_text
from scanpy_scmap._expression.labels import Labels, default_colors
from scanpy_scmap._expression.scale import Scale, UnusableMatrixError, confirms, infer_scale
from scanpy_scmap._messages import control, logger
from scanpy_scmap._projection.index import Index
from scanpy_scmap._types import Array, Csr, Positions, Vector
from scanpy_scmap._version import __version__

_BYTES_PER_VALUE = 12
_DENSE_VALUES = 2**24
_CELLS_WORTH_A_THREAD = 100  # on smaller types, threads only wait for each other
_GENES_OF_A_CELL = 25_000


@own_threads
def build_index(reference: Expression, labels: Labels, features: Positions) -> Index:
    """The median log value of each feature in each type. Every cell has a label."""
    batches = gene_batches(reference, reference.as_log(features), _BYTES_PER_VALUE)
    medians = np.concatenate(
        [_medians(list(reference.blocks(batch)), labels, reference.matrix.n_jobs) for batch in batches]
    )
    genes = reference.genes.take(features)
    return Index("centroids", genes, labels.types, labels.colors, reference.log_scale, {"centroids": medians})


def _medians(blocks: list[tuple[Rows, slice]], labels: Labels, n_jobs: int | None) -> Vector:
    members = np.split(np.argsort(labels.codes, kind="stable"), offsets(np.bincount(labels.codes))[1:-1])
    if len(labels.codes) < _CELLS_WORTH_A_THREAD * len(members):
        n_jobs = 1
    return np.column_stack(list(thread_map(partial(_medians_of_cells, blocks), members, n_jobs)))


def _medians_of_cells(blocks: list[tuple[Rows, slice]], cells: Positions) -> Vector:
    firsts, n_genes = np.searchsorted(cells, [span.start for _, span in blocks]), blocks[0][0].n_columns
    pieces = zip(blocks, np.split(cells, firsts[1:]), firsts, strict=True)
    parts = [(rows.arrays, own - span.start, first) for (rows, span), own, first in pieces if len(own)]
    counts, medians, middle = np.zeros(n_genes, np.int64), np.zeros(n_genes), len(cells) // 2
    for rows, own, _ in parts:
        _count(rows, own, counts)
    genes = np.flatnonzero(2 * counts >= len(cells))  # other medians are zero
    step = max(_DENSE_VALUES // len(cells), 1)
    for start in range(0, len(genes), step):
        part = genes[start : start + step]
        values = np.zeros((len(part) + 1, len(cells)))  # the last row takes the other genes, which avoids a branch
        row_of_gene = np.full(n_genes, len(part), np.uint32)
        row_of_gene[part] = np.arange(len(part))
        for rows, own, first in parts:
            _fill(rows, own, row_of_gene, values, first)
        values = values[:-1]
        values.partition(middle, axis=1)
        below = values[:, middle] if len(cells) % 2 else values[:, :middle].max(axis=1)
        medians[part] = below / 2 + values[:, middle] / 2
    return medians


@kernel
def _count(rows: Csr, cells: Array, counts: Array) -> None:
    _, indices, indptr = rows
    for cell in cells:
        for k in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            counts[indices[k]] += 1


@kernel
def _fill(rows: Csr, cells: Array, row_of_gene: Array, genes_by_cells: Array, first: int) -> None:
    data, indices, indptr = rows
    for column, cell in enumerate(cells):
        for k in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            genes_by_cells[row_of_gene[indices[k]], np.uint64(first + column)] = data[k]


def index_from_table(
    table: pd.DataFrame, genes: Genes, gene_of_row: Positions, *, base: float | None, target_sum: float | None = None
) -> Index:
    """Sum the rows of each gene, and bring the values to log2. They are logs to `base`, or linear without one."""
    values = table.to_numpy()
    linear = np.zeros((len(genes), table.shape[1]))
    np.add.at(linear, gene_of_row, values if base is None else np.expm1(values * math.log(base)))
    if base is None:
        linear = _with_equal_totals(linear)
    centroids = values if base == 2 and len(genes) == len(values) else np.log1p(linear) / math.log(2)
    size = float(target_sum or _library_size(linear))

    logger.info(
        "Read %s types on %s genes as %s, from cells of %s %s.%s",
        f"{table.shape[1]:,}", f"{len(genes):,}", "linear values" if base is None else f"logs to base {base:.3g}",
        "library size" if target_sum else "estimated library size", f"{size:,.0f}",
        f" {len(values) - len(genes):,} duplicate gene names summed." if len(genes) < len(values) else "",
    )  # fmt: skip
    indexed_scale = Scale("log", 2.0, target_sum=size, typical_total=size, largest=float(centroids.max()))
    types = as_text(table.columns)
    return Index(
        "centroids",
        genes,
        types,
        default_colors(len(types)),
        indexed_scale,
        {"centroids": centroids.copy()},
        about={"version": __version__},
    )


def log_base_of(values: Vector, scale: ScaleName | None, log_base: float | None) -> float | None:
    """The base of the table's logs, or None for linear values. Each type is judged as a cell would be."""
    types = DenseRows(values.T).select(Selection.of(np.arange(len(values)), len(values)))
    try:
        found = infer_scale(types, scale, log_base)
        if scale or log_base:
            confirms(types, found)
    except UnusableMatrixError as fault:
        options = f"{control('scale')} or {control('log_base')}"
        remedy = f"Correct {options}." if scale or log_base else f"If that is not so, set {options}."
        raise ValueError(f"The table {fault}. {remedy}") from None
    return found.likely_base if found.kind == "log" else None


def _typical_total(linear: Array) -> float:
    totals = linear.sum(axis=0)
    return float(np.median(totals[totals > 0]))


def _with_equal_totals(linear: Array) -> Array:
    """Sums over cells differ by how many cells each type has."""
    return linear * factors_to(_typical_total(linear), linear.sum(axis=0))


def _library_size(linear: Array) -> float:
    """The table's typical total, over the share of a cell's library that so many selected genes hold.

    The published tables in RPKM, whose cells sum to about a million, hold a seventh of that in their 500 genes;
    a whole transcriptome holds all. The square root joins those two points, and an error of 2 or 3 times does little.
    """
    share = min(math.sqrt(len(linear) / _GENES_OF_A_CELL), 1)
    return float(f"{_typical_total(linear) / share:.2g}")
