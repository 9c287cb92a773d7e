"""Every selector, the DANB fit and the residuals against R's M3Drop 3.10.6."""

import json
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import scanpy_scmap as scm
from scanpy_scmap._features.curves import fit_logistic
from tests.helpers import DATA, dataset, golden, shared_file

DATASETS = {"toy": "toy_reference", "deng": "embryo_deng", "pbmc": "pbmc_kang_ctrl"}
every_case = pytest.mark.parametrize("case", DATASETS)
# R has no correlation scores or residuals for pbmc.
small_cases = pytest.mark.parametrize("case", ["toy", "deng"])


@cache
def constants(case):
    path = DATA / "m3drop_toy_fits.json" if case == "toy" else shared_file("golden", "m3drop_fits.json")
    return json.loads(path.read_text())[case]


def selected(case, function, method):
    """Our columns and R's for the detected genes, and our record. Undetected genes must take no part."""
    adata, r = dataset(DATASETS[case]), golden(f"m3drop_{case}_genes")
    function(adata, method=method)
    undetected = adata.var.drop(r.index)
    assert undetected["scmap_score"].isna().all()
    assert not undetected["scmap_feature"].any()
    return adata.var.loc[r.index], r, adata.uns["scmap"]["features"]


@every_case
def test_m3drop(case):
    ours, r, record = selected(case, scm.pp.dropout_features, "m3drop")
    assert_allclose(record["k"], constants(case)["michaelis_k"], rtol=1e-5)
    assert_allclose(ours["scmap_mean"], r["mean"], rtol=1e-6)
    assert_allclose(ours["scmap_dropout_rate"], r["dropout_rate"], rtol=1e-6)
    assert_allclose(ours["scmap_score"], r["m3drop_effect"], rtol=1e-5)
    assert_allclose(ours["scmap_pval"], r["m3drop_pval"], atol=1e-4)
    assert ours["scmap_feature"].sum() == constants(case)["m3drop_fdr_001"]
    curve = fit_logistic(ours["scmap_mean"].to_numpy(), ours["scmap_dropout_rate"].to_numpy())
    assert_allclose(
        [curve.intercept, curve.slope], [constants(case)[f"logistic_{n}"] for n in ("intercept", "slope")], 1e-6
    )


@every_case
def test_danb_test(case):
    ours, r, _ = selected(case, scm.pp.dropout_features, "danb")
    assert_allclose(ours["scmap_score"], r["danb_effect"], rtol=1e-6, atol=1e-12)
    assert_allclose(ours["scmap_pval"], r["danb_pval"], rtol=1e-6, atol=1e-300)
    assert ours["scmap_feature"].sum() == constants(case)["danb_fdr_001"]


@every_case
def test_danb_fit(case):
    adata, r = dataset(DATASETS[case]), golden(f"m3drop_{case}_genes")
    scm.tl.fit_danb(adata)
    assert_allclose(adata.var.loc[r.index, "scmap_danb_size"], r["danb_size"], rtol=1e-6)
    assert_allclose(adata.var.loc[r.index, "scmap_danb_expected_zeros"], r["danb_expected_zeros"], rtol=1e-6, atol=1e-9)
    assert_allclose(adata.obs["scmap_danb_expected_zeros"], golden(f"m3drop_{case}_cells")["danb_expected_zeros"], 1e-6)
    for name in ("gene_error", "cell_error", "size_intercept", "size_slope"):
        assert_allclose(adata.uns["scmap"]["danb"][name], constants(case)[f"danb_{name}"], rtol=1e-6)


@every_case
def test_danb_variance(case):
    ours, r, _ = selected(case, scm.pp.variable_features, "danb_variance")
    assert_allclose(ours["scmap_score"], r["danb_variance_score"], rtol=1e-6, atol=1e-9)
    assert ours["scmap_rank"].idxmin() == r["danb_variance_score"].idxmin()


@every_case
def test_brennecke(case):
    ours, r, _ = selected(case, scm.pp.variable_features, "brennecke")
    assert_allclose(ours["scmap_cv2"] - ours["scmap_score"], ours["scmap_cv2"] - r["brennecke_effect"], rtol=1e-3)
    assert_allclose(ours["scmap_pval"], r["brennecke_pval"], atol=1e-3)
    assert ours["scmap_feature"].sum() == constants(case)["brennecke_fdr_01"]


@every_case
def test_gini(case):
    ours, r, _ = selected(case, scm.pp.variable_features, "gini")
    assert_allclose(ours["scmap_gini"], r["gini"], rtol=1e-6)
    assert_allclose(ours["scmap_pval"], r["gini_pval"], rtol=1e-6)


@every_case
def test_pca(case):
    ours, r, _ = selected(case, scm.pp.variable_features, "pca")
    assert_allclose(ours["scmap_score"], r["pca_score"], rtol=1e-6)


@small_cases
def test_correlation(case):
    ours, r, _ = selected(case, scm.pp.variable_features, "correlation")
    assert_allclose(ours["scmap_score"], r["correlation_score"], atol=2e-3)


@pytest.mark.parametrize("model", ["danb", "poisson"])
@small_cases
def test_residuals(case, model):
    adata, r = dataset(DATASETS[case]), golden(f"m3drop_{case}_residuals")
    scm.pp.pearson_residuals(adata, model=model)
    places = adata.obs_names.get_indexer(r["cell"]), adata.var_names.get_indexer(r.index)
    assert_allclose(adata.layers["pearson_residuals"][places], r[model], rtol=1e-6)
    assert np.isfinite(adata.layers["pearson_residuals"]).all()
