"""The marker method's fast paths, against plain NumPy."""

import anndata as ad
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import scanpy_scmap as scm
from scanpy_scmap._anndata.read import InputOptions, read_expression
from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._projection.markers import products
from scanpy_scmap._projection.markers.cells import Sample, excess_variances, logged, smallest
from scanpy_scmap._projection.markers.classifier import Classifier, choose_markers
from scanpy_scmap._projection.markers.comparison import Comparison, Expectations, Profiles, _median_of_others
from scanpy_scmap._projection.markers.directions import Centred, main_directions
from scanpy_scmap._projection.markers.highest import highest, largest, largest_of_each
from scanpy_scmap._projection.markers.measures import MARGIN, Context, measure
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
    results = products.times(features, weights), *products.energies_and_lengths(features, precisions)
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
    np.testing.assert_array_equal(smallest(Rows.from_scipy(x)), wanted)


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
    which, rows, wanted = np.array([5, 0, 3]), Rows.from_scipy(cells), (weights @ cells).toarray()
    np.testing.assert_allclose(products.pooled(weights, which, rows), wanted[which], atol=1e-6)
    np.testing.assert_allclose(
        products.pooled_by_type(weights.toarray().T, np.full(9, 2, "f4"), rows), 2 * wanted, atol=1e-6
    )


def test_only_genes_with_states_vary_beyond_their_level():
    rng = np.random.default_rng(0)
    levels = np.tile(rng.lognormal(0, 1, 3_000), (400, 1))
    levels[:200, :10] *= 30
    logs = np.log1p(rng.poisson(levels))
    assert set(np.argsort(excess_variances(logs.mean(axis=0), logs.var(axis=0)))[-10:]) == set(range(10))


@pytest.mark.parametrize("n_columns", [1, 31, 32, 33, 100])
def test_sparse_products_match_scipys(n_columns):
    rng, cells = np.random.default_rng(0), sparse.random(45, 70, 0.05, "csr", np.float32, random_state=0)
    for multiply, x in ((products.times, cells), (products.transposed_times, cells.T)):
        matrix = rng.standard_normal((x.shape[1], n_columns), np.float32)
        np.testing.assert_allclose(multiply(Rows.from_scipy(cells), matrix, 2), x @ matrix, atol=1e-5)


@pytest.mark.parametrize("n_candidates", [1, 2, 3, 4, 50])
def test_the_best_product_is_the_first_of_equals(n_candidates):
    vectors, candidates = (np.random.default_rng(n).integers(-2, 3, (n, 3)).astype("f4") for n in (70, n_candidates))
    found, scores = products.best_products(vectors, candidates)
    np.testing.assert_array_equal(found, (vectors @ candidates.T).argmax(axis=1))
    np.testing.assert_array_equal(scores, (vectors @ candidates.T).max(axis=1))


@pytest.mark.parametrize("n_columns", [5, 64, 130, 1000])
def test_the_highest_of_each_row_match_a_sort(n_columns):
    scores = np.random.default_rng(0).integers(-n_columns, n_columns, (20, n_columns)).astype(np.float32)
    np.testing.assert_array_equal(highest(scores, 4)[0], np.argsort(-scores, kind="stable")[:, :4])
    assert sorted(largest_of_each(scores, 3)) == sorted(np.concatenate([largest(row, 3) for row in scores]))


@pytest.mark.parametrize(("n_cells", "n_genes"), [(300, 40), (300, 500), (6, 500)])
def test_main_directions_match_the_whole_svd(n_cells, n_genes):
    rng = np.random.default_rng(0)
    x = np.maximum(rng.normal(size=(n_cells, 3)) * [9, 6, 4] @ rng.normal(size=(3, n_genes)), 0).astype(np.float32)
    centred = Centred(Rows.from_scipy(sparse.csr_array(x)), np.ones((n_cells, 1), "f4"), x.mean(axis=0)[None], 2)
    of_cells, values, of_genes = main_directions(centred, 3, rng)
    u, s, v = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    np.testing.assert_allclose(of_cells * values @ of_genes.T, u[:, :3] * s[:3] @ v[:3], atol=0.05)


def test_the_sums_over_genes_match_their_formulas():
    rng = np.random.default_rng(0)
    levels, found = (rng.lognormal(0, 2, (n, 77)).astype(np.float32) for n in (3, 9))
    leeways, *others = rng.random((5, 3, 77), np.float32)
    types, seconds, floor = np.arange(9) % 3, (np.arange(9) + 1) % 3, rng.uniform(0.5, 5, (9, 1))
    context, expected = Context(*others, lowest=others[0][0]), Expectations(levels, leeways)
    measures = measure(Comparison(Profiles(found, types, floor[:, 0]), expected), seconds, context)

    def log(values):
        return np.log(values + floor)

    def cubes(values):
        return np.log((values.clip(0) ** 3).sum(axis=1) + 3)

    def cosine(a, b):
        return (a * b).sum(axis=1) / np.sqrt(((a**2).sum(axis=1) + 2) * ((b**2).sum(axis=1) + 2))

    own, leeway, expressed = levels[types], leeways[types], found + levels[types] > 2 * floor
    logs = log(found / np.exp(np.mean(log(found) - log(own), axis=1, where=expressed, keepdims=True)))
    residuals, above = logs - log(own), logs - log(context.lowest)
    spread = np.sqrt(np.mean(residuals**2, axis=1, where=expressed, keepdims=True))
    rises, rival = (
        residuals - np.maximum(context.platform, context.rises)[types],
        (log(levels[seconds]) - log(own)).clip(0),
    )
    seen, due = logs - log(context.in_query[types]), log(own) - log(context.in_reference[types])
    wanted = {
        "spread": np.log(spread[:, 0] + 0.05),
        "rival": ((rival**3 * (residuals - context.platform[types]).clip(0, rival)).sum(1) + 1.2)
        / ((rival**4).sum(1) + 2),
        "gained": cubes((np.minimum(rises, above) - MARGIN * spread) * expected.specificities),
        "lenient_gained": cubes((np.minimum(rises - leeway, above) - MARGIN * spread) * expected.specificities),
        "lenient_switched_on": cubes(np.minimum(rises - leeway, above) * 2 * floor / (own + 2 * floor)),
        "contrast": cosine(seen, due),
        "higher": cosine(seen.clip(0), due.clip(0)),
        "lenient_higher": cosine((seen - (seen - due).clip(-leeway, leeway)).clip(0), due.clip(0)),
    }
    for name, values in wanted.items():
        np.testing.assert_allclose(measures[name], values, atol=1e-4, err_msg=name)
