"""The loops behind `Rows`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba.extending import intrinsic
from numba.types import boolean

from scanpy_scmap._types import Array, Csr

from .jit import kernel

FINE, BAD_VALUE, BAD_INDEX = range(3)

_MEMO_BITS = 7
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HASH_SHIFT = np.uint64(64 - _MEMO_BITS)


@intrinsic  # type: ignore[untyped-decorator]
def _trailing_zeros(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit, as one machine instruction."""
    return bits(bits), lambda context, builder, _, values: builder.cttz(values[0], context.get_constant(boolean, False))


@kernel
def select(
    block: Csr,
    selection: tuple[Array, Array, bool],
    check: tuple[bool, Any],
    summing: tuple[Array, Array, float],
    out: Csr,
) -> tuple[int, int]:
    """Check, sum and pick from each row while it is in the cache. Returns the first problem and its row."""
    data, indices, indptr = block
    wanted, slots, keeps_all = selection
    checks_values, limit = check
    totals, summed, ln_base = summing
    out_data, out_indices, out_indptr = out
    last_row_of, scratch = np.empty(len(slots), np.int64), np.empty(len(slots))
    for column in range(len(slots)):
        last_row_of[column] = -1
    marks, picks_some = np.empty(len(slots) // 64 + 1, np.uint64), not keeps_all and len(out_data) > 0
    for row in range(len(indptr) - 1):
        values, columns = data[indptr[row] : indptr[row + 1]], indices[indptr[row] : indptr[row + 1]]
        if len(columns) > len(slots):
            return BAD_INDEX, row
        plausible = not picks_some or _mark_wanted(values, columns, wanted, marks)
        if not (_ascend(columns, len(slots)) or _are_distinct(columns, last_row_of, row)):
            return BAD_INDEX, row
        if checks_values and not (plausible and _lie_within(values, limit)):
            return BAD_VALUE, row
        if len(totals) and not len(summed):
            totals[row] = _linear_sum(values, ln_base)
        elif len(totals):
            for k in range(len(values)):
                scratch[k] = values[k] * summed[columns[k]]
            totals[row] = _linear_sum(scratch[: len(values)], ln_base)
        new_values, new_columns = out_data[out_indptr[row] :], out_indices[out_indptr[row] :]
        n_kept = len(values) * keeps_all
        for k in range(n_kept):
            new_values[k], new_columns[k] = values[k], columns[k]
        for word in range((len(columns) + 63) // 64 * picks_some):
            bits = marks[word]
            while bits:
                at = np.uint64(64 * word) + _trailing_zeros(bits)
                new_values[np.uint64(n_kept)], new_columns[np.uint64(n_kept)] = values[at], slots[columns[at]]
                n_kept += 1
                bits &= bits - np.uint64(1)
        out_indptr[row + 1] = out_indptr[row] + _drop_zeros(new_values[:n_kept], new_columns)
    return FINE, 0


@kernel
def _mark_wanted(values: Array, columns: Array, wanted: Array, marks: Array) -> bool:
    """Set one bit for each entry in a wanted column, without a branch, and check every eighth value.

    Those checks load the values into the cache, which makes the full check nearly free.
    """
    plausible, within_table = True, np.uint32(len(wanted) - 1)
    n_words = len(columns) // 64
    for word in range(n_words):
        bits = np.uint64(0)
        for byte in range(8):
            first, flags = np.uint64(64 * word + 8 * byte), np.uint64(0)
            for step in range(8):
                flags += flags + wanted[columns[first + np.uint64(7 - step)] & within_table]
            bits |= flags << np.uint64(8 * byte)
            plausible &= values[first] >= 0
        marks[word] = bits
    rest, bits = columns[64 * n_words :], np.uint64(0)
    for k in range(len(rest)):
        bits |= np.uint64(wanted[rest[k] & within_table]) << np.uint64(k)
    marks[n_words] = bits
    return plausible


@kernel
def _drop_zeros(values: Array, columns: Array) -> int:
    """Move the non-zero entries to the front, and count them."""
    any_zero = False
    for k in range(len(values)):
        any_zero |= values[k] == 0
    if not any_zero:
        return len(values)
    n_kept = 0
    for k in range(len(values)):
        value = values[k]
        values[np.uint64(n_kept)], columns[np.uint64(n_kept)] = value, columns[k]
        n_kept += value != 0
    return n_kept


@kernel
def _ascend(columns: Array, n_columns: int) -> bool:
    ascending = len(columns) == 0 or columns[-1] < np.uint64(n_columns)
    following = columns[1:]
    for k in range(len(following)):
        ascending &= columns[k] < following[k]
    return ascending


@kernel
def _are_distinct(columns: Array, last_row_of: Array, row: int) -> bool:
    for column in columns:
        if column >= np.uint64(len(last_row_of)) or last_row_of[column] == row:
            return False
        last_row_of[column] = row
    return True


@kernel
def _lie_within(values: Array, limit: Any) -> bool:
    within = True
    zero = values.dtype.type(0)
    for k in range(len(values)):
        within &= (values[k] >= zero) & (values[k] <= limit)
    return within


@kernel
def _unlog(value: float, ln_base: float) -> float:
    """`expm1(value * ln_base)` to 11 digits, in a form that vectorises: a series for a 256th of it, then doublings."""
    t = value * (ln_base / 256)
    u = t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720 + t * (1 / 5040)))))))
    for _ in range(8):
        u *= u + 2
    return u


