"""Which matrix is used, what its values are, and how they may be stored."""

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from scipy import sparse

import scanpy_scmap as scm
from scanpy_scmap._expression.scale import Scale
from tests.containers import IN_MEMORY, LAYOUTS
from tests.helpers import assert_same_labels, dataset, dense, indexed, logged, projected, with_matrix, without_advice


def used(query, reference, **options):
    scm.tl.project(query, reference, **options)
    return query.uns["scmap"]["input"]


def scaled(adata):
    x = dense(logged(adata).X)
    return (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-9)


@pytest.mark.parametrize(
    ("transform", "scale"),
    [
        (lambda x: x.astype(np.float32), "counts"),
        (lambda x: x * 1.0173, "linear"),
        (lambda x: 1e6 * x / x.sum(axis=1, keepdims=True), "linear"),
        (lambda x: x / x.sum(axis=1, keepdims=True), "linear"),
    ],
    ids=["float counts", "fractional counts", "TPM", "shares"],
)
def test_unlogged_values(query, reference, expected, transform, scale):
    query = with_matrix(query, transform(dense(query.X)))
    query.uns["log1p"] = {"base": None}
    assert used(query, reference)["scale"] == scale
    assert_same_labels(query.obs, expected)


@pytest.mark.parametrize("base", [np.e, 2, 10])
@pytest.mark.parametrize("target_sum", [1, 2345.5, 1e4, 1e6])
def test_logs_are_brought_to_the_library_size_of_the_reference(query, reference, expected, base, target_sum):
    query = logged(query, target_sum, base)
    record = used(query, reference)
    assert (record["scale"], record["log_base"], record["target_sum"]) == ("log", base, pytest.approx(target_sum))
    assert_same_labels(query.obs, expected)


def test_counts_are_brought_to_the_library_size_of_the_reference(query):
    reference = indexed(logged(dataset("toy_reference"), 1e4, np.e))
    assert_same_labels(projected(query, reference), projected(logged(query, 1e4, np.e), reference))


def test_counts_are_brought_to_the_median_size_of_a_reference_that_was_only_logged(query):
    counts = dataset("toy_reference")
    reference, median = indexed(logged(counts, None)), np.median(dense(counts.X).sum(axis=1))
    with without_advice():
        assert_same_labels(projected(query, reference), projected(logged(query, median), reference))


@pytest.mark.parametrize(("largest", "base"), [(np.log1p(1e4), np.e), (np.log2(1e5), 2)])
def test_an_unknown_base_is_guessed_from_the_largest_value(largest, base):
    assert Scale("log", largest=largest).likely_base == base


def test_one_log_line(query, reference, caplog):
    caplog.clear()
    scm.tl.project(query, reference)
    [line] = caplog.messages
    n_matched = reference.var_names[reference.var["scmap_feature"]].isin(query.var_names).sum()
    assert ".X (counts)" in line
    assert f"{n_matched} of the index's 100 genes" in line


@pytest.mark.parametrize("other", ["counts", "log10"])
@pytest.mark.parametrize("n_other", [3, 50])
def test_cells_on_different_scales(query, reference, other, n_other):
    if (other, n_other) == ("log10", 3):
        n_other = 10
    rest = query[-n_other:] if other == "counts" else logged(query[-n_other:], 1e4, 10)
    with pytest.raises(ValueError, match=r"mixes .* normalise them alike"):
        scm.tl.project(ad.concat([logged(query[:-n_other]), rest]), reference)


def test_an_unlogged_cell_that_the_sample_misses(query, reference):
    x = np.tile(dense(logged(query).X), (30, 1))
    x[20] = dense(query.X)[20]
    with pytest.raises(ValueError, match=r"cell '20'.*too large for the log values"):
        scm.tl.project(ad.AnnData(x, var=query.var), reference)


def test_logged_twice(query, reference):
    with pytest.raises(ValueError, match="logged twice"):
        scm.tl.project(logged(logged(query, 1e4, np.e), None, np.e), reference)


