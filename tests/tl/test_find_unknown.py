import anndata as ad
import pandas as pd
import pytest

import scanpy_scmap as scm
from scanpy_scmap._projection.populations import unknown
from tests.containers import read_lazily, save
from tests.helpers import dataset, without_advice
from tests.simulated_types import kin, kin_markers, marker_names, mixtures, simulate

KNOWN = dict.fromkeys(range(4), 80)


def annotated(query):
    with without_advice():
        scm.tl.annotate(query, simulate(KNOWN, seed=1), "label")
    return query


@pytest.fixture
def labelled():
    return annotated(simulate(KNOWN | {4: 30, 5: 60, 6: 4}))


def members(query):
    return query.obs.groupby("scmap_unknown", observed=True)["label"].agg(lambda labels: list(set(labels))).to_dict()


def test_two_hidden_types_are_two_populations(labelled):
    scm.tl.find_unknown(labelled)
    assert members(labelled) == {"unknown 1": ["type 5"], "unknown 2": ["type 4"]}
    table = scm.get.unknown(labelled, n_genes=15)
    assert table["n_cells"].tolist() == [60, 30]
    assert table["looks_like"].tolist() == ["new type"] * 2
    assert [set(genes.split(", ")) for genes in table["genes"]] == [set(marker_names(5)), set(marker_names(4))]
    nearest = labelled.obs["scmap_nearest"][labelled.obs["label"] == "type 5"].value_counts(normalize=True)
    assert table.iloc[0][["nearest", "nearest_share"]].tolist() == [nearest.index[0], nearest.iloc[0]]


def test_cells_outside_the_sample_and_copies_join_their_population(labelled, monkeypatch):
    monkeypatch.setattr(unknown, "SAMPLE_CELLS", 150)
    query = annotated(ad.concat([labelled[labelled.obs["label"] != "type 6"]] * 5, index_unique="-"))
    scm.tl.find_unknown(query)
    assert scm.get.unknown(query)["n_cells"].tolist() == [300, 150]


def test_doublets_and_empty_cells_are_told_from_new_types():
    doublets, empty = mixtures(simulate({0: 50}), simulate({1: 50}), 30), simulate({0: 20}, depth=0)
    query = annotated(ad.concat([simulate(KNOWN), doublets, empty], index_unique="-"))
    scm.tl.find_unknown(query)
    table = scm.get.unknown(query)
    assert table["looks_like"].tolist() == ["mixture", "low depth"]
    assert set(table["known_types"].iloc[0].split(" + ")) == {"type 0", "type 1"}
    assert table["depth"].iloc[1] == 0


def test_a_few_rejected_cells_of_a_known_type_are_no_population():
    query = annotated(simulate(KNOWN))
    query.obs.loc[query.obs_names[:15], "scmap_label"] = "unassigned"
    scm.tl.find_unknown(query)
    assert query.obs["scmap_unknown"].isna().all()
    assert scm.get.unknown(query).empty
    query.obs.loc[query.obs_names[:60], "scmap_label"] = "unassigned"
    scm.tl.find_unknown(query)
    assert scm.get.unknown(query)[["looks_like", "known_types"]].to_numpy().tolist() == [["known type", "type 0"]]


def test_a_query_without_any_labelled_cell(labelled):
    query = labelled[labelled.obs["label"].isin(["type 4", "type 5"])].copy()
    scm.tl.find_unknown(query)
    assert set(scm.get.unknown(query)["genes"].iloc[0].split(", ")) < set(marker_names(5))


def test_subtypes_that_stopped_at_their_parent():
    sizes = dict.fromkeys(["A1", "A2", "B1", "B2", "C1"], 50)
    query = kin(sizes | {"A3": 40})
    scm.tl.annotate(query, kin(sizes, seed=1), ["family", "label"])
    assert scm.tl.find_unknown(query, out=True)["scmap_unknown"].isna().all()
    scm.tl.find_unknown(query, subtypes=True)
    assert members(query) == {"unknown 1": ["A3"]}
    assert set(scm.get.unknown(query)["genes"].iloc[0].split(", ")) == set(kin_markers("A3"))


def test_options(labelled):
    for options in ({"min_cells": 40}, {"mask_obs": labelled.obs["label"] != "type 4"}):
        assert scm.tl.find_unknown(labelled, out=True, **options)["scmap_unknown"].value_counts().tolist() == [60]
    assert "scmap_unknown" not in labelled.obs
    with pytest.raises(KeyError, match=r"Run tl\.find_unknown first"):
        scm.get.unknown(labelled)
    with pytest.raises(ValueError, match="needs labels with levels"):
        scm.tl.find_unknown(labelled, subtypes=True)


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
@pytest.mark.parametrize("min_cells", [10, 1000])
def test_populations_survive_saving(labelled, tmp_path, suffix, min_cells):
    scm.tl.find_unknown(labelled, min_cells=min_cells)
    loaded = read_lazily(save(labelled, tmp_path / f"query.{suffix}"))
    pd.testing.assert_frame_equal(scm.get.unknown(loaded), scm.get.unknown(labelled))
    scm.tl.find_unknown(loaded, min_cells=min_cells)
    pd.testing.assert_frame_equal(scm.get.unknown(loaded), scm.get.unknown(labelled))


def test_populations_survive_renaming_and_subsetting(labelled):
    scm.tl.find_unknown(labelled)
    labelled.obs["scmap_unknown"] = labelled.obs["scmap_unknown"].cat.rename_categories({"unknown 2": "mast"})
    table = scm.get.unknown(labelled[labelled.obs["label"] != "type 5"])
    assert table["n_cells"].to_dict() == {"mast": 30}


@pytest.mark.parametrize("relabel", [annotated, lambda query: scm.tl.reassign(query, threshold=0.4)])
def test_new_labels_remove_the_populations(labelled, relabel):
    before = [set(slot) for slot in (labelled.obs, labelled.obsm, labelled.uns, labelled.uns["scmap"])]
    scm.tl.find_unknown(labelled)
    relabel(labelled)
    assert [set(slot) for slot in (labelled.obs, labelled.obsm, labelled.uns, labelled.uns["scmap"])] == before


def test_the_users_own_column_is_kept():
    query = simulate(KNOWN | {4: 30})
    query.obs["pred_unknown"] = "mine"
    scm.tl.annotate(query, simulate(KNOWN, seed=1), "label", key_added="pred")
    with pytest.raises(ValueError, match="'pred_unknown' already"):
        scm.tl.find_unknown(query, key="pred")


@pytest.mark.parametrize(
    ("query", "reference", "markers"),
    [
        ("pbmc_3k", "pbmc_zheng", {"B": {"CD79A", "MS4A1"}, "NK": {"GNLY", "NKG7"}}),
        ("pancreas_segerstolpe", "pancreas_baron", {"alpha": {"GCG"}, "delta": {"SST"}}),
    ],
)
def test_real_hidden_types_get_their_textbook_markers(query, reference, markers):
    query, reference = dataset(query), dataset(reference)
    with without_advice():
        scm.tl.annotate(query, reference[~reference.obs["label"].isin(markers)], "label")
    scm.tl.find_unknown(query)
    for (name, row), (label, genes) in zip(scm.get.unknown(query)[:2].iterrows(), markers.items(), strict=True):
        found, true = query.obs["scmap_unknown"] == name, query.obs["label"] == label
        assert (found & true).sum() > 0.8 * (found | true).sum()
        assert genes <= set(row["genes"].split(", "))
