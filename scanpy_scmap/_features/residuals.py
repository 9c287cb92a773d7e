"""Pearson residuals of counts around their depth-adjusted means."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._blocks.rows import Block, Rows, Selection
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._expression.counts import AsCounts, summarise_counts
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._types import Array, Csr, Positions

from .danb import gene_sizes

_VALUES_PER_TASK = 2**20


def fill_residuals(
    expression: Expression, column_of_gene: Positions, out: Array, *, poisson: bool, clip: bool | float | None
) -> None:
    """Write each residual at its cell's row and its gene's column of `out`; a column of -1 leaves the gene out."""
    counts = summarise_counts(expression)
    limit = math.sqrt(counts.moments.n_cells) if clip is True else float(clip or math.inf)
    row_of_cell = np.arange(len(out)) if expression.cells is None else expression.cells
    if expression.cells is not None:
        out.fill(np.nan)
    moments, wanted = counts.moments, column_of_gene >= 0
    dispersions = np.zeros(len(wanted))
    if not poisson:
        dispersions[moments.n_detected > 0] = 1 / gene_sizes(moments, moments.n_detected > 0)
    model = np.zeros((2, out.shape[1]))
    model[:, column_of_gene[wanted]] = moments.total[wanted] / moments.cell_totals.sum(), dispersions[wanted]

    def fill(rows: Rows, cells: slice, step: int, first: int) -> None:
        part = slice(cells.start + first, min(cells.start + first + step, cells.stop))
        block = rows.data, rows.indices, rows.indptr[first:]
        _residuals(block, (moments.cell_totals[part], row_of_cell[part]), model, limit, out)

    # The result is far larger than the counts, so its rows are filled here, where it lives.
    chosen = partial(_chosen_counts, counts.conversion, Selection.from_slots(column_of_gene, out.shape[1]))
    step = max(_VALUES_PER_TASK // out.shape[1], 1)
    for rows, cells in expression.blocks(chosen, "Computing residuals"):
        list(thread_map(partial(fill, rows, cells, step), range(0, len(rows), step), counts.expression.matrix.n_jobs))


def _chosen_counts(conversion: AsCounts, selection: Selection, block: Block) -> Rows:
    rows = conversion(block)
    return rows if selection.keeps_all else rows.select(selection)


@kernel
def _residuals(rows: Csr, cells: tuple[Array, Array], model: Array, clip: float, out: Array) -> None:
    data, indices, indptr = rows
    depths, row_of_cell = cells
    shares, dispersions = model[0], model[1]
    for cell in range(len(depths)):
        depth, residuals = depths[cell], out[row_of_cell[cell]]
        for gene in range(len(shares)):  # as if every count were zero, in a form that also holds for a mean of zero
            mean = shares[gene] * depth
            residuals[gene] = -min(np.sqrt(mean / (1 + mean * dispersions[gene])), clip)
        for k in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            mean = shares[indices[k]] * depth
            residual = (data[k] - mean) / np.sqrt(mean + mean * mean * dispersions[indices[k]])
            residuals[indices[k]] = max(min(residual, clip), -clip)
