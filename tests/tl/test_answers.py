"""New thresholds, votes and the getters."""

import logging

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import scanpy_scmap as scm
from tests.containers import save
from tests.helpers import dataset, dense, logged, projected, without_advice
from tests.kinds import KINDS, toy


@pytest.mark.parametrize("kind", KINDS)
def test_reassign_equals_projecting_again(query, kind):
    reference = toy(kind)
    scm.tl.project(query, reference, store_scores=True)
    scores, before = scm.get.similarities(query), query.obs["scmap_label"].copy()
    threshold = query.obs["scmap_similarity"].median()
    with without_advice():
        expected = projected(query, reference, threshold=threshold)
    scm.tl.reassign(query, threshold=threshold)
    assert not query.obs["scmap_label"].equals(before)
    for column in ("scmap_label", "scmap_reason", "scmap_nearest"):
        pd.testing.assert_series_equal(query.obs[column], expected[column])
    pd.testing.assert_frame_equal(scm.get.similarities(query), scores)
    assert scores.columns.tolist() == before.cat.categories[:-1].tolist()


def test_a_cell_exactly_at_the_threshold_of_centroids_is_assigned(query, reference):
    scm.tl.project(query, reference)
    cell = query.obs.loc[query.obs["scmap_reason"].isna(), "scmap_similarity"].idxmin()
    similarity = float(query.obs.loc[cell, "scmap_similarity"])
    for threshold, is_assigned in ((similarity, True), (np.nextafter(similarity, 1), False)):
        scm.tl.reassign(query, threshold=threshold)
        assert (query.obs.loc[cell, "scmap_label"] != "unassigned") == is_assigned


def test_reassign_after_subsetting(query, reference):
    scm.tl.project(query, reference)
    cells = (query.obs["scmap_nearest"] == query.obs["scmap_nearest"].cat.categories[-1]).to_numpy()
    expected = scm.tl.reassign(query, threshold=0.1, out=True)[cells]
    subset = query[cells].copy()
    scm.tl.reassign(subset, threshold=0.1)
    pd.testing.assert_frame_equal(subset.obs[expected.columns], expected)


def labelled(clusters, labels):
    obs = pd.DataFrame({"cluster": clusters, "scmap_label": pd.Categorical(labels)})
    return ad.AnnData(obs=obs.rename(index=str))


@pytest.mark.parametrize(
    ("labels", "min_fraction", "winner", "fraction"),
    [
        (["a", "a", "b"], 0.5, "a", 2 / 3),
        (["a", "a", "b"], 0.9, "unassigned", 2 / 3),
        (["a", "a", "b", "c"], 0.5, "a", 0.5),
        (["a", "b"], 0, "unassigned", 0.5),
        (["a", "unassigned", "unassigned"], 0, "unassigned", 2 / 3),
        (["a", "a", "b", "c", "d"], 0.5, "unassigned", 0.4),
        (["a", "a", "b", "c", "d"], 0, "a", 0.4),
        (["b", None, None], 0.5, "b", 1),
    ],
)
def test_vote(labels, min_fraction, winner, fraction):
    adata = labelled([0] * len(labels) + [1, 2, None], [*labels, "z", None, "z"])
    scm.tl.vote(adata, "cluster", min_fraction=min_fraction)
    assert adata.obs["scmap_vote"].tolist()[:-2] == [winner] * len(labels) + ["z"]
    assert adata.obs["scmap_vote"].iloc[-2:].isna().all()
    np.testing.assert_allclose(adata.obs["scmap_vote_fraction"], [fraction] * len(labels) + [1, np.nan, np.nan])


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_projection_removes_the_vote(query, kind):
    scm.tl.project(query, toy(kind))
    scm.tl.vote(query, "label")
    commonest = query.obs.groupby("label", observed=True)["scmap_label"].transform(lambda x: x.mode()[0])
    clear = query.obs["scmap_vote_fraction"] > 0.5
    assert clear.any()
    assert query.obs["scmap_vote"][clear].tolist() == commonest[clear].tolist()
    scm.tl.project(query, toy(kind))
    assert not [name for name in (*query.obs, *query.uns, *query.uns["scmap"]) if "vote" in name]


def test_after_concat(query, reference):
    scm.tl.project(query, reference, store_scores=True)
    joined = ad.concat([query, query], index_unique="-")
    scm.tl.vote(joined, "label")
    with pytest.raises(ValueError, match="concat"):
        scm.tl.reassign(joined, threshold=0.5)
    scm.tl.project(joined, reference)
    assert "scmap_vote" not in joined.obs
    with pytest.raises(KeyError, match="No similarities"):
        scm.get.similarities(joined)


def test_readers_say_what_is_missing(query, reference):
    with pytest.raises(KeyError, match=r"tl\.project first"):
        scm.tl.vote(query, "label")
    scm.tl.project(query, reference, key_added="mine")
    with pytest.raises(KeyError, match="as key: 'mine'"):
        scm.tl.reassign(query, threshold=0.5)
    with pytest.raises(KeyError, match="store_scores=True"):
        scm.get.similarities(query, key="mine")


def test_centroids_are_the_medians(reference):
    centroids = scm.get.centroids(reference)
    values = pd.DataFrame(dense(logged(dataset("toy_reference"))[:, centroids.index].X))
    np.testing.assert_allclose(centroids.T, values.groupby(reference.obs["label"].array, observed=True).median(), 1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_one_log_line_and_every_parameter_saved(query, kind, caplog, tmp_path):
    reference = toy(kind)
    query.obs["asked"], query.obs["sample"] = True, "one"
    own = {"centroids": {"flavor": "paper"}, "cells": {"n_neighbors": 4}, "markers": {"batch": "sample", "rng": 3}}
    caplog.clear()
    with caplog.at_level(logging.INFO, "scanpy_scmap"):
        scm.tl.project(query, reference, mask_obs="asked", **own[kind])
    assert len(caplog.records) == 1
    params = ad.read_h5ad(save(query, tmp_path / "query.h5ad")).uns["scmap"]["params"]
    assert {"method": kind, "mask_obs": "asked", **own[kind]}.items() <= params.items()
    assert not {name for other in KINDS if other != kind for name in own[other]} & set(params)
