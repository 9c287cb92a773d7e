"""Pearson residuals of counts around their depth-adjusted means."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._blocks.selection import Selection
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._expression.by_gene import converted

from .danb import gene_sizes

if TYPE_CHECKING:
    from scanpy_scmap._blocks.dense import Block
    from scanpy_scmap._blocks.rows import Rows
    from scanpy_scmap._expression.counts import AsCounts, Counts

Array = NDArray[Any]

_VALUES_PER_TASK = 2**20


def fill_residuals(
    counts: Counts,
    column_of_gene: NDArray[np.intp],
    row_of_cell: NDArray[np.intp],
    out: Array,
    *,
    poisson: bool,
    clip: float,
) -> None:
    """Write each residual at its cell's row and its gene's column of `out`; a column of -1 leaves the gene out."""
    moments, wanted = counts.moments, column_of_gene >= 0
    dispersions = np.zeros(len(wanted))
    if not poisson:
        dispersions[moments.n_detected > 0] = 1 / gene_sizes(moments, moments.n_detected > 0)
    model = np.zeros((2, out.shape[1]))
    model[:, column_of_gene[wanted]] = moments.total[wanted] / moments.cell_totals.sum(), dispersions[wanted]

    def fill(rows: Rows, cells: slice, step: int, first: int) -> None:
        part = slice(cells.start + first, min(cells.start + first + step, cells.stop))
        block = rows.data, rows.indices, rows.indptr[first:]
        _residuals(block, (moments.cell_totals[part], row_of_cell[part]), model, clip, out)

    # The result is far larger than the counts, so its rows are filled here, where it lives.
    chosen = partial(_chosen_counts, counts.conversion, Selection.from_slots(column_of_gene, out.shape[1]))
    step = max(_VALUES_PER_TASK // out.shape[1], 1)
    for rows, cells in counts.expression.map(partial(converted, chosen), "Computing residuals"):
        list(thread_map(partial(fill, rows, cells, step), range(0, len(rows), step), counts.expression.matrix.n_jobs))


def _chosen_counts(conversion: AsCounts, selection: Selection, block: Block) -> Rows:
    rows = conversion(block)
    return rows if selection.keeps_all else rows.select(selection)


@kernel
def _residuals(
    rows: tuple[Array, Array, Array], cells: tuple[Array, Array], model: Array, clip: float, out: Array
) -> None:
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
