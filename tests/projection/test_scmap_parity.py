"""Features, centroids, labels and similarities against R's scmap 1.9.3."""

from functools import cache

import numpy as np
import pytest

import scanpy_scmap as scm
from tests.helpers import dataset, golden, indexed, logged, projected, without_advice

CASES = {
    "toy": ("toy_reference", "toy_query", 100),
    "yan": ("embryo_yan", "embryo_yan", 500),
    "pancreas": ("pancreas_baron", "pancreas_segerstolpe", 500),
    "pbmc": ("pbmc_3k", "pbmc_kang_ctrl", 500),
    "embryo": ("embryo_goolam", "embryo_deng", 500),
}
INPUTS = [(case, form) for case in CASES for form in ("log", "counts") if (case, form) != ("yan", "counts")]
pytestmark = pytest.mark.parametrize(("case", "form"), INPUTS)


@cache
def prepared(case, form):
    reference_name, query_name, n_features = CASES[case]
    reference, query = dataset(reference_name), dataset(query_name)
    reference = reference[reference.obs["label"].notna()].copy()
    if form == "log":
        reference, query = (logged(adata, None if case == "yan" else 1e6) for adata in (reference, query))
    with without_advice():
        return indexed(reference, n_top_genes=n_features), query


def test_features(case, form):
    reference, _ = prepared(case, form)
    r = golden(f"scmap_{case}_genes")
    np.testing.assert_allclose(reference.var["scmap_score"], r["score"], rtol=1e-6, atol=1e-12)
    np.testing.assert_array_equal(reference.var["scmap_feature"], r["selected"])


def test_centroids(case, form):
    reference, _ = prepared(case, form)
    r = golden(f"scmap_{case}_centroids")
    types = reference.uns["scmap"]["centroids"]["types"]
    centroids = reference.varm["scmap_centroids"]
    np.testing.assert_allclose(centroids[reference.var_names.get_indexer(r.index)], r[types], rtol=1e-6)
    assert np.isnan(centroids[~reference.var["scmap_feature"]]).all()


@pytest.mark.parametrize("flavor", ["paper", "bioconductor"])
def test_labels_and_similarities(case, form, flavor):
    reference, query = prepared(case, form)
    r = golden(f"scmap_{case}_cells")
    with without_advice():
        result = projected(query, scm.get.index(reference), flavor=flavor)
    assert result["scmap_label"].tolist() == r[f"{flavor}_label"].tolist()
    np.testing.assert_allclose(result["scmap_similarity"], r[f"{flavor}_similarity"], atol=1e-7)


def test_nearest_type_is_the_majority_of_the_measures(case, form):
    reference, query = prepared(case, form)
    r = golden(f"scmap_{case}_cells")
    cosine, pearson, spearman = (r[f"{measure}_type"] for measure in ("cosine", "pearson", "spearman"))
    majority = cosine.where((cosine == pearson) | (cosine == spearman), pearson.where(pearson == spearman))
    with without_advice():
        result = projected(query, reference)
    np.testing.assert_array_equal(result["scmap_ambiguous"], majority.isna())
    assert result["scmap_nearest"][majority.notna().to_numpy()].tolist() == majority.dropna().tolist()
