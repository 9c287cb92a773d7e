"""Projecting in a scanpy pipeline: fields, keys and failures."""

import anndata as ad
import numpy as np
import pytest
import scanpy as sc

import scanpy_scmap as scm
from tests.containers import save
from tests.helpers import assert_same_labels, dataset, indexed, projected, with_matrix, without_advice


def test_umap_and_saving(tmp_path):
    cells = sc.datasets.pbmc68k_reduced()
    with without_advice():
        scm.tl.project(cells, indexed(cells, "bulk_labels", 500))
    colors = list(cells.uns["scmap_label_colors"])
    assert colors[:-1] == list(cells.uns["bulk_labels_colors"])
    ax = sc.pl.umap(cells, color="scmap_label", show=False)
    assert [text.get_text() for text in ax.get_legend().get_texts()][-1] == "unassigned"
    cells.write_h5ad(tmp_path / "cells.h5ad")
    assert_same_labels(ad.read_h5ad(tmp_path / "cells.h5ad").obs, cells.obs)


def test_reasons_explain_exactly_the_unassigned(query, reference):
    scm.tl.project(query, reference, threshold=0.8, store_scores=True)
    obs = query.obs
    assert (obs["scmap_reason"].notna() == (obs["scmap_label"] == "unassigned")).all()
    assert ((obs["scmap_reason"] == "low_similarity") == (obs["scmap_similarity"] < 0.8)).all()
    np.testing.assert_allclose(query.obsm["scmap_similarities"].max(axis=1), obs["scmap_similarity"], atol=1e-6)


def test_a_second_call_replaces_the_first(query, reference, expected, tmp_path):
    scm.tl.project(query, reference, threshold=0.1, store_scores=True)
    query = ad.read_h5ad(save(query, tmp_path / "query.h5ad"))
    scm.tl.project(query, reference)
    assert_same_labels(query.obs, expected)
    assert not query.obsm


def test_other_keys(query, expected):
    reference = dataset("toy_reference")
    scm.pp.dropout_features(reference, n_top_genes=100, key_added="mine")
    scm.tl.index_centroids(reference, "label", key_added="mine")
    scm.tl.project(query, reference, reference_key="mine", key_added="theirs")
    assert query.obs["theirs_label"].tolist() == expected["scmap_label"].tolist()
    assert not any(name.startswith("scmap") for name in [*reference.var, *reference.uns, *query.obs, *query.uns])
    with pytest.raises(ValueError, match="cannot be saved"):
        scm.tl.project(query, reference, reference_key="mine", key_added="a/b")


def test_missing_steps_name_the_fix(query):
    reference = dataset("toy_reference")
    with pytest.raises(ValueError, match=r"Run pp\.dropout_features"):
        scm.tl.index_centroids(reference, "label")
    with pytest.raises(ValueError, match=r"tl\.index_centroids"):
        scm.tl.project(query, reference)
    for adata in (query, reference):
        assert (list(adata.obs), list(adata.var), dict(adata.uns), dict(adata.varm)) == (["label"], [], {}, {})


def test_an_index_is_a_snapshot(query, reference, expected):
    flagged = reference.var["scmap_feature"].to_numpy()
    assert_same_labels(projected(query, reference[:5, flagged]), expected)
    with pytest.raises(ValueError, match="no longer in the reference"):
        scm.tl.project(query, reference[:, :450])
    scm.pp.dropout_features(reference, n_top_genes=60)
    with pytest.warns(scm.ScmapWarning, match="flagged genes have changed"):
        assert_same_labels(projected(query, reference), expected)


def test_a_constant_centroid_is_named(query, reference):
    x = reference.X.toarray()
    x[reference.obs["label"] == "rare"] = 0
    with pytest.warns(scm.ScmapWarning, match="'rare'.*constant"):
        scm.tl.project(query, indexed(with_matrix(reference, x)))
    assert "rare" not in set(query.obs["scmap_nearest"])
