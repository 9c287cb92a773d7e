"""Average ranks of sorted values, among which most may be zeros that are not stored."""

from __future__ import annotations

import numpy as np

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._types import Array


@kernel
def ranks_above_zeros(keys: Array, starts: Array, ends: Array, n_values: int, tag_bits: int) -> Array:
    """For each key, by how much its average rank exceeds that of the zeros in its row of `n_values`.

    A row's non-zero values stand in `keys[starts[row]:ends[row]]`, ascending, as the bits of positive floats.
    Keys that differ only in the lowest `tag_bits` are ties.
    """
    ranks, largest_tag = np.empty(len(keys)), np.uint64(2**tag_bits - 1)
    for row in range(len(starts)):
        own, out = keys[starts[row] : ends[row]], ranks[starts[row] : ends[row]]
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
