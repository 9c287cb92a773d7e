"""What the user has put into an object, or changed in our results, survives our calls."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import scanpy_scmap as scm
from tests.containers import save
from tests.helpers import dataset, indexed, without_advice
from tests.kinds import KINDS, toy
from tests.simulated_types import N_GENES, marker_names, simulate


@pytest.fixture
def labelled():
    query = simulate({0: 60, 1: 60, 2: 60, 4: 30}, platform=0.5)
    scm.tl.annotate(query, simulate(dict.fromkeys(range(4), 60), seed=1), "label")
    return query


def test_columns_that_we_did_not_write_stay(query, reference):
    mine = ["pred_reference", "pred_vote", "pred_confidence"]
    query.obs[mine] = "mine"
    query.obsm["pred_neighbors"], query.uns["pred_vote_colors"] = np.ones((query.n_obs, 2)), ["red"]
    for _ in range(2):
        scm.tl.project(query, reference, key_added="pred")
        scm.tl.reassign(query, threshold=0.5, key="pred")
    assert (query.obs[mine] == "mine").all(axis=None)
    assert "pred_neighbors" in query.obsm
    assert query.uns["pred_vote_colors"] == ["red"]


def test_gene_columns_that_we_did_not_write_stay(query):
    query.var["pred_gini"] = query.var["pred_pval"] = 7.0
    for _ in range(2):
        scm.pp.dropout_features(query, n_top_genes=50, key_added="pred")
    assert (query.var[["pred_gini", "pred_pval"]] == 7).all(axis=None)


def test_a_users_column_of_one_of_our_names_is_not_replaced(query, reference):
    query.obs["pred_label"] = "mine"
    with pytest.raises(ValueError, match="'pred_label' already"):
        scm.tl.project(query, reference, key_added="pred")
    assert (query.obs["pred_label"] == "mine").all()
    assert "pred" not in query.uns

    query.obs = query.obs.rename(columns={"pred_label": "pred_vote"})
    scm.tl.project(query, reference, key_added="pred")
    with pytest.raises(ValueError, match="'pred_vote' already"):
        scm.tl.vote(query, "label", key="pred")


def test_our_own_columns_are_replaced_after_concat(query, reference):
    scm.tl.project(query, reference, key_added="pred")
    joined = ad.concat([query, query], index_unique="-")
    with without_advice():
        scm.tl.project(joined, reference, key_added="pred", threshold=0.99)
    assert (joined.obs["pred_label"] == "unassigned").mean() > 0.5


@pytest.mark.parametrize("entry", [{"params": {"method": "mine"}}, {"features": {"n": 1}}, [1, 2], "text"], ids=str)
def test_an_uns_entry_that_is_not_ours_is_refused(query, reference, entry):
    query.uns["pred"] = entry
    with pytest.raises(ValueError, match="holds something else"):
        scm.tl.project(query, reference, key_added="pred")
    with pytest.raises(ValueError, match="holds something else"):
        scm.pp.dropout_features(query, key_added="pred")
    assert query.uns["pred"] == entry


@pytest.mark.parametrize(
    "names",
    [
        {"type 0": "B cell", "type 3": "never seen"},
        {"type 0": "type 1", "type 1": "type 0"},
        {"type 0": "T", "type 1": "T"},
        {"unassigned": "novel"},
    ],
    ids=["renamed", "swapped", "merged", "unassigned"],
)
def test_reassigning_keeps_the_users_names(labelled, names, tmp_path):
    plain, column = labelled.copy(), labelled.obs["scmap_label"]
    is_merged = len(set(names.values())) < len(names)
    labelled.obs["scmap_label"] = (
        column.astype(str).replace(names) if is_merged else column.cat.rename_categories(names)
    )
    for threshold in (1, 0, 0.5):
        labelled = ad.read_h5ad(save(labelled, tmp_path / f"{threshold}.h5ad"))
        scm.tl.reassign(labelled, threshold=threshold)
        scm.tl.reassign(plain, threshold=threshold)
        assert labelled.obs["scmap_label"].tolist() == [names.get(name, name) for name in plain.obs["scmap_label"]]


def test_a_new_name_serves_in_a_subset_and_in_every_reader(labelled):
    labelled.obs["scmap_label"] = labelled.obs["scmap_label"].cat.rename_categories({"type 1": "B cell"})
    labelled.uns["scmap_label_colors"][1] = "#123456"
    subset = labelled[60:].copy()
    scm.tl.vote(subset, "label")
    scm.tl.reassign(subset, threshold=0.4)
    assert set(subset.obs["scmap_label"][:60]) == set(subset.obs["scmap_vote"][:60]) == {"B cell"}
    assert subset.uns["scmap_label_colors"][1] == "#123456"
    table = scm.get.evidence(subset, "B cell")
    assert set(table["type"]) == {"B cell"}
    assert set(table.query("finding == 'supports'")["gene"]) <= set(marker_names(1))
    assert "type 1" not in set(scm.get.composition(subset, "label")["label"])


def test_reassigning_keeps_corrected_cells_and_renamed_nearest_types(labelled):
    labelled.obs["scmap_label"] = labelled.obs["scmap_label"].cat.add_categories("doublet")
    labelled.obs.loc[["cell0", "cell200"], "scmap_label"] = ["type 2", "doublet"]
    nearest = labelled.obs["scmap_nearest"] = labelled.obs["scmap_nearest"].cat.rename_categories({"type 0": "first"})
    scm.tl.reassign(labelled, threshold=0)
    assert labelled.obs["scmap_label"][["cell0", "cell1", "cell200"]].tolist() == ["type 2", "type 0", "doublet"]
    pd.testing.assert_series_equal(labelled.obs["scmap_nearest"], nearest)


def test_types_that_were_merged_in_both_columns_stay_merged(labelled):
    for column in ("scmap_label", "scmap_nearest"):
        labelled.obs[column] = labelled.obs[column].astype(str).replace({"type 0": "T", "type 1": "T"})
    for threshold in (1, 0.5):
        scm.tl.reassign(labelled, threshold=threshold)
    assert labelled.obs["scmap_label"][:180].tolist() == ["T"] * 120 + ["type 2"] * 60
    with pytest.raises(ValueError, match="merged or added in 'scmap_nearest'"):
        scm.get.evidence(labelled, "T")


def test_names_survive_with_several_references(query):
    scm.tl.project(query, {"a": toy("centroids"), "b": toy("centroids")})
    query.obs["scmap_label"] = query.obs["scmap_label"].cat.rename_categories({"alpha": "A"})
    scm.tl.reassign(query, threshold=0.6)
    assert query.obs["scmap_label"].tolist() == query.obs["scmap_a_label"].astype(str).replace("alpha", "A").tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_reassigning_votes_again(query, kind):
    scm.tl.project(query, toy(kind))
    scm.tl.vote(query, "label", min_fraction=0.2)
    assert set(query.obs["scmap_vote"]) != {"unassigned"}
    scm.tl.reassign(query, threshold=1)
    assert set(query.obs["scmap_vote"]) == {"unassigned"}
    assert query.uns["scmap"]["vote"]["params"] == {"groupby": "label", "min_fraction": 0.2}


def test_a_vote_that_cannot_be_repeated_is_not_lost(labelled):
    scm.tl.vote(labelled, "label")
    del labelled.obs["label"]
    before = labelled.obs.copy()
    with pytest.raises(ValueError, match="cannot be repeated"):
        scm.tl.reassign(labelled, threshold=1)
    pd.testing.assert_frame_equal(labelled.obs, before)


def test_a_labelled_query_holds_the_references_levels_of_few_genes(labelled):
    arrays = [np.asarray(entry) for entry in labelled.uns["scmap"]["learned"].values()]
    [levels] = [array for array in arrays if array.dtype.kind == "f"]
    assert levels.shape[1] < 300 < N_GENES


@pytest.mark.parametrize("saved", [False, True])
def test_a_column_with_a_slash_is_transferred_and_saved(query, saved, tmp_path):
    reference = dataset("toy_reference")
    reference.obs = reference.obs.rename(columns={"label": "CD4/CD8"})
    index = scm.tl.index_cells(indexed(reference, "CD4/CD8"), "CD4/CD8", transfer="CD4/CD8", out=True)
    with without_advice():
        scm.tl.project(query, save(index, tmp_path / "index.h5ad") if saved else index)
    assert set(ad.read_h5ad(save(query, tmp_path / "query.h5ad")).obs["scmap_ref_CD4_CD8"]) >= {"alpha", "beta"}
