"""Each gene's values, sums and ranks against NumPy and SciPy."""

from itertools import pairwise

import anndata as ad
import numpy as np
import pytest
from scipy import sparse, stats

from scanpy_scmap._anndata.read import InputOptions, read_expression
from scanpy_scmap._expression import by_gene
from scanpy_scmap._expression.by_gene import map_genes, sort_each
from scanpy_scmap._expression.moments import add_sums, gene_moments, gene_statistics, sum_by_gene
from scanpy_scmap._expression.ranks import ranks_by_counting, ranks_of_sorted
from tests.containers import IN_MEMORY, LAYOUTS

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


@pytest.fixture
def x():
    """Linear values, with empty cells, undetected genes and a gene that is constant in the other cells."""
    rng = np.random.default_rng(0)
    x = rng.gamma(2, 10, SHAPE) * (rng.random(SHAPE) < rng.random(SHAPE[1]))
    x[:, [0, 17, -1]], x[:, 5] = 0, 0.7
    x[[0, 150, -1]] = 0
    return x


def linear(x, layout="csr"):
    return read_expression(ad.AnnData(LAYOUTS[layout](x)), InputOptions(scale="linear"))


@pytest.mark.parametrize("layout", IN_MEMORY)
@pytest.mark.parametrize("in_batches", [False, True])
@pytest.mark.usefixtures("small_blocks")
def test_each_gene_gets_its_values_in_the_order_of_the_cells(x, layout, in_batches, monkeypatch):
    if in_batches:
        monkeypatch.setattr(by_gene, "BYTES_PER_PASS", 8 * 1500)
        monkeypatch.setattr(by_gene, "_VALUES_PER_TASK", 400)
    expression, genes = linear(x, layout), np.random.default_rng(0).permutation(SHAPE[1])[:35]

    def split(values, starts):
        return [values[start:stop].tolist() for start, stop in pairwise(starts)]

    runs = list(map_genes(expression, expression.as_linear(genes), lambda rows, _: rows.data, split, ""))
    assert [values for run in runs for values in run] == [column[column > 0].tolist() for column in x.T[genes]]
    assert (len(runs) > 5) == in_batches


def test_batches_of_genes_stay_near_their_budget(x, monkeypatch):
    monkeypatch.setattr(by_gene, "BYTES_PER_PASS", 8 * 1500)
    expression = linear(x)
    batches = [batch.selection.columns for batch in by_gene.gene_batches(expression, expression.as_linear(), 8)]
    assert np.concatenate(batches).tolist() == list(range(SHAPE[1]))
    sizes = [np.count_nonzero(x[:, genes]) for genes in batches]
    assert 1500 - SHAPE[0] <= min(sizes[:-1]) <= max(sizes) <= 1500 + SHAPE[0]


@pytest.mark.parametrize("layout", IN_MEMORY)
@pytest.mark.usefixtures("small_blocks")
def test_moments_are_numpys_over_the_cells_that_are_not_empty(x, layout):
    expression, filled = linear(x, layout), x[x.any(axis=1)]
    moments = gene_moments(expression, expression.as_linear())
    assert moments.n_cells == len(filled)
    np.testing.assert_array_equal(moments.n_detected, (x > 0).sum(axis=0))
    np.testing.assert_array_equal(moments.cell_n_detected, (x > 0).sum(axis=1))
    np.testing.assert_allclose(moments.cell_totals, x.sum(axis=1))
    np.testing.assert_allclose(moments.by_depth, x.sum(axis=1) @ x)
    np.testing.assert_allclose(moments.mean, filled.mean(axis=0))
    np.testing.assert_allclose(moments.variance, filled.var(axis=0, ddof=1), atol=1e-20)
    np.testing.assert_allclose(moments.statistics.dropout_rate, (filled == 0).mean(axis=0))
    assert moments.variance[5] == 0


@pytest.mark.usefixtures("small_blocks")
def test_moments_of_shares(x):
    expression, filled = linear(x), x[x.any(axis=1)]
    moments, shares = (
        gene_moments(expression, expression.as_linear(), as_shares=True),
        filled / filled.sum(axis=1)[:, None],
    )
    np.testing.assert_allclose(moments.mean, shares.mean(axis=0))
    np.testing.assert_allclose(moments.variance, shares.var(axis=0, ddof=1))


def test_moments_need_two_cells_that_are_not_empty(x):
    expression = linear(x[:2])
    with pytest.raises(ValueError, match="only 1 of 2"):
        gene_moments(expression, expression.as_linear())


@pytest.mark.usefixtures("small_blocks")
def test_plain_statistics_count_empty_cells(x):
    expression = linear(x)
    statistics = gene_statistics(expression, expression.as_linear())
    np.testing.assert_allclose(statistics.mean, x.mean(axis=0))
    np.testing.assert_allclose(statistics.dropout_rate, (x == 0).mean(axis=0))


def test_sums_by_group_are_numpys(x):
    expression, groups = linear(x), np.random.default_rng(0).choice([1, 2, 4], len(x))
    rows, table = expression.load(expression.as_linear()), np.zeros((5 * SHAPE[1], 4))
    sums = sum_by_gene(rows, np.sqrt(rows.data), groups)
    add_sums(table, sums.places, sums.sums)
    members = (groups == np.arange(5)[:, None]).astype(float)
    np.testing.assert_allclose(table.T, [(members @ part).ravel() for part in (x > 0, x, x**2, np.sqrt(x))])