@pytest.mark.parametrize("place", ["raw", "layers.counts"])
def test_scaled_values_beside_usable_ones(query, reference, expected, place, caplog):
    counts = query.copy()
    query.X = scaled(query)
    if place == "raw":
        query.raw = counts
    else:
        query.layers["counts"] = counts.X
    assert used(query, reference)["matrix"] == place
    assert place.partition(".")[0] in caplog.messages[-1]
    assert_same_labels(query.obs, expected)


def test_scaled_values_alone(query, reference):
    with pytest.raises(ValueError, match=r"\.X has negative values \(from -\d.* to \d.*name that matrix with use"):
        scm.tl.project(with_matrix(query, scaled(query)), reference)


def test_values_scaled_without_centring(query, reference):
    query = logged(query)
    sc.pp.scale(query, zero_center=False)
    with pytest.raises(ValueError, match="variance near 1"):
        scm.tl.project(query, reference)


def test_a_fuller_raw_is_preferred(query, reference, expected):
    query.raw = query.copy()
    query = query[:, :200].copy()
    assert used(query, reference)["matrix"] == "raw"
    assert_same_labels(query.obs, expected)


def test_genes_that_cellxgene_blanked_are_read_from_raw(query, reference, expected):
    query.raw = query.copy()
    query.var["feature_is_filtered"] = np.arange(query.n_vars) >= 200
    query.X = dense(logged(query).X) * ~query.var["feature_is_filtered"].to_numpy()
    assert_same_labels(projected(query, reference), expected)


def test_naming_the_matrix(query, reference, expected):
    query.layers["mine"] = query.X.copy()
    query.X = scaled(query)
    names = ["mine", "layers.mine"]
    names.append(ad.acc.A.layers["mine"])
    for name in names:
        assert_same_labels(projected(query, reference, use=name), expected)
    with pytest.raises(KeyError, match=r"'typo'.*'layers\.mine'"):
        scm.tl.project(query, reference, use="typo")


def test_later_steps_inherit_the_matrix_and_scale(reference):
    other = with_matrix(reference, np.ones(reference.shape))
    other.layers["mine"] = reference.X
    scm.pp.dropout_features(other, n_top_genes=100, use="mine", target_sum=1e4)
    scm.tl.index_centroids(other, "label")
    alike = indexed(logged(reference, 1e4))
    np.testing.assert_allclose(other.varm["scmap_centroids"], alike.varm["scmap_centroids"])


@pytest.mark.parametrize("options", [{}, {"scale": "counts"}])
def test_normalising_between_steps_is_noticed(reference, options):
    other = dataset("toy_reference")
    scm.pp.dropout_features(other, n_top_genes=100, **options)
    other.X = logged(other).X
    scm.tl.index_centroids(other, "label")
    np.testing.assert_allclose(other.varm["scmap_centroids"], reference.varm["scmap_centroids"])


@pytest.mark.parametrize("layout", IN_MEMORY)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.usefixtures("small_blocks")
def test_values_that_are_not_finite(query, reference, layout, value):
    x = dense(logged(query).X)
    x[41, 7] = value
    query = with_matrix(query, LAYOUTS[layout](x))
    with pytest.raises(ValueError, match=f"cell 'q41', gene '{query.var_names[7]}'"):
        scm.tl.project(query, reference, mask_obs=np.arange(100) > 10)
    assert list(query.obs) == ["label"]
    assert not query.uns


def explicit_zeros(x):
    x = sparse.csr_matrix(dense(x) + 1)
    x.data -= 1
    return x


def unsorted(x):
    x = x.copy()
    for start, stop in zip(x.indptr, x.indptr[1:], strict=False):
        x.data[start:stop], x.indices[start:stop] = x.data[start:stop][::-1], x.indices[start:stop][::-1]
    return type(x)((x.data, x.indices, x.indptr), shape=x.shape)


def duplicated(x):
    return type(x)((np.repeat(x.data / 2, 2), np.repeat(x.indices, 2), 2 * x.indptr), shape=x.shape)


