"""Each gene's values together, gathered from the cells in batches of genes."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._blocks.progress import with_progress
from scanpy_scmap._blocks.rows import offsets
from scanpy_scmap._blocks.threads import thread_map

from .totals import as_normalised

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from scanpy_scmap._blocks.dense import Block
    from scanpy_scmap._blocks.rows import Rows

    from .normalised import Normalised

Array = NDArray[Any]
R = TypeVar("R")

VALUES_PER_PASS = 50_000_000
BYTES_PER_VALUE = 12
_VALUES_PER_TASK = 500_000


def map_genes(
    data: Normalised, genes: NDArray[np.intp], function: Callable[[Array, Array], R], description: str
) -> Iterator[R]:
    """Yield `function(non-zero values, their cells)` for each gene in turn. It may reorder the values."""
    batches = _runs(data.moments.n_detected[genes], VALUES_PER_PASS)
    results = (result for batch in batches for result in _map_batch(data, genes[batch], function))
    return with_progress(results, len(genes), description)


def converted(conversion: Callable[[Block], Rows], block: Block, cells: slice) -> tuple[Rows, slice]:
    """A block's values and its place among the cells, for work that goes on outside `Expression.map`."""
    return conversion(block), cells


def _map_batch(data: Normalised, genes: NDArray[np.intp], function: Callable[[Array, Array], R]) -> Iterator[R]:
    starts = offsets(data.moments.n_detected[genes].astype(np.int64))
    values, cells = np.empty(starts[-1]), np.empty(starts[-1], np.uint32)
    next_free = starts[:-1].astype(np.uint64)
    read = partial(converted, as_normalised(data.expression, genes))
    for rows, span in data.expression.map(read, "Gathering genes"):
        _append_by_gene((rows.data, rows.indices, rows.indptr), span.start, (values, cells, next_free))
    if not np.array_equal(next_free, starts[1:]):
        raise ValueError(f"{data.expression} changed between two readings. Save it, or compute it, and try again.")

    def apply(task: slice) -> list[R]:
        return [function(values[a:b], cells[a:b]) for a, b in pairwise(starts[task.start : task.stop + 1])]

    for results in thread_map(apply, _runs(np.diff(starts), _VALUES_PER_TASK), data.expression.matrix.n_jobs):
        yield from results


def _runs(sizes: Array, budget: int) -> list[slice]:
    """Consecutive items whose sizes add up to about `budget`."""
    edges = np.flatnonzero(np.diff(np.cumsum(sizes) // budget)) + 1
    return [slice(start, stop) for start, stop in pairwise([0, *edges.tolist(), len(sizes)])]


@kernel
def _append_by_gene(rows: tuple[Array, Array, Array], first_cell: int, out: tuple[Array, Array, Array]) -> None:
    data, indices, indptr = rows
    values, cells, next_free = out
    last = np.uint64(len(values) - 1)
    for row in range(len(indptr) - 1):
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            at = min(next_free[indices[k]], last)
            values[at], cells[at] = data[k], first_cell + row
            next_free[indices[k]] += np.uint64(1)
