"""The rule by which several references give one label."""

import itertools

import numpy as np
import pandas as pd
import pytest

import scanpy_scmap as scm
from scanpy_scmap._expression.labels import default_colors
from scanpy_scmap._hierarchy.tree import Tree
from scanpy_scmap._projection.combining import LEAST_LEAD, combine
from scanpy_scmap._projection.labelling import Matches
from scanpy_scmap._projection.result import Projection
from tests.containers import save
from tests.helpers import assert_same_labels, dataset, projected, shared_file, without_advice
from tests.simulated_types import kin, marker_names, simulate

KNOWN = dict.fromkeys(range(4), 50)


def says(types, calls, method="markers", ids=None):
    """A reference that gives each cell a type and a confidence. Below 0.5 it rejects the cell."""
    tree = Tree(np.array(types, object), np.full(len(types), -1), ids=ids and np.array(ids, object))
    nearest = np.array([types.index(name) for name, _ in calls], np.int32)
    sure = np.array([confidence for _, confidence in calls])
    known = {"second": nearest, "confidence": sure} if method == "markers" else {}
    matches = Matches(nearest, sure, np.zeros(len(calls), bool), **known)
    return Projection.of(method, matches, 0.5, tree, default_colors(len(types)), None)


def verdicts(*parts):
    """The labels and the agreement, which must be the same in every order and under any names."""
    found = set()
    for order in itertools.permutations(parts):
        named = {f"r{i}": part for i, part in enumerate(order)}
        result = combine(named, {name: part.tree.names for name, part in named.items()})
        labels = np.append(result.projection.tree.names, "unassigned")[result.projection.nodes]
        found.add(tuple(zip(labels, np.nan_to_num(result.agreement, nan=-1).round(2), strict=True)))
    [only] = found
    return list(only)


def test_three_good_references_outweigh_a_surer_one():
    good = says(["a", "b"], [("a", 0.85)])
    assert verdicts(good, good, good, says(["a", "b"], [("b", 0.97)])) == [("a", 0.75)]
    assert verdicts(good, good, good, says(["x", "y"], [("x", 0.97)])) == [("a", 0.75)]


def test_a_reference_that_lacks_the_type_has_no_say_against_it():
    whole = says(["CD14", "CD16"], [("CD16", 0.8), ("CD16", 0.6)])
    assert verdicts(whole, says(["CD14", "B"], [("CD14", 0.9), ("CD14", 0.01)])) == [("CD16", 0.5), ("CD16", 1)]


def test_references_that_hold_the_type_and_reject_the_cell_overrule_one():
    cells = [("b", 0.9)] * 9
    sceptic, weak = says(["a", "b"], [("a", 0.02), *cells]), says(["a", "b"], [("a", 0.8), *cells])
    assert verdicts(sceptic, sceptic, weak)[0] == ("unassigned", 0)
    assert verdicts(sceptic, sceptic)[0] == ("unassigned", -1)


def test_a_reference_that_fits_no_cell_vetoes_none():
    assert verdicts(says(["a", "b"], [("a", 0.01)] * 2), says(["a", "b"], [("a", 0.6)] * 2)) == [("a", 1)] * 2


def test_an_even_dispute_is_ambiguous():
    assert verdicts(says(["a", "b"], [("a", 0.9)]), says(["a", "b"], [("b", 0.88)])) == [("unassigned", 0)]


def test_the_ontology_makes_a_subtype_agree_with_its_parent():
    coarse = says(["T cell", "B cell"], [("T cell", 0.9)] * 2)
    fine = says(["CD4 T cell", "CD8 T cell"], [("CD4 T cell", 0.7), ("CD4 T cell", 0.9)])
    other = says(["CD4 T cell", "CD8 T cell"], [("CD4 T cell", 0.7), ("CD8 T cell", 0.9)])
    assert verdicts(coarse, fine, other) == [("CD4 T cell", 1), ("T cell", 1)]


def test_synonyms_and_ids_join_names_unless_the_id_is_coarser():
    by_name = says(["natural killer cell", "T cell"], [("natural killer cell", 0.7), ("T cell", 0.9)])
    by_id = says(["nk", "Treg", "Th1"], [("nk", 0.9), ("Treg", 0.7)], ids=["CL:0000623", "CL:0000084", "CL:0000084"])
    assert verdicts(by_name, by_id) == [("natural killer cell", 1), ("Treg", 1)]


def test_a_published_method_counts_by_how_often_it_is_right():
    assert verdicts(says(["x", "y"], [("x", 0.9)], "centroids"), says(["a", "b"], [("a", 0.7)])) == [("a", 0.5)]


@pytest.mark.parametrize("seed", range(5))
def test_flat_references_against_a_plain_tally(seed):
    rng = np.random.default_rng(seed)
    types = [rng.choice([*"abcde"], 3, replace=False).tolist() for _ in range(3)]
    calls = [[(str(rng.choice(own)), rng.uniform(0.5, 0.97)) for _ in range(15)] for own in types]
    for cell, (label, agreement) in zip(
        zip(*calls, strict=True), verdicts(*map(says, types, calls, strict=True)), strict=True
    ):
        scores = {"unassigned": 0}
        for name, _ in cell:
            pro = sum(-np.log(1 - p) for other, p in cell if other == name)
            con = sum(
                -np.log(1 - p) for own, (other, p) in zip(types, cell, strict=True) if name in own and other != name
            )
            scores[name] = pro - con if pro > LEAST_LEAD * con else -1
        assert label == max(scores, key=scores.get)
        assert agreement == round(np.mean([name == label for name, _ in cell]), 2)