def wide_indices(x):
    x = x.copy()
    x.indices, x.indptr = x.indices.astype(np.int64), x.indptr.astype(np.int64)
    return x


def frozen(x):
    for array in (x.data, x.indices, x.indptr) if sparse.issparse(x) else (x,):
        array.flags.writeable = False
    return x


STORAGE = {
    "explicit zeros": explicit_zeros,
    "unsorted": unsorted,
    "unsorted CSC": lambda x: unsorted(x.tocsc()),
    "duplicates": duplicated,
    "duplicates CSC": lambda x: duplicated(x.tocsc()),
    "int64 indices": wide_indices,
    "int64 indices CSC": lambda x: wide_indices(x.tocsc()),
    "array": sparse.csr_array,
    "int64": lambda x: x.astype(np.int64),
    "uint16": lambda x: x.astype(np.uint16),
    "float16": lambda x: dense(x).astype(np.float16),
    "negative zeros": lambda x: np.where(dense(x) > 0, dense(x), -0.0),
    "Fortran": lambda x: np.asfortranarray(dense(x)),
    "read-only": lambda x: frozen(x.copy()),
    "read-only dense": lambda x: frozen(dense(x)),
}


@pytest.mark.parametrize("storage", STORAGE)
def test_storage_changes_nothing(query, reference, expected, storage):
    stored, query = (with_matrix(a, STORAGE[storage](a.X)) for a in (dataset("toy_reference"), query))
    before = query.X.copy()
    assert_same_labels(projected(query, indexed(stored)), expected)
    np.testing.assert_allclose(stored.var["scmap_score"], reference.var["scmap_score"], atol=1e-12)
    np.testing.assert_array_equal(*(x.data if sparse.issparse(x) else x for x in (query.X, before)))


def test_half_precision_logs(query, reference, expected):
    query = with_matrix(query, dense(logged(query).X).astype(np.float16))
    assert_same_labels(projected(query, reference), expected, atol=2e-3)


def test_damaged_indices(query, reference):
    query.X.indices[500] = 10**6
    with pytest.raises(ValueError, match="damaged"):
        scm.tl.project(query, reference)


@pytest.mark.parametrize("layout", IN_MEMORY)
def test_views(query, reference, layout):
    rng = np.random.default_rng(0)
    query = with_matrix(query, LAYOUTS[layout](query.X))
    for view in (query[10:60], query[rng.permutation(100)[:70], rng.permutation(820)[:700]], query[0]):
        expected = projected(view.copy(), reference)
        assert_same_labels(projected(view, reference), expected)
        scm.tl.project(view, reference)
        assert_same_labels(view.obs, expected)
    assert "scmap_label" not in query.obs
    assert not query.uns


def test_empty_cells_and_small_queries(query, reference):
    x = dense(query.X)
    x[5] = 0
    result = projected(with_matrix(query, x), reference).iloc[5]
    assert (result["scmap_label"], result["scmap_reason"]) == ("unassigned", "no_signal")
    for one in (query[:1].copy(), logged(query[:1], 1e4)):
        assert_same_labels(
            projected(one, reference, flavor="bioconductor"), projected(query, reference, flavor="bioconductor")[:1]
        )
    with pytest.raises(ValueError, match="query has no cells"):
        scm.tl.project(query[:0], reference)
    with without_advice(), pytest.raises(ValueError, match="not expressed"):
        scm.tl.project(with_matrix(query, 0 * x), reference)


def test_a_reference_without_zeros(reference):
    with pytest.raises(ValueError, match=r"Bulk .* tl\.annotate"):
        scm.pp.dropout_features(with_matrix(reference, dense(reference.X) + 1))


@pytest.mark.parametrize(
    "options",
    [{"scale": "tpm"}, {"log_base": 1}, {"target_sum": -1}, {"n_jobs": 0}, {"scale": "counts", "log_base": 2}],
)
def test_senseless_options(query, reference, options):
    with pytest.raises(ValueError, match=list(options)[-1]):
        scm.tl.project(query, reference, **options)
