"""The zeros that DANB expects, without a loop over genes x cells.

The chance of a zero depends on a cell only through its depth, and smoothly. So it is evaluated at
a few Chebyshev nodes in log depth, and interpolated for the cells.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from scanpy_scmap._types import Positions, Vector

# The chance is at most 1 within pi / 2 of the real axis of log depth. The error therefore falls by a factor
# of about exp(pi / range) a node, and these many bring it down to rounding.
_LEAST_NODES, _NODES_PER_LOG_UNIT = 48, 10
_DEPTHS_AT_ONCE = 4096


class ExpectedZeros(NamedTuple):
    """Sums of the chance of a zero, and of its variance."""

    by_gene: Vector
    variance_by_gene: Vector
    by_cell: Vector


def expected_zeros(shares: Vector, sizes: Vector, depths: Vector) -> ExpectedZeros:
    """Sum `(1 + share * depth / size) ** -size` both ways. Genes of the same share have the same size."""
    distinct_shares, first, share_of_gene, n_genes = np.unique_all(shares)
    distinct_depths, _, depth_of_cell, n_cells = np.unique_all(depths)
    log_depths = np.log(distinct_depths)
    middle, radius = (log_depths[-1] + log_depths[0]) / 2, max(np.ptp(log_depths) / 2, 1e-9)
    points = (log_depths - middle) / radius

    degree = _LEAST_NODES + int(2 * radius * _NODES_PER_LOG_UNIT)
    nodes = chebyshev.chebpts1(degree + 1)
    to_coefficients = np.linalg.inv(chebyshev.chebvander(nodes, degree))
    cells_per_node = _polynomial_sums(points, n_cells, degree) @ to_coefficients

    size = sizes[first, None]
    chance = np.exp(-size * np.log1p(np.outer(distinct_shares, np.exp(middle + radius * nodes)) / size))
    by_share, variance = (np.maximum(terms @ cells_per_node, 0) for terms in (chance, chance * (1 - chance)))
    by_depth = np.maximum(chebyshev.chebval(points, to_coefficients @ (n_genes @ chance)), 0)
    return ExpectedZeros(by_share[share_of_gene], variance[share_of_gene], by_depth[depth_of_cell])


def _polynomial_sums(points: Vector, weights: Positions, degree: int) -> Vector:
    """The weighted sum of each Chebyshev polynomial over the points."""
    parts = [slice(start, start + _DEPTHS_AT_ONCE) for start in range(0, len(points), _DEPTHS_AT_ONCE)]
    return np.sum([weights[part] @ chebyshev.chebvander(points[part], degree) for part in parts], axis=0)
