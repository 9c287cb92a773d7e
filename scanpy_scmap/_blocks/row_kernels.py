"""The loops behind `Rows`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy import float32, uint64

from scanpy_scmap._types import Array, Csr

from . import simd
from .jit import helper, kernel

FINE, BAD_VALUE, BAD_INDEX = range(3)
SUMMED, PICKED = np.uint8(1), np.uint8(2)
"""The bits of a column's role."""

_ONE, _LANES, _WORD, _AHEAD = uint64(1), uint64(simd.LANES), uint64(simd.WORD), uint64(1024)
_LEAST_SHARE = float32(1e-20)  # a value stays positive in single precision, and its inverse finite
_MEMO_BITS = 7
_HASH_MULTIPLIER = uint64(0x9E3779B97F4A7C15)
_HASH_SHIFT = uint64(64 - _MEMO_BITS)


@kernel
def select(
    block: Csr,
    selection: tuple[Array, Array, bool],
    check: tuple[bool, Any],
    summing: tuple[Array, float32],
    workspace: tuple[Array, Array],
    out: Csr,
) -> tuple[int, int]:
    """Check, sum and pick from each row while it is in the cache. Returns the first problem and its row.

    The table of `roles` is as long as a power of two, so that a bit mask bounds any index.
    """
    data, indices, indptr = block
    roles, slots, keeps_all = selection
    checks_values, limit = check
    totals, ln_base = summing
    flags, last_row_of = workspace
    out_data, out_indices, out_indptr = out
    n_columns, within_roles, n_out = uint64(len(slots)), uint64(len(roles) - 1), uint64(0)
    for row in range(len(indptr) - 1):
        start, n = uint64(indptr[row]), uint64(indptr[row + 1] - indptr[row])
        if n > n_columns:
            return BAD_INDEX, row
        for first in range(uint64(0), n - n % _LANES, _LANES):
            simd.prefetch(indices, start + first + _AHEAD)
            simd.prefetch(data, start + first + _AHEAD)
            for k in range(_LANES):
                flags[first + k] = roles[indices[start + first + k] & within_roles]
        for k in range(n - n % _LANES, n):
            flags[k] = roles[indices[start + k] & within_roles]

        ascending = not n or indices[start + n - _ONE] < n_columns
        for k in range(_ONE, n):
            ascending &= indices[start + k - _ONE] < indices[start + k]
        if not ascending:
            for k in range(start, start + n):
                if indices[k] >= n_columns or last_row_of[indices[k]] == row:
                    return BAD_INDEX, row
                last_row_of[indices[k]] = row

        within, has_zeros = True, False
        for k in range(start, start + n):
            within &= (data[k] >= 0) & (data[k] <= limit)
            has_zeros |= data[k] == 0
        if checks_values and not within:
            return BAD_VALUE, row

        if len(totals):
            of_logs, of_linear = float32(0), 0.0
            for k in range(n if ln_base else uint64(0)):
                of_logs += _unlog_single(float32(data[start + k]), ln_base) if flags[k] & SUMMED else float32(0)
            for k in range(uint64(0) if ln_base else n):
                of_linear += data[start + k] if flags[k] & SUMMED else 0.0
            totals[row] = of_logs + of_linear

        if keeps_all and not has_zeros:
            for k in range(n):
                out_data[n_out + k], out_indices[n_out + k] = data[start + k], indices[start + k]
            n_out += n
        else:
            for first in range(uint64(0), n, _WORD):
                picked = simd.bits_above(flags, first, SUMMED)
                if first + _WORD > n:
                    picked &= (_ONE << (n - first)) - _ONE
                while picked:
                    k = start + first + simd.lowest_bit(picked)
                    out_data[n_out], out_indices[n_out] = data[k], slots[indices[k]]
                    n_out += uint64(data[k] != 0)
                    picked &= picked - _ONE
        out_indptr[row + 1] = n_out
    return FINE, 0


@helper
def _unlog_single(value: float32, ln_base: float32) -> float32:
    """As `_unlog`, in single precision."""
    one, two, t = float32(1), float32(2), value * ln_base * float32(1 / 64)
    u = t * (one + t * (float32(1 / 2) + t * (float32(1 / 6) + t * (float32(1 / 24) + t * float32(1 / 120)))))
    for _ in range(6):
        u *= u + two
    return u


@helper
def _unlog(value: float, ln_base: float) -> float:
    """`expm1(value * ln_base)` to 11 digits, in a form that vectorises: a series for a 256th of it, then doublings."""
    t = value * (ln_base / 256)
    u = t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720 + t * (1 / 5040)))))))
    for _ in range(8):
        u *= u + 2
    return u


@kernel
def count_columns(indices: Array, counts: Array) -> None:
    """Add how many entries each column has."""
    for k in range(len(indices)):
        counts[indices[k]] += 1


