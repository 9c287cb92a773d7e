"""The marker method's fast paths, against plain NumPy."""

import anndata as ad
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import scanpy_scmap as scm
from scanpy_scmap._anndata.read import InputOptions, read_expression
from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._projection.markers import kernels
from scanpy_scmap._projection.markers.cells import Sample, excess_variances, largest, logged
from scanpy_scmap._projection.markers.classifier import Classifier, choose_markers
from scanpy_scmap._projection.markers.comparison import _median_of_others
from scanpy_scmap._projection.markers.neighbors import LEAST_NEIGHBORS, Anchors, Embedding
from tests.helpers import dense, with_matrix
from tests.simulated_types import simulate


@pytest.mark.usefixtures("small_blocks")
def test_the_index_holds_each_types_moments():
    reference = simulate({0: 30, 1: 1, 2: 12})[np.random.default_rng(0).permutation(43)].copy()
    index = scm.tl.index_markers(reference, "label", out=True)
    x = dense(reference.X).astype(np.float64)
    x *= 1e4 / x.sum(axis=1, keepdims=True)
    for column, name in enumerate(reference.obs["label"].cat.categories):
        cells = x[reference.obs["label"] == name]
        wanted = {"means": cells.mean(0), "log_means": np.log1p(cells).mean(0), "log_variances": np.log1p(cells).var(0)}
        for field, values in wanted.items():
            np.testing.assert_allclose(index.varm[f"scmap_marker_{field}"][:, column], values, rtol=1e-5, atol=1e-5)


def test_the_factors_are_the_covariance_within_types():
    reference = simulate({0: 12, 1: 12})[:, :200].copy()
    x = dense(reference.X).astype(np.float64)
    logs = np.log1p(1e4 * x / x.sum(axis=1, keepdims=True)).reshape(2, 12, -1)
    residuals = (logs - logs.mean(axis=1, keepdims=True)).reshape(24, -1)
    factors = scm.tl.index_markers(with_matrix(reference, x), "label", out=True).varm["scmap_marker_factors"]
    np.testing.assert_allclose(factors @ factors.T, residuals.T @ residuals / 24, atol=1e-3)


@pytest.mark.parametrize("base", [None, 2, np.e, 10])
@pytest.mark.parametrize("layout", [sparse.csr_array, np.asarray])
def test_features_and_products_match_dense_arithmetic(base, layout):
    rng = np.random.default_rng(0)
    x = rng.lognormal(2, 4, (9, 50)) * (rng.random((9, 50)) < 0.6)
    x[4] = 0
    stored = ad.AnnData(layout(np.log1p(x) / np.log(base) if base else x))
    expression = read_expression(stored, InputOptions(scale="log" if base else "linear", log_base=base))
    shared, genes = np.arange(5, 50), rng.permutation(45)[:21]
    wanted = np.log1p(500 * x[:, shared] / np.maximum(x[:, shared].sum(axis=1, keepdims=True), 1e-9))[:, genes]
    conversion = expression.as_shares(shared, 500.0)
    features = logged(expression.load(conversion.narrowed(genes)))
    np.testing.assert_allclose(features.to_dense(), wanted, atol=1e-5)
    np.testing.assert_allclose(
        logged(Sample.load(expression, conversion).on_genes(genes)).to_dense(), wanted, atol=1e-5
    )

    weights, precisions = rng.random((21, 5), np.float32), rng.random(21, np.float32)
    results = kernels.products(features.arrays, weights, precisions)
    for result, plain in zip(
        results, (wanted @ weights, wanted**2 @ precisions, np.linalg.norm(wanted, axis=1)), strict=True
    ):
        np.testing.assert_allclose(result, plain, atol=1e-4)