@kernel
def _linear_sum(values: Array, ln_base: float) -> float:
    total = 0.0
    for k in range(len(values)):
        total += _unlog(np.float64(values[k]), ln_base) if ln_base else values[k]
    return total


@kernel
def count_columns(indices: Array, n_columns: int) -> Array:
    """How many entries each column has."""
    counts = np.zeros(n_columns, np.int64)
    for column in indices:
        counts[column] += 1
    return counts


@kernel
def row_sums(data: Array, indptr: Array) -> Array:
    """The sum of each row."""
    sums = np.empty(len(indptr) - 1)
    for row in range(len(sums)):
        sums[row] = _linear_sum(data[indptr[row] : indptr[row + 1]], 0.0)
    return sums


@kernel
def rescale(data: Array, indptr: Array, factors: Array, ln_from: float, ln_to: float, out: Array) -> None:
    """Un-log, multiply and log non-zero values; `ln_from` or `ln_to` is 0 for linear values.

    A cell of UMI data has few distinct values, so caching them avoids most logarithms.
    """
    bits = data.view(np.uint64)
    asked, answers = np.empty(2**_MEMO_BITS, np.uint64), np.empty(2**_MEMO_BITS)
    for row in range(len(indptr) - 1):
        entries = range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))
        factor = factors[row]
        if ln_to == 0:
            for k in entries:
                out[k] = factor * (_unlog(data[k], ln_from) if ln_from else data[k])
            continue
        for i in range(len(asked)):
            asked[i] = 0
        for k in entries:
            slot = (bits[k] * _HASH_MULTIPLIER) >> _HASH_SHIFT
            if asked[slot] != bits[k]:
                linear = factor * (math.expm1(data[k] * ln_from) if ln_from else data[k])
                asked[slot], answers[slot] = bits[k], math.log1p(linear) / ln_to
            out[k] = answers[slot]


@kernel
def merge(block: Csr, n_columns: int, out: Csr) -> None:
    """Sum the entries that a row holds for the same column."""
    data, indices, indptr = block
    out_data, out_indices, out_indptr = out
    written_at = np.full(n_columns, -1)
    n_out = 0
    for row in range(len(indptr) - 1):
        row_start = n_out
        for k in range(indptr[row], indptr[row + 1]):
            column = indices[k]
            if written_at[column] >= row_start:
                out_data[written_at[column]] += data[k]
            else:
                out_data[n_out], out_indices[n_out], written_at[column] = data[k], column, n_out
                n_out += 1
        out_indptr[row + 1] = n_out


@kernel
def scatter(data: Array, indices: Array, indptr: Array, dense: Array) -> None:
    """Write the entries into an array of zeros."""
    for row in range(len(indptr) - 1):
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            dense[row, indices[k]] = data[k]


@kernel
def copy_ranges(source: Array, starts: Array, ends_at: Array, out: Array) -> None:
    """Fill `out[ends_at[i]:ends_at[i + 1]]` from `source[starts[i]:]`."""
    for i in range(len(starts)):
        origin, destination = source[starts[i] :], out[ends_at[i] : ends_at[i + 1]]
        for k in range(len(destination)):
            destination[k] = origin[k]


@kernel
def _largest(bits: Array) -> Any:
    """Reads four quarters at once, which uses more of the memory bandwidth than one stream."""
    n, top = len(bits) // 4, bits[0]
    second, third, fourth = bits[n:], bits[2 * n :], bits[3 * n :]
    for k in range(n):
        top = max(top, bits[k], second[k], third[k], fourth[k])
    for k in range(4 * n, len(bits)):
        top = max(top, bits[k])
    return top


@kernel
def select_dense(
    block: tuple[Array, Array],
    selection: tuple[Array, Array],
    check: tuple[bool, Any, Any],
    summing: tuple[Array, Array, float],
    out: Csr,
) -> tuple[int, int]:
    """`select` for a dense block, which comes with its limit as values and as unsigned bits.

    Negative numbers and NaN have larger bits than any limit, so one maximum is enough to check most rows.
    """
    x, bits = block
    columns, slots = selection
    checks_values, limit, limit_bits = check
    totals, summed, ln_base = summing
    out_data, out_indices, out_indptr = out
    kept, scratch = np.empty(len(columns), np.uint32), np.empty(x.shape[1])
    for row in range(len(x)):
        values = x[row]
        if checks_values and _largest(bits[row]) > limit_bits and not _lie_within(values, limit):
            return BAD_VALUE, row
        if len(totals) and not (len(summed) or ln_base):
            totals[row] = _linear_sum(values, 0.0)
        elif len(totals):
            n_summed = np.uint64(0)
            for column in range(len(values)):  # most values are zeros, which need no un-logging
                scratch[n_summed] = values[column]
                n_summed += np.uint64((values[column] != 0) & (len(summed) == 0 or summed[column] == 1))
            totals[row] = _linear_sum(scratch[:n_summed], ln_base)
        n_kept = np.uint64(0)
        for i in range(len(columns)):
            kept[n_kept] = columns[i]
            n_kept += np.uint64(values[columns[i]] != 0)
        new_values, new_columns = out_data[out_indptr[row] :], out_indices[out_indptr[row] :]
        for i in range(np.int64(n_kept)):
            new_values[i], new_columns[i] = values[kept[i]], slots[kept[i]]
        out_indptr[row + 1] = out_indptr[row] + np.int64(n_kept)
    return FINE, 0
