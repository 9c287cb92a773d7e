"""Several references at once."""

import itertools

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import scanpy_scmap as scm
from scanpy_scmap._blocks.matrix import Matrix
from tests.containers import read_lazily, save
from tests.helpers import assert_same_labels, dataset, projected, without_advice
from tests.kinds import KINDS, toy, with_index


@pytest.fixture(autouse=True)
def _quiet():
    with without_advice():
        yield


def partial_references(kinds):
    """Each lacks another type."""
    whole = dataset("toy_reference")
    types = whole.obs["label"].cat.categories
    return {f"r{i}": with_index(whole[whole.obs["label"] != types[i]].copy(), kind) for i, kind in enumerate(kinds)}


@pytest.mark.parametrize("kinds", [*itertools.combinations_with_replacement(KINDS, 2), KINDS], ids="-".join)
def test_each_reference_keeps_its_own_result_in_any_order(query, kinds):
    references = partial_references(kinds)
    alone = {name: projected(query, reference) for name, reference in references.items()}
    backwards = projected(query, dict(reversed(references.items())))
    scm.tl.project(query, references)
    pd.testing.assert_frame_equal(query.obs.iloc[:, 1:], backwards[query.obs.columns[1:]])
    assert len(set(query.uns["scmap_label_colors"])) == len(query.obs["scmap_label"].cat.categories)
    for name, table in alone.items():
        for column in ("label", "similarity", "nearest", "reason"):
            pd.testing.assert_series_equal(
                query.obs[f"scmap_{name}_{column}"], table[f"scmap_{column}"], check_names=False
            )
        summary, given = query.uns["scmap"]["references"].loc[name], query.obs["scmap_reference"] == name
        assert summary["assigned"] == (table["scmap_label"] != "unassigned").mean()
        assert summary["chosen"] == given.mean()
        assert query.obs["scmap_label"][given].tolist() == table["scmap_label"][given].tolist()
    assert query.obs["scmap_reason"].isna().tolist() == query.obs["scmap_reference"].notna().tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_one_reference_twice_gives_its_own_labels(query, kind):
    table = projected(query, {"b": toy(kind), "a": toy(kind)})
    assert_same_labels(table, projected(query, toy(kind)))
    assert set(table["scmap_reference"].dropna()) == {"a"}
    assert pd.DataFrame(table.attrs["references"]).loc["b", "chosen"] == 0
    assert "scmap" not in query.uns


def test_a_rejected_cell_takes_its_nearest_type_from_a_reference_that_has_a_signal(query, reference):
    blind = dataset("toy_reference")
    scm.tl.index_cells(blind, "label", mask=~reference.var["scmap_feature"])
    x = query.X.toarray()
    x[0, query.var_names.isin(blind.var_names[~reference.var["scmap_feature"]])] = 0
    query.X = x
    first = projected(query, {"blind": blind, "other": reference}, threshold={"other": 1}).iloc[0]
    assert (first["scmap_blind_reason"], first["scmap_reason"]) == ("no_signal", "low_similarity")
    assert first["scmap_nearest"] == first["scmap_other_nearest"]


def test_query_is_read_once(query, monkeypatch):
    references, passes, read = {kind: toy(kind) for kind in KINDS}, [], Matrix.map
    monkeypatch.setattr(Matrix, "map", lambda self, *args: passes.append(args[-1]) or read(self, *args))
    scm.tl.project(query, references)
    assert passes.count("Labelling cells") == 1


@pytest.mark.parametrize("suffix", [".h5ad", ".zarr"])
@pytest.mark.parametrize("lazy", [False, True])
def test_reassign_equals_projecting_again(query, tmp_path, suffix, lazy):
    references, thresholds = partial_references(KINDS), {"r0": 0.85, "r1": 0.8}
    asked = np.arange(query.n_obs) % 4 > 0
    expected = projected(query, references, threshold=thresholds, mask_obs=asked)
    scm.tl.project(query, references, mask_obs=asked)
    path = save(query, tmp_path / f"query{suffix}")
    query = (read_lazily if lazy else ad.read_h5ad if suffix == ".h5ad" else ad.read_zarr)(path)
    returned = scm.tl.reassign(query, threshold=thresholds, out=True)
    pd.testing.assert_frame_equal(returned, expected[returned.columns], check_index_type=False, check_names=False)
    scm.tl.reassign(query, threshold=thresholds)
    assert query.uns["scmap"]["references"].to_dict() == expected.attrs["references"]
    assert query.uns["scmap_r0"]["params"]["threshold"] == 0.85


def test_one_object_by_two_methods(query, reference):
    scm.tl.index_cells(reference, "label")
    scm.tl.project(query, {"a": reference, "b": reference}, method={"a": "cells", "b": "centroids"}, store_scores=True)
    assert query.uns["scmap"]["references"]["method"].tolist() == ["cells", "centroids"]
    pd.testing.assert_frame_equal(
        scm.get.similarities(query)["b"], scm.get.similarities(query, key="scmap_b"), check_names=False
    )
    with pytest.raises(ValueError, match="different scales"):
        scm.tl.reassign(query, threshold=0.6)
    with pytest.raises(ValueError, match="part of those under 'scmap'"):
        scm.tl.reassign(query, threshold=0.6, key="scmap_a")


def test_each_reference_records_only_what_it_used(query, reference):
    scm.tl.project(query, {"a": toy("markers"), "b": reference}, target_sum=5_000)
    assert [query.uns[key]["input"].get("target_sum") for key in ("scmap_a", "scmap_b")] == [None, 5_000]


def test_a_second_call_replaces_every_field(query, reference):
    plain = query.copy()
    scm.tl.project(plain, reference)
    scm.tl.project(query, {"a": toy("cells"), "b": reference})
    scm.tl.vote(query, "label", key="scmap_a")
    scm.tl.project(query, reference)
    for slot in ("obs", "obsm", "uns"):
        assert set(getattr(query, slot)) == set(getattr(plain, slot))
    assert set(query.uns["scmap"]) == set(plain.uns["scmap"])


def test_errors_name_the_reference(query, reference):
    with pytest.raises(ValueError, match=r"Reference 'bare': .*no index"):
        scm.tl.project(query, {"good": reference, "bare": dataset("toy_reference")})
    assert "scmap" not in query.uns


def test_warnings_name_the_reference(query, reference):
    reference.var["scmap_feature"] = ~reference.var["scmap_feature"]
    with pytest.warns(scm.ScmapWarning, match="Reference 'old': The flagged genes"):
        scm.tl.project(query, {"old": reference})


def test_bad_mappings(query, reference):
    for references, error, message in [
        ({}, ValueError, "empty"),
        ({"a/b": reference}, ValueError, "without '/'"),
        ([reference], TypeError, "need names"),
    ]:
        with pytest.raises(error, match=message):
            scm.tl.project(query, references)
    with pytest.raises(ValueError, match="both write 'scmap_a_ref_label'"):
        scm.tl.project(query, {"a": toy("cells"), "a_ref": reference}, transfer={"a": "label"})
    with pytest.raises(KeyError, match="names 'b'"):
        scm.tl.project(query, {"a": reference}, threshold={"b": 0.5})
