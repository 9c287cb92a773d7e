"""Trees from untidy columns, mappings, the ontology and distances."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import scanpy_scmap as scm
from scanpy_scmap._anndata.trees import read_types
from scanpy_scmap._hierarchy.learned import learned_tree
from scanpy_scmap._hierarchy.ontology import current_id, term_named
from scanpy_scmap._hierarchy.terms import _CLASSES, tree_of_terms
from scanpy_scmap._hierarchy.tree import Tree

CD4, CD8, T, B = "CL:0000624", "CL:0000625", "CL:0000084", "CL:0000236"


def names(*values):
    return np.array(values, object)


def lineages(tree, n_types=None):
    return {" > ".join(tree.names[path[path >= 0]]) for path in tree.paths[:n_types]}


def of_rows(rows, **columns):
    """From `{"coarse/fine": n_cells}`, where a label may be empty."""
    obs = (
        pd.DataFrame([row.split("/") for row, n in rows.items() for _ in range(n)])
        .add_prefix("level")
        .replace("", None)
    )
    return read_types(ad.AnnData(obs=obs.assign(**columns).rename(str)), list(obs.columns), None)


@pytest.mark.parametrize("seed", range(10))
def test_paths_against_following_each_parent(seed):
    rng = np.random.default_rng(seed)
    parents = {f"n{i}": f"n{rng.integers(i)}" for i in range(1, 30) if rng.random() < 0.8}
    tree = Tree.of_parents(names(*(f"n{i}" for i in rng.permutation(30)[:20])), parents, "mapping")

    def upwards(name):
        return [*upwards(parents[name]), name] if name in parents else [name]

    for node, name in enumerate(tree.names):
        assert tree.names[tree.paths[node, : tree.depths[node]]].tolist() == upwards(name)
        assert set(tree.names[tree.within[node]]) == set(upwards(name))
    for ranks in (None, rng.integers(3, size=len(tree))):
        order = tree.outline(ranks)
        for place, node in enumerate(order):
            below = np.flatnonzero(tree.within[:, node])
            assert set(order[place : place + len(below)]) == set(below)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ({"T/CD4": 9, "T/CD8": 9, "B/B": 9}, {"T > CD4", "T > CD8", "B > B"}),
        ({"B/B": 9, "B/plasma": 9, "B/": 9}, {"B > B", "B > plasma"}),
        ({"T/CD4": 9, "T/": 9, "NK/": 9}, {"T > CD4", "T", "NK"}),
        ({"T/CD4": 9, "/CD4": 9, "/NK": 9}, {"T > CD4", "NK > NK"}),
        ({"T/cycling": 9, "B/cycling": 5, "T/CD4": 9}, {"T > cycling (T)", "B > cycling (B)", "T > CD4"}),
        ({"other/other": 9, "T/other": 9, "T/CD4": 9}, {"other > other", "T > other (T)", "T > CD4"}),
        ({"L//naive": 9, "L/T/memory": 9, "M/mono/": 9}, {"L > L > naive", "L > T > memory", "M > mono"}),
        ({"L/T/memory": 9, "L//memory": 9, "M/M/M": 9}, {"L > T > memory", "M > M > M"}),
    ],
)
def test_untidy_columns(rows, expected):
    labels, tree = of_rows(rows)
    assert lineages(tree, len(labels.types)) == expected
    assert len(set(labels.types)) == len(labels.types) == len(set(labels.colors))
    assert (labels.codes >= 0).all()


def test_a_few_cells_under_another_parent_are_left_out_by_name():
    with pytest.warns(scm.ScmapWarning, match="Left out 3 cells .*'CD8 under NK'"):
        labels, tree = of_rows({"T/CD8": 50, "NK/CD8": 3, "NK/bright": 40})
    assert lineages(tree, 2) == {"T > CD8", "NK > bright"}
    assert np.flatnonzero(labels.codes < 0).tolist() == [50, 51, 52]


def test_columns_in_the_wrong_order():
    with pytest.raises(ValueError, match=r"coarse to fine, but 'level1' \('B', 'T'\)"):
        of_rows({"CD4/T": 9, "CD8/T": 9, "naive/B": 9})


def test_ids_from_cells():
    ids = [CD4] * 19 + [B] + [CD4, CD8] * 10 + ["unknown"] * 20
    _, tree = of_rows({"Tc/helper": 20, "Tc/mixed": 20, "odd/odd": 20}, cell_type_ontology_term_id=ids)
    assert dict(zip(tree.names, tree.ids, strict=True)) == {"helper": CD4, "mixed": T, "Tc": T, "odd": ""}


def test_names_synonyms_and_replaced_ids():
    assert [term_named(name) for name in ("T-cells", "t lymphocyte", "CD4 T cell", "cl_0000084")] == [T, T, CD4, T]
    assert term_named("cluster 3") == term_named("") == ""
    assert current_id("CL:0000003") == "CL:0000000"
    assert all(map(term_named, _CLASSES))


def test_a_term_beside_its_ancestor_and_terms_with_several_parents():
    types = names("T cell", "CD4 T cell", "B cell", "monocyte", "pancreatic D cell", "pancreatic A cell", "neuron")
    assert lineages(tree_of_terms(types, None), len(types)) == {
        "leukocyte > lymphocyte > T cell",
        "leukocyte > lymphocyte > T cell > CD4 T cell",
        "leukocyte > lymphocyte > B cell",
        "leukocyte > monocyte",
        "pancreatic endocrine cell > pancreatic D cell",
        "pancreatic endocrine cell > pancreatic A cell",
        "neuron",
    }


def test_types_that_share_an_id_are_siblings():
    tree = tree_of_terms(names("one", "two", "helper", "b"), names(T, T, CD4, B))
    assert lineages(tree, 3) == {f"lymphocyte > T cell > {name}" for name in ("one", "two", "helper")}


def test_names_that_the_ontology_lacks():
    with pytest.warns(scm.ScmapWarning, match="does not know 'blob'"):
        assert "blob" in lineages(tree_of_terms(names("T cell", "B cell", "blob"), None))
    with pytest.raises(ValueError, match="knows none of the types"):
        tree_of_terms(names("1", "2"), None)


def test_learned_groups_are_named_after_their_members():
    places = np.array([0, 0.1, 1, 100, 100.1, 200, 300, 400])
    tree = learned_tree(
        names("Sst 1", "Sst 2", "Vip", "x", "y", "far", "farther", "end"),
        np.minimum(np.abs(places - places[:, None]), 10),
    )
    assert lineages(tree, 6) == {
        *("Sst or Vip > Sst > Sst 1", "Sst or Vip > Sst > Sst 2", "Sst or Vip > Vip"),
        *("x or y > x", "x or y > y", "far"),
    }
