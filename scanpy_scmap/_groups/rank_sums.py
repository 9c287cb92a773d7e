"""Exact rank sums of every gene in every group, in bounded memory.

Zeros all tie, so only non-zero values are gathered and sorted, a batch of genes at a time. Each becomes one
integer key, with the value in the high bits and the cell's group in the low ones: positive floats order as
their bits do, so a plain sort carries the groups along.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._blocks.rows import offsets
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._expression.labels import MOST_TYPES
from scanpy_scmap._expression.totals import as_normalised

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scanpy_scmap._blocks.dense import Block
    from scanpy_scmap._expression.conversion import Conversion
    from scanpy_scmap._expression.expression import Expression

Array = NDArray[Any]

VALUES_PER_PASS = 2**27
"""The non-zero values held at once, at 8 bytes each."""
_VALUES_PER_TASK = 2**18
# The value keeps 11 significant digits, which also restores ties that rounding broke, as between 1/10 and 3/30.
_GROUP_BITS = np.uint64(MOST_TYPES.bit_length())
_GROUP_MASK = np.uint64(2 ** int(_GROUP_BITS) - 1)
_HALF_STEP = np.uint64(2 ** (int(_GROUP_BITS) - 1))


@dataclass(frozen=True)
class RankSums:
    """For each gene, the group with the highest mean rank and what the rank-sum test needs of it."""

    group: NDArray[np.int64]
    """-1 where several groups share the highest."""
    rank_sum: NDArray[np.float64]
    ties: NDArray[np.float64]
    """The sum of `t**3 - t` over the sets of `t` equal values."""


def highest_rank_sums(expression: Expression, genes: NDArray[np.intp], codes: NDArray[np.intp]) -> RankSums:
    """Rank all cells by each gene. Every cell has a group."""
    stored = replace(_in_rank_order(expression, genes), from_base=None, to_base=None, per_total=False)
    n_values = sum(expression.map(partial(_count_values, stored), "Counting values"), np.zeros(len(genes), np.int64))
    sizes, parts = np.bincount(codes), []
    batches = _runs(n_values, VALUES_PER_PASS)
    for number, batch in enumerate(batches, start=1):
        read = partial(_block_keys, _in_rank_order(expression, genes[batch]), codes)
        blocks = expression.map(read, f"Ranking genes, pass {number} of {len(batches)}")
        parts += _rank_batch(blocks, n_values[batch], sizes, expression.matrix.n_jobs)
    return RankSums(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _in_rank_order(expression: Expression, genes: NDArray[np.intp]) -> Conversion:
    """Values that rank as M3Drop's input does. Neither a log nor a common factor changes a rank."""
    if expression.scale.kind == "log":
        return expression.as_log(genes)
    return as_normalised(replace(expression, scale=replace(expression.scale, target_sum=1.0)), genes)


