"""The loops over cells: products, and searches for the highest scores."""

from __future__ import annotations

import numpy as np
from numpy import float32, uint64

from scanpy_scmap._blocks import simd
from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._types import Array, Csr

PANEL = 2 * simd.LANES
"""A dense matrix is cut into panels of this many columns, whose sums fit in registers."""

_INFINITY_BITS = float32(np.inf).view(np.int32)
_ONE, _TWO, _HALF, _PANEL, _WORD = (uint64(n) for n in (1, 2, simd.LANES, PANEL, simd.WORD))


@kernel
def multiply(cells: Csr, panel: Array, out: Array, column: int) -> None:
    """Write `cells @ panel` into `out`, from that column on."""
    data, indices, indptr = cells
    for row in range(len(out)):
        k, stop = uint64(indptr[row]), uint64(indptr[row + 1])
        left = right = other_left = other_right = simd.repeat(float32(0))
        while k < stop:  # two genes a step, so that one addition need not wait for the last
            at, value = indices[k] * _PANEL, data[k]
            left = simd.add_multiple(left, value, simd.load(panel, at))
            right = simd.add_multiple(right, value, simd.load(panel, at + _HALF))
            if k + _ONE < stop:
                at, value = indices[k + _ONE] * _PANEL, data[k + _ONE]
                other_left = simd.add_multiple(other_left, value, simd.load(panel, at))
                other_right = simd.add_multiple(other_right, value, simd.load(panel, at + _HALF))
            k += _TWO
        first = row * out.shape[1] + column
        simd.store(out, first, simd.add_multiple(left, float32(1), other_left))
        simd.store(out, first + simd.LANES, simd.add_multiple(right, float32(1), other_right))


@kernel
def add_transposed(cells: Csr, panel: Array, out: Array) -> None:
    """Add `cells.T @ panel` to `out`."""
    data, indices, indptr = cells
    for row in range(len(panel)):
        left, right = simd.load(panel, row * PANEL), simd.load(panel, row * PANEL + simd.LANES)
        for k in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            at, value = indices[k] * _PANEL, data[k]
            simd.store(out, at, simd.add_multiple(simd.load(out, at), value, left))
            simd.store(out, at + _HALF, simd.add_multiple(simd.load(out, at + _HALF), value, right))


@kernel
def sum_squares(cells: Csr, weights: Array, weighted: Array, plain: Array) -> None:
    """Each cell's sum of squares, with and without a weight for each gene."""
    data, indices, indptr = cells
    for row in range(len(plain)):
        one = other = float32(0)
        for k in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            one += data[k] * data[k] * weights[indices[k]]
            other += data[k] * data[k]
        weighted[row], plain[row] = one, other


@kernel
def log_levels(cells: Csr, weights: Array, logs: Array, out: Array) -> None:
    """Write `log1p` of the levels; and for each cell its `sum_squares` of those, and its smallest level."""
    data, indices, indptr = cells
    for row in range(len(indptr) - 1):
        one = other = float32(0)
        least = _INFINITY_BITS
        for k in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            logs[k] = value = simd.log(data[k] + float32(1))
            one += value * value * weights[indices[k]]
            other += value * value
            bits = simd.bits_of(data[k])  # positive numbers are in the order of their bits, whose minimum vectorises
            least = bits if bits < least else least
        out[0, row], out[1, row], out[2, row] = one, other, simd.float_of(least)


@kernel
def best_rows(panels: Array, candidates: Array, rows: Array, scores: Array) -> None:
    """For each column of the panels, the first row of `candidates` whose product with it is highest, and that."""
    last, zeros = uint64(len(candidates) - 1), simd.repeat(float32(0))
    for panel in range(len(panels)):
        best_left = best_right = simd.repeat(float32(-np.inf))
        where_left = where_right = zeros
        for a in range(uint64(0), last + _ONE, uint64(3)):
            b, c = a + uint64(a < last), a + _TWO if a + _ONE < last else last
            a_left = a_right = b_left = b_right = c_left = c_right = zeros
            for j in range(candidates.shape[1]):
                at = (panel * candidates.shape[1] + j) * PANEL
                left, right = simd.load(panels, at), simd.load(panels, at + simd.LANES)
                x, y, z = candidates[a, j], candidates[b, j], candidates[c, j]
                a_left, a_right = simd.add_multiple(a_left, x, left), simd.add_multiple(a_right, x, right)
                b_left, b_right = simd.add_multiple(b_left, y, left), simd.add_multiple(b_right, y, right)
                c_left, c_right = simd.add_multiple(c_left, z, left), simd.add_multiple(c_right, z, right)
            for row, left, right in ((a, a_left, a_right), (b, b_left, b_right), (c, c_left, c_right)):
                where_left = simd.where_above(left, best_left, simd.repeat(float32(row)), where_left)
                where_right = simd.where_above(right, best_right, simd.repeat(float32(row)), where_right)
                best_left = simd.where_above(left, best_left, left, best_left)
                best_right = simd.where_above(right, best_right, right, best_right)
        simd.store(rows, panel * PANEL, where_left)
        simd.store(rows, panel * PANEL + simd.LANES, where_right)
        simd.store(scores, panel * PANEL, best_left)
        simd.store(scores, panel * PANEL + simd.LANES, best_right)


@kernel
def highest(scores: Array, columns: Array, values: Array) -> None:
    """For each row, the columns of its highest scores and those scores, descending. `values` starts at a floor."""
    n_columns, last = uint64(scores.shape[1]), uint64(values.shape[1] - 1)
    for row in range(len(scores)):
        for first in range(uint64(0), n_columns, _WORD):
            if first + _WORD <= n_columns:
                candidates = simd.bits_above(scores, uint64(row) * n_columns + first, values[row, last])
            else:
                candidates = (_ONE << (n_columns - first)) - _ONE
            while candidates:
                column, place = first + simd.lowest_bit(candidates), last
                candidates &= candidates - _ONE
                score = scores[row, column]
                if score > values[row, last]:
                    while place:
                        if values[row, place - _ONE] >= score:
                            break
                        values[row, place], columns[row, place] = values[row, place - _ONE], columns[row, place - _ONE]
                        place -= _ONE
                    values[row, place], columns[row, place] = score, column


@kernel
def weighted_means(weights: Csr, which: Array, cells: Csr, out: Array) -> None:
    """Add `weights[which] @ cells` to `out`."""
    (shares, members, starts), (data, indices, indptr) = weights, cells
    for row in range(len(out)):
        for m in range(starts[which[row]], starts[which[row] + 1]):
            share, cell = shares[m], members[m]
            for k in range(uint64(indptr[cell]), uint64(indptr[cell + 1])):
                out[row, indices[k]] += share * data[k]
