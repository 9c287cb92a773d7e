"""M3Drop's marker test: the rank-sum test of each gene's highest group against the rest.

Zeros all tie, so only non-zero values are sorted. Each becomes one integer key, with the value in the high bits
and the cell's group in the low ones: positive floats order as their bits do, so a plain sort carries the groups along.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import stats

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._expression.by_gene import map_genes, sort_each
from scanpy_scmap._expression.expression import Conversion, Expression
from scanpy_scmap._expression.labels import MOST_TYPES
from scanpy_scmap._expression.normalised import as_normalised
from scanpy_scmap._expression.ranks import ranks_of_sorted, tagged
from scanpy_scmap._types import Array, Positions, Vector

# The value keeps 11 significant digits.
_GROUP_BITS = MOST_TYPES.bit_length()
_GROUP_MASK = np.uint64(2**_GROUP_BITS - 1)


def rank_sum_test(expression: Expression, genes: Positions, codes: Positions) -> tuple[Positions, dict[str, Vector]]:
    """The group that each gene marks, and the AUC, two-sided p-value and Benjamini-Hochberg q-value.

    Where groups tie for the highest mean rank, the group is -1 and the rest NaN. Every cell has a group.
    """
    sizes, conversion = np.bincount(codes), _in_rank_order(expression, genes)
    runs = map_genes(expression, conversion, partial(_keys, codes), partial(_rank_genes, sizes), "Ranking genes")
    group, lead, squares = (np.concatenate(column) for column in zip(*runs, strict=True))

    marks = group >= 0
    n, inside = float(len(codes)), sizes[group[marks]].astype(np.float64)
    n_pairs = inside * (n - inside)
    deviation = np.sqrt(n_pairs * squares[marks] / (n * (n - 1)))  # the ranks' own spread allows for ties
    pval = np.minimum(2 * stats.norm.sf((lead[marks] - 0.5) / deviation), 1)
    columns = np.full((3, len(marks)), np.nan)
    columns[:, marks] = 0.5 + lead[marks] / n_pairs, pval, stats.false_discovery_control(pval)
    return group, dict(zip(("auc", "pval", "qval"), columns, strict=True))


def _in_rank_order(expression: Expression, genes: Positions) -> Conversion:
    """Values that rank as M3Drop's input does. Neither a log nor a common factor changes a rank."""
    if expression.scale.kind == "log":
        return expression.as_log(genes)
    return as_normalised(replace(expression, scale=replace(expression.scale, target_sum=1.0)), genes)


def _keys(codes: Positions, rows: Rows, cells: slice) -> Array:
    return tagged(rows, codes[cells], _GROUP_BITS)


def _rank_genes(sizes: Array, keys: Array, starts: Array) -> tuple[Array, Array, Array]:
    sort_each(keys, starts)
    ranks = ranks_of_sorted(keys, starts, sizes.sum(), _GROUP_BITS)
    return _find_highest(keys, ranks, starts, sizes)


@kernel
def _find_highest(keys: Array, ranks: Array, starts: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """Each gene's highest group, how far its rank sum exceeds the expected one, and the ranks' squared deviations."""
    n_genes, n_cells, sums = len(starts) - 1, sizes.sum(), np.zeros(len(sizes))
    groups, leads, deviations = np.empty(n_genes, np.int64), np.empty(n_genes), np.empty(n_genes)
    for gene in range(n_genes):
        n_values = starts[gene + 1] - starts[gene]
        mean = n_values / 2
        squares = (n_cells - n_values) * mean**2
        for k in range(np.uint64(starts[gene]), np.uint64(starts[gene + 1])):
            sums[keys[k] & _GROUP_MASK] += ranks[k]
            squares += (ranks[k] - mean) ** 2
        deviations[gene], highest = squares, -1.0
        for group in range(len(sizes)):
            own = sums[group] / sizes[group]  # the sums are exact, so equal means are equal floats
            if own >= highest:
                groups[gene] = group if own > highest else -1
                leads[gene], highest = sums[group] - sizes[group] * mean, own
            sums[group] = 0
    return groups, leads, deviations
