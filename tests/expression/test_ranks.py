"""Both ways of ranking against SciPy."""

import numpy as np
import pytest
from scipy import sparse, stats

from scanpy_scmap._expression.by_gene import sort_each
from scanpy_scmap._expression.ranks import ranks_by_counting, ranks_of_sorted

SHAPE = (300, 40)
DRAWS = {
    "tied": lambda rng: np.log1p(rng.poisson(1.5, SHAPE)),
    "distinct": lambda rng: rng.gamma(2, 1, SHAPE),
    "crowded": lambda rng: np.where(rng.random(SHAPE) < 0.03, 25, 1 + rng.integers(0, 9, SHAPE) * 1e-3),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=list(DRAWS))
def test_ranks_are_scipys_less_that_of_the_zeros(draw):
    rng = np.random.default_rng(0)
    x = draw(rng) * (rng.random(SHAPE) < np.linspace(0, 1, len(draw(rng)))[:, None])
    expected = stats.rankdata(x, axis=1) - ((x == 0).sum(axis=1, keepdims=True) + 1) / 2
    rows = sparse.csr_array(x)
    values, indptr = rows.data, rows.indptr.astype(np.int64)
    np.testing.assert_array_equal(ranks_by_counting(values, indptr, SHAPE[1]), expected[x > 0])

    sort_each(values, indptr)
    ascending = np.sort(expected, axis=1)[np.sort(x, axis=1) > 0]
    np.testing.assert_array_equal(ranks_of_sorted(values.view(np.uint64), indptr, SHAPE[1], 0), ascending)
