"""Each gene's values together, for as many genes at a time as fit in memory.

A matrix in memory is read again for each batch of genes. One on disk is read once, into a temporary file.
"""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from scanpy_scmap._blocks.containers.source import spans_of_size
from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._blocks.progress import with_progress
from scanpy_scmap._blocks.rows import Block, Rows, offsets
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._types import Array

from .expression import Conversion, Expression

ByGene = tuple[Array, Array]
"""A block's entries in the order of the genes, and where each gene's begin."""

BYTES_PER_PASS = 2**30
_VALUES_PER_TASK = 2**18
_SAMPLE_CELLS = 1024
_ENTRY_BYTES = 8


def gene_batches(expression: Expression, conversion: Conversion, bytes_per_value: int) -> list[Conversion]:
    """The conversion, split into consecutive genes whose non-zero values take about `BYTES_PER_PASS`."""
    n_genes, budget = conversion.selection.n_slots, BYTES_PER_PASS // bytes_per_value
    if expression.n_obs * n_genes <= budget:
        return [conversion]
    sample = expression.take(expression.matrix.cheap_sample(min(_SAMPLE_CELLS, max(expression.n_obs // 32, 128))))
    n_sampled = sum(sample.map_rows(conversion, Rows.n_by_column), np.ones(n_genes))
    return [
        conversion.narrowed(np.arange(n_genes)[genes])
        for genes in spans_of_size(n_sampled * expression.n_obs / sample.n_obs, budget)
    ]


def map_genes[R](
    expression: Expression,
    conversion: Conversion,
    entries_of: Callable[[Rows, slice], Array],
    function: Callable[[Array, Array], R],
    description: str,
) -> Iterator[R]:
    """Yield `function(entries, where each gene's begin)` for runs of genes, in order. It may reorder the entries.

    `entries_of(rows, their cells)` gives the eight bytes to keep of each non-zero value.
    """
    batches = gene_batches(expression, conversion, _ENTRY_BYTES)

    def read(batch: Conversion, step: str) -> Iterator[ByGene]:
        return expression.map(partial(_block_by_gene, batch, entries_of), step)

    steps = [f"{description}, part {number} of {len(batches)}" for number in range(1, len(batches) + 1)]
    parts: Iterator[list[ByGene]] = (list(read(batch, step)) for batch, step in zip(batches, [*steps], strict=True))
    if len(batches) > 1 and not expression.matrix.source.random_access and _has_room(len(batches) * BYTES_PER_PASS):
        parts = _through_file(read(conversion, description), offsets(np.array([b.selection.n_slots for b in batches])))
    for blocks in parts:
        step = steps.pop(0)
        runs = spans_of_size(sum(np.diff(starts) for _, starts in blocks), _VALUES_PER_TASK)  # type: ignore[arg-type]
        results = thread_map(partial(_apply_to_run, function, blocks), runs, expression.matrix.n_jobs)
        yield from with_progress(results, len(runs), step)
        blocks.clear()  # before the next are read


def _has_room(n_bytes: int) -> bool:
    return shutil.disk_usage(tempfile.gettempdir()).free > 2 * n_bytes


def _through_file(blocks: Iterator[ByGene], edges: Array) -> Iterator[list[ByGene]]:
    """Yield all blocks on the genes between each two edges."""
    with tempfile.TemporaryFile(prefix="scmap-") as file:
        places: list[list[int]] = []
        for entries, starts in blocks:
            places.append([])
            for first, last in pairwise(edges):
                places[-1].append(file.tell())
                (starts[first : last + 1] - starts[first]).tofile(file)
                entries[starts[first] : starts[last]].tofile(file)

        def read(place: int, n_genes: int) -> ByGene:
            file.seek(place)
            starts = np.fromfile(file, np.int64, n_genes + 1)
            return np.fromfile(file, entries.dtype, starts[-1]), starts

        for batch, n_genes in enumerate(np.diff(edges)):
            yield [read(of_block[batch], n_genes) for of_block in places]


def sort_each(entries: Array, starts: Array) -> None:
    """Sort each gene's entries in place. NumPy's vectorised sort is many times faster than numba's."""
    for start, stop in pairwise(starts.tolist()):
        entries[start:stop].sort()


def _block_by_gene(
    conversion: Conversion, entries_of: Callable[[Rows, slice], Array], block: Block, cells: slice
) -> ByGene:
    rows = conversion(block)
    entries, starts = entries_of(rows, cells), offsets(rows.n_by_column())
    by_gene = np.empty_like(entries)
    _place_by_gene(entries, rows.indices, starts.astype(np.uint32), by_gene)
    return by_gene, starts


def _apply_to_run[R](function: Callable[[Array, Array], R], blocks: list[ByGene], genes: slice) -> R:
    edges = slice(genes.start, genes.stop + 1)
    starts = np.sum([block_starts[edges] - block_starts[genes.start] for _, block_starts in blocks], axis=0)
    entries, next_free = np.empty(starts[-1], blocks[0][0].dtype), starts[:-1].copy()
    for block_entries, block_starts in blocks:
        _append_by_gene(block_entries, block_starts[edges], next_free, entries)
    return function(entries, starts)


@kernel
def _place_by_gene(entries: Array, genes: Array, next_free: Array, out: Array) -> None:
    for k in range(len(entries)):
        out[next_free[genes[k]]] = entries[k]
        next_free[genes[k]] += 1


@kernel
def _append_by_gene(entries: Array, starts: Array, next_free: Array, out: Array) -> None:
    for gene in range(len(next_free)):
        start, end, length = np.uint64(starts[gene]), np.uint64(next_free[gene]), starts[gene + 1] - starts[gene]
        for k in range(np.uint64(length)):
            out[end + k] = entries[start + k]
        next_free[gene] += length