def test_the_weights_invert_the_whole_covariance():
    rng = np.random.default_rng(0)
    means, variances, factors = (rng.random(shape, np.float32) for shape in ((3, 40), (3, 40), (40, 5)))
    classifier = Classifier.of(means, variances, factors)
    weights = np.linalg.solve(np.diag(1 / classifier.precisions) + factors @ factors.T, means.T)
    np.testing.assert_allclose(classifier.weights, weights / np.sqrt(np.diag(means @ weights)), atol=1e-4)


def test_a_faint_difference_between_two_types_still_gets_markers():
    means = np.ones((3, 3_000), np.float32)
    means[0, :2_000] += np.linspace(3, 4, 2_000)
    means[1, -5:] += 0.01
    assert set(range(2_995, 3_000)) <= set(choose_markers(means, np.ones_like(means)))


@pytest.mark.parametrize("n_types", [2, 3, 4, 7])
def test_median_of_others(n_types):
    levels = np.random.default_rng(0).integers(0, 4, (n_types, 200)).astype(float)
    wanted = [np.median(np.delete(levels, own, axis=0), axis=0) for own in range(n_types)]
    np.testing.assert_array_equal(_median_of_others(levels), wanted)


def test_largest_drops_ties_at_the_cut():
    scores = np.array([3.0, 0, 2, 2, 5, -1])
    assert [largest(scores, n).tolist() for n in (2, 3, 4, 9)] == [[0, 4], [0, 4], [0, 2, 3, 4], [0, 2, 3, 4]]


def test_the_smallest_value_of_each_cell():
    x = sparse.random(30, 20, 0.1, "csr", np.float32, random_state=0) * np.float32(1e4)
    wanted = np.where(x.toarray() > 0, x.toarray(), np.inf).min(axis=1)
    np.testing.assert_array_equal(kernels.smallest(x.data, x.indptr.astype(np.int64)), wanted)


def test_neighbors_and_anchors_match_a_plain_search():
    rng = np.random.default_rng(0)
    places, others = (rng.standard_normal((n, 6), np.float32) for n in (700, 300))
    origin, calls, wanted_calls = np.zeros(6, np.float32), rng.integers(3, size=700), rng.integers(4, size=300)
    graph, radii = Embedding(np.eye(6), origin, places).neighbors(n_types=30, n_jobs=2)
    np.testing.assert_array_equal(graph.indices.reshape(700, -1), cdist(places, places).argsort()[:, :LEAST_NEIGHBORS])
    np.testing.assert_allclose(graph.sum(axis=1), 1, rtol=1e-5)

    anchors, distances = Anchors(origin, places, radii, calls, 4), cdist(others, places, "sqeuclidean")
    nearest, found = anchors.nearest(others)
    np.testing.assert_array_equal(nearest, distances.argmin(axis=1))
    np.testing.assert_allclose(found, distances.min(axis=1), atol=1e-4)
    hosts, _, in_reach = anchors.hosts(others, wanted_calls, nearest, found)
    of_own_call = np.where(calls == wanted_calls[:, None], distances, np.inf).argmin(axis=1)
    np.testing.assert_array_equal(hosts[wanted_calls < 3], of_own_call[wanted_calls < 3])
    assert not in_reach[wanted_calls == 3].any()


def test_weighted_means_are_a_matrix_product():
    weights, cells = (sparse.random(*shape, 0.3, "csr", np.float32, random_state=0) for shape in ((7, 9), (9, 12)))
    means = kernels.weighted_means(Rows.from_scipy(weights).arrays, Rows.from_scipy(cells).arrays, 12)
    np.testing.assert_allclose(means, (weights @ cells).toarray(), atol=1e-6)


def test_only_genes_with_states_vary_beyond_their_level():
    rng = np.random.default_rng(0)
    levels = np.tile(rng.lognormal(0, 1, 3_000), (400, 1))
    levels[:200, :10] *= 30
    logs = np.log1p(rng.poisson(levels))
    assert set(np.argsort(excess_variances(logs.mean(axis=0), logs.var(axis=0)))[-10:]) == set(range(10))