def _runs(n_values: Array, most: int) -> list[slice]:
    """Runs of genes with about `most` values each."""
    edges = [0, *(np.flatnonzero(np.diff(np.cumsum(n_values) // most)) + 1).tolist(), len(n_values)]
    return [slice(start, stop) for start, stop in pairwise(edges)]


def _count_values(conversion: Conversion, block: Block, _: slice) -> Array:
    rows = conversion(block)
    return _count_genes(rows.indices, rows.n_columns)


def _block_keys(conversion: Conversion, codes: Array, block: Block, cells: slice) -> tuple[Array, Array]:
    """A block's keys, gene by gene, and where each gene's begin."""
    rows = conversion(block)
    keys, starts = np.empty(len(rows.data), np.uint64), offsets(_count_genes(rows.indices, rows.n_columns))
    _keys_by_gene((rows.data.view(np.uint64), rows.indices, rows.indptr), codes[cells], starts.astype(np.uint32), keys)
    return keys, starts


def _rank_batch(
    blocks: Iterator[tuple[Array, Array]], n_values: Array, sizes: Array, n_jobs: int | None
) -> list[tuple[Array, Array, Array]]:
    starts = offsets(n_values)
    keys, ends = np.empty(starts[-1], np.uint64), starts[:-1].copy()
    for block_keys, block_starts in blocks:
        if (ends + np.diff(block_starts) > starts[1:]).any():
            raise ValueError("The matrix changed while it was being read. Call again once nothing writes to it.")
        _append_by_gene(block_keys, block_starts, keys, ends)
    rank = partial(_rank_genes, keys, starts[:-1], ends, sizes)
    return list(thread_map(rank, _runs(n_values, _VALUES_PER_TASK), n_jobs))


def _rank_genes(keys: Array, starts: Array, ends: Array, sizes: Array, genes: slice) -> tuple[Array, Array, Array]:
    starts, ends = starts[genes], ends[genes]
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        keys[start:end].sort()  # NumPy's vectorised sort is many times faster than numba's
    results = np.empty(len(starts), np.int64), np.empty(len(starts)), np.empty(len(starts))
    _find_highest(keys, starts, ends, sizes, results)
    return results


@kernel
def _count_genes(indices: Array, n_genes: int) -> Array:
    counts = np.zeros(n_genes, np.int64)
    for gene in indices:
        counts[gene] += 1
    return counts


@kernel
def _keys_by_gene(rows: tuple[Array, Array, Array], codes: Array, next_free: Array, keys: Array) -> None:
    bits, indices, indptr = rows
    for cell in range(len(codes)):
        group = np.uint64(codes[cell])
        for k in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            keys[next_free[indices[k]]] = ((bits[k] + _HALF_STEP) & ~_GROUP_MASK) | group
            next_free[indices[k]] += 1


@kernel
def _append_by_gene(block_keys: Array, block_starts: Array, keys: Array, ends: Array) -> None:
    for gene in range(len(ends)):
        start, end = np.uint64(block_starts[gene]), np.uint64(ends[gene])
        length = block_starts[gene + 1] - block_starts[gene]
        for k in range(np.uint64(length)):
            keys[end + k] = block_keys[start + k]
        ends[gene] += length


@kernel
def _find_highest(keys: Array, starts: Array, ends: Array, sizes: Array, results: tuple[Array, Array, Array]) -> None:
    groups, rank_sums, ties = results
    n_obs, excess = 0, np.zeros(len(sizes), np.int64)
    for size in sizes:
        n_obs += size
    for gene in range(len(starts)):
        n_zeros = n_obs - (ends[gene] - starts[gene])
        ties[gene] = _add_ranks(keys[starts[gene] : ends[gene]], n_zeros, excess) + float(n_zeros) ** 3 - n_zeros
        highest = -1.0
        for group in range(len(sizes)):
            mean = excess[group] / sizes[group]  # of whole numbers, so that equal means are equal floats
            if mean >= highest:
                groups[gene] = group if mean > highest else -1
                rank_sums[gene], highest = (excess[group] + sizes[group] * (n_zeros + 1)) / 2, mean
            excess[group] = 0


@kernel
def _add_ranks(keys: Array, n_zeros: int, excess: Array) -> float:
    """Add up, by group, twice the amount by which sorted keys outrank the zeros. Returns their sum for ties."""
    ties, first, previous = 0.0, 0, np.uint64(0)
    # Twice a rank is the first plus the last place of its set of equal values: one walk each way, with no branch.
    for place in range(len(keys)):
        key = keys[np.uint64(place)]
        first = max(first, place * ((key ^ previous) > _GROUP_MASK))
        excess[key & _GROUP_MASK] += first + n_zeros + 1
        ties += 3.0 * (place - first) * (place - first + 1)
        previous = key
    last = len(keys) - 1
    for place in range(len(keys) - 1, -1, -1):
        key = keys[np.uint64(place)]
        last -= (last - place) * ((key ^ previous) > _GROUP_MASK)
        excess[key & _GROUP_MASK] += last
        previous = key
    return ties