@pytest.fixture
def spellings():
    first, second = simulate(KNOWN, seed=1), simulate(KNOWN, seed=2)
    second.obs["label"] = second.obs["label"].cat.rename_categories({"type 0": "zero"})
    return {"a": first, "b": second}


def test_two_spellings_get_a_warning(spellings):
    with pytest.warns(scm.ScmapWarning, match="'type 0' and 'zero'.*join them with names"):
        scm.tl.annotate(simulate(KNOWN), spellings, "label")


@pytest.mark.parametrize("names", [{"zero": "type 0", "not there": "x"}, {"b": {"zero": "type 0"}}])
def test_names_join_them_also_after_saving(spellings, names, tmp_path):
    query = simulate(KNOWN)
    scm.tl.annotate(query, spellings, "label", names=names)
    assert query.obs["scmap_label"].tolist() == query.obs["label"].tolist()
    assert (query.obs["scmap_agreement"] == 1).all()
    assert "zero" in set(query.obs["scmap_b_label"])
    assert_same_labels(scm.tl.reassign(scm.read(save(query, tmp_path / "q.h5ad")), threshold=0.5, out=True), query.obs)
    assert set(scm.get.evidence(query, "type 0").query("finding == 'supports'")["gene"]) < set(marker_names(0))


def test_bad_names(spellings):
    for references, names, error, message in [
        (spellings["a"], {"type 0": "x"}, ValueError, "several references"),
        (spellings, {"nought": "type 0"}, KeyError, "renames none"),
        (spellings, {"zero": None}, ValueError, "'zero' must get the name of a type"),
        (spellings, {"c": {"zero": "x"}}, KeyError, "names 'c'"),
        (spellings, ["zero"], TypeError, "must map"),
    ]:
        with pytest.raises(error, match=message):
            scm.tl.annotate(simulate(KNOWN), references, "label", names=names)


def test_a_tree_makes_a_coarse_reference_agree():
    sizes = dict.fromkeys(["A1", "A2", "B1", "B2", "C1"], 40)
    query, references = kin(sizes), {"fine": kin(sizes, seed=1), "coarse": kin(sizes, seed=2)}
    scm.tl.annotate(query, references, {"fine": ["family", "label"], "coarse": "family"})
    assert query.obs["scmap_label"].tolist() == query.obs["label"].tolist()
    assert (query.obs["scmap_agreement"] == 1).all()
    assert "scmap_label_family" not in query.obs
    scm.tl.annotate(query, references, ["family", "label"])
    assert query.obs["scmap_label_family"].tolist() == query.obs["family"].tolist()
    table = scm.tl.reassign(query, threshold=0.5, out=True)
    pd.testing.assert_frame_equal(table, query.obs[table.columns])


def test_annotate_takes_cells_indexes_and_their_paths(tmp_path):
    query, cells = simulate(KNOWN), simulate(KNOWN, seed=1)
    index, expected = scm.tl.index_markers(cells, "label", out=True), scm.tl.annotate(query, cells, "label", out=True)
    paths = save(cells, tmp_path / "cells.zarr"), save(index, tmp_path / "index.h5ad")
    for arguments in (
        (index,),
        (paths[1],),
        (paths[0], "label"),
        ({"a": index, "b": paths[0], "c": paths[1]}, "label"),
    ):
        assert_same_labels(scm.tl.annotate(query, *arguments, out=True), expected)
    with pytest.raises(ValueError, match="groupby must name its column"):
        scm.tl.annotate(query, paths[0])
    with pytest.raises(ValueError, match="'groupby', 'reference_use' would have no effect"):
        scm.tl.annotate(query, index, "label", reference_use="raw")


def test_labels_without_any_relation_to_the_others_are_set_aside():
    rng = np.random.default_rng(0)
    judge = says(["a", "b"], [("a", 0.9), ("b", 0.9)] * 40 + [("a", 0.01)])
    table = says(["x", "y"], [(str(name), 0.95) for name in rng.choice(["x", "y"], 81)], "centroids")
    with pytest.warns(scm.ScmapWarning, match="bear no relation"):
        assert verdicts(judge, table)[-1][0] == "unassigned"


def test_a_table_of_cell_lines_gives_no_label_to_real_beta_cells():
    lines = scm.read_centroids(next(shared_file("published").rglob("li.csv")))
    baron, query = dataset("pancreas_baron"), dataset("pancreas_segerstolpe")
    with without_advice():
        index = scm.tl.index_markers(baron[baron.obs["label"] != "beta"], "label", out=True)
        labels = projected(query, {"lines": lines, "baron": index})["scmap_label"]
    assert set(labels[query.obs["label"] == "beta"]) == {"unassigned"}