@kernel
def rescale(data: Array, indptr: Array, factors: Array, ln_base: float, out: Array) -> None:
    """Un-log and multiply the values; `ln_base` is 0 for linear ones."""
    for row in range(len(factors)):
        factor = factors[row]
        for k in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            out[k] = factor * (_unlog(data[k], ln_base) if ln_base else data[k])


@kernel
def rescale_to_single(data: Array, indptr: Array, factors: Array, ln_base: float32, out: Array) -> None:
    """As `rescale`, in single precision."""
    for row in range(len(factors)):
        factor = float32(factors[row])
        for k in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            value = factor * (_unlog_single(float32(data[k]), ln_base) if ln_base else float32(data[k]))
            out[k] = value if value > _LEAST_SHARE else _LEAST_SHARE


@kernel
def rescale_to_logs(data: Array, indptr: Array, factors: Array, ln_from: float, ln_to: float, out: Array) -> None:
    """As `rescale`, and log the result.

    A cell of UMI data has few distinct values, so caching them avoids most logarithms.
    """
    bits = data.view(uint64)
    asked, answers = np.empty(2**_MEMO_BITS, uint64), np.empty(2**_MEMO_BITS)
    for row in range(len(factors)):
        factor = factors[row]
        for i in range(len(asked)):
            asked[i] = 0
        for k in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            slot = (bits[k] * _HASH_MULTIPLIER) >> _HASH_SHIFT
            if asked[slot] != bits[k]:
                linear = factor * (math.expm1(data[k] * ln_from) if ln_from else data[k])
                asked[slot], answers[slot] = bits[k], math.log1p(linear) / ln_to
            out[k] = answers[slot]


@kernel
def merge(block: Csr, written_at: Array, out: Csr) -> None:
    """Sum the entries that a row holds for the same column. `written_at` has -1 for each column."""
    data, indices, indptr = block
    out_data, out_indices, out_indptr = out
    n_out = 0
    for row in range(len(indptr) - 1):
        row_start = n_out
        for k in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            column = indices[k]
            if written_at[column] >= row_start:
                out_data[written_at[column]] += data[k]
            else:
                out_data[uint64(n_out)], out_indices[uint64(n_out)], written_at[column] = data[k], column, n_out
                n_out += 1
        out_indptr[row + 1] = n_out


@kernel
def scatter(block: Csr, dense: Array) -> None:
    """Write the entries into an array of zeros."""
    data, indices, indptr = block
    for row in range(len(dense)):
        for k in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            dense[row, indices[k]] = data[k]


@kernel
def copy_ranges(source: Array, starts: Array, ends_at: Array, out: Array) -> None:
    """Fill `out[ends_at[i]:ends_at[i + 1]]` from `source[starts[i]:]`."""
    for i in range(len(starts)):
        origin, destination = uint64(starts[i]), uint64(ends_at[i])
        for k in range(uint64(ends_at[i + 1] - ends_at[i])):
            out[destination + k] = source[origin + k]


@kernel
def select_dense(
    block: tuple[Array, Array],
    selection: tuple[Array, Array, Array],
    check: tuple[bool, Any, Any],
    summing: tuple[Array, float32],
    kept: Array,
    out: Csr,
) -> tuple[int, int]:
    """`select` for a dense block, which comes with its limit as values and as unsigned bits.

    Negative numbers and NaN have larger bits than any limit, so one maximum is enough to check most rows.
    """
    x, bits = block
    roles, columns, slots = selection
    checks_values, limit, limit_bits = check
    totals, ln_base = summing
    out_data, out_indices, out_indptr = out
    for row in range(len(x)):
        values = x[row]
        if checks_values and _largest(bits[row]) > limit_bits:
            for k in range(len(values)):
                if not 0 <= values[k] <= limit:
                    return BAD_VALUE, row
        if len(totals):
            of_logs, of_linear = float32(0), 0.0
            for k in range(len(values) if ln_base else 0):
                of_logs += _unlog_single(float32(values[k]), ln_base) if roles[k] & SUMMED else float32(0)
            for k in range(0 if ln_base else len(values)):
                of_linear += values[k] if roles[k] & SUMMED else 0.0
            totals[row] = of_logs + of_linear
        n_kept, n_out = uint64(0), uint64(out_indptr[row])
        for i in range(len(columns)):
            kept[n_kept] = columns[i]
            n_kept += uint64(values[columns[i]] != 0)
        for k in range(n_kept):
            out_data[n_out + k], out_indices[n_out + k] = values[kept[k]], slots[kept[k]]
        out_indptr[row + 1] = n_out + n_kept
    return FINE, 0


@helper
def _largest(bits: Array) -> Any:
    """Reads four quarters at once, which uses more of the memory bandwidth than one stream."""
    n, top = len(bits) // 4, bits[0]
    second, third, fourth = bits[n:], bits[2 * n :], bits[3 * n :]
    for k in range(n):
        top = max(top, bits[k], second[k], third[k], fourth[k])
    for k in range(4 * n, len(bits)):
        top = max(top, bits[k])
    return top
