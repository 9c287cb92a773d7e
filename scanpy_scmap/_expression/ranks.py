"""Average ranks within the rows of a sparse matrix, measured from the rank that a row's zeros share.

Long rows, such as genes, are sorted first. Short ones, such as a cell's features, are ranked by counting:
sorting those makes `tl.project` a fifth slower.
"""

from __future__ import annotations

import numpy as np

from scanpy_scmap._blocks.jit import helper, kernel
from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._types import Array

Workspace = tuple[Array, Array]
_BUCKETS_PER_VALUE = 2


def tagged(rows: Rows, tags: Array, tag_bits: int) -> Array:
    """Turn the values into keys: rounded, with their row's tag in the lowest bits. A plain sort carries the tags along.

    Rounding also restores ties that arithmetic broke, as between 1/10 and 3/30.
    """
    keys = rows.data.view(np.uint64)
    _tag(keys, rows.indptr, tags.astype(np.uint64), np.uint64(2**tag_bits - 1))
    return keys


@kernel
def _tag(bits: Array, indptr: Array, tags: Array, mask: np.uint64) -> None:
    for row in range(len(tags)):
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            bits[k] = ((bits[k] + (mask >> np.uint64(1))) & ~mask) | tags[row]


@kernel
def ranks_of_sorted(keys: Array, indptr: Array, n_values: int, tag_bits: int) -> Array:
    """For rows of `n_values`, whose non-zero values ascend and are given as the bits of positive floats.

    Keys that differ only in the lowest `tag_bits` are ties.
    """
    ranks, largest_tag = np.empty(len(keys)), np.uint64(2**tag_bits - 1)
    for row in range(len(indptr) - 1):
        own, out = keys[indptr[row] : indptr[row + 1]], ranks[indptr[row] : indptr[row + 1]]
        n_zeros, previous = n_values - len(own), np.uint64(0)
        # An average rank lies half-way from the first to the last of its ties: one walk each way, with no branch.
        first, last = 0, len(own) - 1
        for place in range(len(own)):
            first = max(first, place * ((own[np.uint64(place)] ^ previous) > largest_tag))
            out[np.uint64(place)], previous = first + n_zeros + 1, own[np.uint64(place)]
        for place in range(len(own) - 1, -1, -1):
            last -= (last - place) * ((own[np.uint64(place)] ^ previous) > largest_tag)
            out[np.uint64(place)], previous = (out[np.uint64(place)] + last) / 2, own[np.uint64(place)]
    return ranks


@kernel
def ranks_by_counting(data: Array, indptr: Array, n_values: int) -> Array:
    """For rows of `n_values`, whose stored values are in any order."""
    ranks, size = np.empty(len(data)), _BUCKETS_PER_VALUE * n_values + 2
    workspace = np.empty((5, size), np.uint32), np.empty((3, size))
    for row in range(len(indptr) - 1):
        values = data[indptr[row] : indptr[row + 1]]
        _rank(values, (n_values - len(values)) / 2, ranks[indptr[row] : indptr[row + 1]], workspace)
    return ranks


@helper
def _rank(values: Array, offset: float, ranks: Array, workspace: Workspace) -> None:
    """Give each value the rank `offset + smaller + ties / 2`, without sorting and almost without branches.

    Values are counted into buckets, and take their bucket's mean rank. On UMI data a bucket seldom
    holds two different values, so that is usually the answer.
    """
    bucket_of, ends, examples = workspace[0][0], workspace[0][1], workspace[1][0]
    n_buckets, top = _BUCKETS_PER_VALUE * len(values) + 1, 0
    bits = values.view(np.int64)  # positive numbers order as their bits do, and an integer maximum vectorises
    for k in range(len(values)):
        top = max(top, bits[k])
    scale = (n_buckets - 1) / max(np.int64(top).view(np.float64), 1e-300)
    for k in range(len(values)):
        bucket_of[k] = np.int32(values[k] * scale)
    ends[: n_buckets + 1].fill(0)
    starts, ends = ends, ends[1:]
    for k in range(len(values)):
        bucket = bucket_of[k]
        ends[bucket] += 1
        examples[bucket] = values[k]
    running = 0
    for b in range(n_buckets):
        running += ends[b]
        ends[b] = running
    any_mixed = False
    for k in range(len(values)):
        bucket = bucket_of[k]
        ranks[k] = offset + np.int64(starts[bucket] + ends[bucket]) / 2
        any_mixed |= examples[bucket] != values[k]
    if any_mixed:
        _rank_within_buckets(values, n_buckets, ranks, workspace)


@helper
def _rank_within_buckets(values: Array, n_buckets: int, ranks: Array, workspace: Workspace) -> None:
    """Move each value half a rank up for every smaller one in its bucket, and down for every larger one."""
    positions, numbers = workspace
    bucket_of, starts, next_free, members, lined_buckets = (
        positions[0],
        positions[1],
        positions[2],
        positions[3],
        positions[4],
    )
    examples, lined_values, shifts = numbers[0], numbers[1], numbers[2]

    next_free[:n_buckets].fill(0)
    for k in range(len(values)):
        next_free[bucket_of[k]] |= examples[bucket_of[k]] != values[k]
    n_members = np.uint64(0)
    for k in range(len(values)):
        members[n_members] = k
        n_members += next_free[bucket_of[k]]

    # Line the members of mixed buckets up, so that comparing each with its neighbours vectorises.
    n_lined, widest = 0, 0
    for b in range(n_buckets):
        size = int(np.int64(next_free[b] * (starts[b + 1] - starts[b])))
        next_free[b], n_lined, widest = n_lined, n_lined + size, max(widest, size)
    place_of = starts  # their memory is free by now
    for i in range(n_lined):
        bucket = bucket_of[members[i]]
        place = place_of[i] = next_free[bucket]
        lined_values[place], lined_buckets[place], next_free[bucket] = values[members[i]], bucket, place + 1
    shifts[:n_lined].fill(0)
    signs = examples
    for distance in range(1, widest):
        later_values, later_buckets, later_shifts = lined_values[distance:], lined_buckets[distance:], shifts[distance:]
        for i in range(n_lined - distance):
            sign = (0.5 if lined_values[i] > later_values[i] else 0.0) - (
                0.5 if lined_values[i] < later_values[i] else 0.0
            )
            signs[i] = sign if lined_buckets[i] == later_buckets[i] else 0.0
        for i in range(n_lined - distance):
            shifts[i] += signs[i]
        for i in range(n_lined - distance):
            later_shifts[i] -= signs[i]
    for i in range(n_lined):
        ranks[members[i]] += shifts[place_of[i]]
