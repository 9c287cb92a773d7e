"""Objects and options that would silently give a wrong result, or advice about something else."""

import warnings
from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import scanpy_scmap as scm
from tests.containers import in_container
from tests.helpers import assert_same_labels, dataset, dense, indexed, logged, projected, with_matrix, without_advice
from tests.kinds import KINDS, toy


def selected(adata, **options):
    return scm.pp.dropout_features(adata, n_top_genes=50, out=True, **options)["scmap_score"]


def test_a_stated_scale_picks_the_matrix_that_fits_it(query):
    logs = logged(query, 1e4, np.e)
    both = with_matrix(query, logs.X)
    both.layers["counts"] = query.X
    pd.testing.assert_series_equal(selected(both, scale="counts"), selected(query))
    query.layers["lognorm"] = logs.X
    pd.testing.assert_series_equal(selected(query, scale="log"), selected(logs))
    pd.testing.assert_series_equal(selected(query, log_base=np.e), selected(logs))


@pytest.mark.parametrize("stated", [{"scale": "counts"}, {"scale": "linear"}, {"log_base": 10}], ids=str)
@pytest.mark.parametrize("use", [None, "X"])
def test_a_stated_scale_that_no_matrix_fits_is_refused(query, stated, use):
    with pytest.raises(ValueError, match=r"holds log2 of 1,000,000 a cell, which .* does not fit"):
        selected(logged(query), use=use, **stated)


def test_counts_are_not_taken_for_logs_on_request(query):
    with pytest.raises(ValueError, match="holds counts, which scale='log' does not fit"):
        selected(query, scale="log")


@pytest.mark.parametrize("total", [None, 1e3, 1e6])
@pytest.mark.parametrize("lengths", [False, True])
def test_square_roots_are_no_logs(query, reference, expected, total, lengths):
    x = dense(query.X).astype(float)
    x /= np.random.default_rng(0).uniform(1, 5, query.n_vars) if lengths and total else 1
    roots = with_matrix(query, np.sqrt(x * (total / x.sum(axis=1, keepdims=True) if total else 1), dtype=np.float32))
    with pytest.raises(ValueError, match="holds square roots"):
        projected(roots, reference)
    roots.layers["counts"] = query.X
    assert_same_labels(projected(roots, reference), expected)


@pytest.mark.parametrize("base", [None, np.e, 2, 10])
def test_a_table_of_centroids_shows_its_scale(base):
    linear = 100 * np.random.default_rng(0).dirichlet(np.full(300, 0.5), 4).T
    table = pd.DataFrame(linear if base is None else np.log1p(linear) / np.log(base)).add_prefix("g", axis=0)
    np.testing.assert_allclose(scm.get.centroids(scm.read_centroids(table)), np.log2(1 + linear), rtol=1e-4)
    with pytest.raises(ValueError, match="square roots"):
        scm.read_centroids(pd.DataFrame(np.sqrt(linear), table.index))


@pytest.mark.parametrize("container", ["csr", "dense", "backed-csr", "dask-csr"])
@pytest.mark.parametrize("kind", KINDS)
def test_totals_and_antibodies_are_no_genes(query, kind, container, tmp_path):
    names = ["__no_feature", "N_unmapped", "nCount_RNA", "percent.mt", "S.Score", query.var_names[0]]
    extra = np.random.default_rng(0).random((query.n_obs, 6)) * [1e5, 1e5, 1e4, 20, -1, 1e3]
    kinds = ["Gene Expression"] * (query.n_vars + 5) + ["Antibody Capture"]
    var = pd.DataFrame({"feature_types": kinds}, index=[*query.var_names, *names])
    with pytest.warns(UserWarning, match="not unique"):
        padded = ad.AnnData(sparse.hstack([query.X, extra], format="csr"), obs=query.obs, var=var)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        assert_same_labels(projected(in_container(padded, container, tmp_path), toy(kind)), projected(query, toy(kind)))


@pytest.mark.parametrize("name", ["unknown", "Unknown", "na"])
def test_unknown_is_no_type(name):
    reference = dataset("toy_reference")
    reference.obs["label"] = reference.obs["label"].cat.rename_categories({"alpha": name})
    assert set(scm.get.centroids(indexed(reference))) == {"NK/T", "beta", "rare"}


@pytest.mark.parametrize(
    ("kind", "option"),
    [
        ("markers", {"target_sum": 1e4}),
        ("markers", {"n_agree": 2}),
        ("markers", {"flavor": "bioconductor"}),
        ("centroids", {"batch": "label"}),
        ("centroids", {"adapt": False}),
        ("centroids", {"approximate": True}),
        ("cells", {"batch": "label"}),
    ],
    ids=str,
)
def test_an_option_that_would_do_nothing_is_refused(query, kind, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} (applies to|has no effect)"):
        projected(query, toy(kind), **option)


@pytest.mark.parametrize(
    "call", [scm.tl.fit_danb, scm.pp.pearson_residuals, partial(scm.tl.index_markers, groupby="label")]
)
def test_a_library_size_that_would_do_nothing_is_refused(query, call):
    with pytest.raises(ValueError, match="target_sum has no effect"):
        call(query, target_sum=1e4)


def test_each_of_several_references_records_its_own_options(query):
    query.obs["sample"] = "one"
    scm.tl.project(query, {"m": toy("markers"), "c": toy("centroids")}, batch="sample", flavor="bioconductor")
    assert {"batch", "flavor"} & set(query.uns["scmap_m"]["params"]) == {"batch"}
    assert {"batch", "flavor"} & set(query.uns["scmap_c"]["params"]) == {"flavor"}


def test_a_transposed_object_is_told_so(query, reference):
    with pytest.raises(ValueError, match="query looks transposed"):
        projected(query.T, reference)
    with pytest.raises(KeyError, match="transposed"):
        scm.tl.annotate(query, dataset("toy_reference").T, "label")
    query.obs_names = [
        f"{''.join(letters)}-1" for letters in np.random.default_rng(0).choice([*"ACGT"], (query.n_obs, 16))
    ]
    with pytest.raises(ValueError, match="data looks transposed"):
        selected(query.T)


@pytest.mark.parametrize("call", [indexed, partial(scm.tl.index_markers, groupby="label")])
def test_a_reference_of_zeros_is_told_so(query, call):
    zeros = with_matrix(query, query.X * 0)
    with pytest.raises(ValueError, match="X holds only zeros"):
        call(zeros)


def test_zeros_in_x_give_way_to_a_layer_of_counts(query, reference, expected):
    query.layers["counts"], query.X = query.X, query.X * 0
    assert_same_labels(projected(query, reference), expected)


@pytest.mark.parametrize("container", ["backed-csr", "backed-csc", "lazyh5ad-csr", "lazyzarr-csr"])
def test_stored_zeros_are_no_damage(query, reference, container, tmp_path):
    query.X = sparse.csr_matrix(query.X)
    query.X.data[query.X.indptr[3] : query.X.indptr[30]] = 0
    with without_advice():
        assert_same_labels(projected(in_container(query, container, tmp_path), reference), projected(query, reference))
