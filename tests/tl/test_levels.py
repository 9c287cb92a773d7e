"""Labels at several levels."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import scanpy_scmap as scm
from tests.containers import read_lazily, save
from tests.helpers import assert_same_labels, dataset, projected, without_advice
from tests.kinds import KINDS, with_index
from tests.simulated_types import kin, kin_markers, mixtures

KNOWN = dict.fromkeys(["A1", "A2", "B1", "B2", "C1", "C2", "D1"], 50)
PARENTS = {name: name[0] for name in KNOWN}
COLUMNS = ["family", "label"]


@pytest.fixture(scope="module")
def known():
    return kin(KNOWN, seed=1)


@pytest.fixture(scope="module")
def cells():
    """The known types, a new subtype of A, a new family, and mixtures within B and across families."""
    query = kin(KNOWN | {"A3": 40, "E1": 40})
    within, across = (mixtures(kin({a: 50}), kin({b: 50}), 15) for a, b in (("B1", "B2"), ("B1", "C1")))
    query = ad.concat([query, within, across], index_unique="-")
    query.obs["truth"] = [*query.obs["label"][:-30], *["B1+B2"] * 15, *["B1+C1"] * 15]
    return query


@pytest.fixture(scope="module")
def labelled_once(cells, known):
    query = cells.copy()
    scm.tl.annotate(query, known, COLUMNS)
    return query


@pytest.fixture
def labelled(labelled_once):
    return labelled_once.copy()


def usual(query, column="scmap_label"):
    return query.obs.groupby("truth", observed=True)[column].agg(lambda values: values.mode()[0]).to_dict()


def assert_consistent(obs):
    label, family, fine = (obs[f"scmap_label{name}"].astype(str) for name in ("", "_family", "_label"))
    assert family.tolist() == [name if name == "unassigned" else name[0] for name in label]
    assert fine.tolist() == [name if len(name) == 2 else "unassigned" for name in label]
    assert obs["scmap_level"].tolist() == [0 if name == "unassigned" else len(name) for name in label]
    assert obs["scmap_reason"].isna().tolist() == (label != "unassigned").tolist()


def test_each_cell_gets_the_finest_safe_label(labelled):
    fallen = {"A3": "A", "B1+B2": "B", "E1": "unassigned", "B1+C1": "unassigned"}
    assert usual(labelled) == {name: name for name in KNOWN} | fallen
    assert_consistent(labelled.obs)
    assert (labelled.obs["scmap_confidence_family"] >= labelled.obs["scmap_confidence_label"] - 1e-6).all()
    np.testing.assert_allclose(labelled.obs["scmap_confidence_label"], labelled.obs["scmap_confidence"], atol=1e-5)


def test_levels_leave_the_nearest_type_and_its_similarity_alone(labelled, known):
    flat = scm.tl.annotate(labelled, known, "label", out=True)
    pd.testing.assert_frame_equal(
        flat[["scmap_nearest", "scmap_similarity"]], labelled.obs[["scmap_nearest", "scmap_similarity"]]
    )
    assert "scmap_level" not in flat


@pytest.mark.parametrize("options", [{"adapt": False}, {"batch": "half"}])
def test_levels_with_other_options(cells, known, options):
    query = cells.copy()
    query.obs["half"] = np.arange(query.n_obs) % 2
    scm.tl.annotate(query, known, COLUMNS, mask_obs=np.arange(query.n_obs) > 0, **options)
    assert usual(query).items() >= {"A1": "A1", "B1+B2": "B", "E1": "unassigned"}.items()
    assert_consistent(query.obs[1:])
    assert query.obs.filter(like="scmap_label").iloc[0].isna().all()


def test_a_mapping_gives_the_labels_of_columns(labelled, known):
    index = scm.tl.index_markers(known, "label", out=True)
    edited = scm.get.hierarchy(labelled)["parent"]
    for arguments, hierarchy in (((known, "label"), PARENTS), ((index,), edited), ((index,), edited.to_dict())):
        assert_same_labels(scm.tl.annotate(labelled, *arguments, hierarchy=hierarchy, out=True), labelled.obs)


def test_a_learned_tree_finds_the_families(known):
    tree = scm.get.hierarchy(scm.tl.index_markers(known, "label", hierarchy="learned", out=True))
    assert tree["parent"].dropna().to_dict() == {f"{f}{n}": f"{f}1 or {f}2" for f in "ABC" for n in (1, 2)}


def test_one_group_around_all_types_takes_no_stranger(cells, known):
    query = cells.copy()
    scm.tl.annotate(query, known, "label", hierarchy=PARENTS | dict.fromkeys("ABCD", "all"))
    assert usual(query).items() >= {"A1": "A1", "A3": "A", "B1+C1": "all", "E1": "unassigned"}.items()


def test_a_parent_without_common_genes_does_not_hide_its_groups(cells, known):
    query = cells.copy()
    scm.tl.annotate(query, known, "label", hierarchy=PARENTS | dict.fromkeys("AB", "other"))
    assert usual(query).items() >= {"A3": "A", "E1": "unassigned"}.items()


def test_cells_with_only_a_coarse_label_leave_their_subtypes_be(cells, known):
    reference = known.copy()
    reference.obs.loc[(reference.obs["family"] == "A") & (np.arange(reference.n_obs) % 3 == 0), "label"] = np.nan
    query = cells.copy()
    scm.tl.annotate(query, reference, COLUMNS)
    assert usual(query).items() >= {"A1": "A1", "A2": "A2", "A3": "A"}.items()


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_the_tree_is_saved_with_the_index(labelled, known, tmp_path, suffix):
    reference = known.copy()
    scm.tl.index_markers(reference, COLUMNS)
    for name, saved in (("whole", reference), ("index", scm.get.index(reference))):
        table = projected(labelled, save(saved, tmp_path / f"{name}.{suffix}"))
        pd.testing.assert_frame_equal(table, labelled.obs[table.columns])
    reference.uns["scmap"]["markers"]["tree"]["parents"][0] = 0
    with pytest.raises(ValueError, match="damaged: its tree"):
        projected(labelled, reference)


@pytest.mark.parametrize("threshold", [0, 0.8, 1])
@pytest.mark.parametrize("read", [ad.read_h5ad, read_lazily])
def test_reassign_equals_labelling_again(labelled, known, tmp_path, threshold, read):
    with without_advice():
        expected = scm.tl.annotate(labelled, known, COLUMNS, threshold=threshold, out=True)[20:]
    table = scm.tl.reassign(read(save(labelled[20:].copy(), tmp_path / "query.h5ad")), threshold=threshold, out=True)
    pd.testing.assert_frame_equal(table, expected, check_index_type=False, check_names=False)
    assert_consistent(table)


def test_reassign_keeps_new_names_at_every_level(labelled):
    for column, names in (("scmap_label", {"A": "first", "B1": "b"}), ("scmap_label_family", {"A": "alpha"})):
        labelled.obs[column] = labelled.obs[column].cat.rename_categories(names)
    for threshold in (0.45, 0.5):
        scm.tl.reassign(labelled, threshold=threshold)
        assert usual(labelled).items() >= {"A3": "first", "B1": "b", "A1": "A1"}.items()
        assert usual(labelled, "scmap_label_family").items() >= {"A3": "alpha", "B1": "B"}.items()
    assert scm.get.hierarchy(labelled).loc[["A1", "b"], "parent"].tolist() == ["first", "B"]


def test_flat_labels_replace_every_field_of_levels(labelled, cells, known):
    plain = cells.copy()
    for query in (labelled, plain):
        scm.tl.annotate(query, known, "label")
    for slot in ("obs", "obsm", "uns"):
        assert set(getattr(labelled, slot)) == set(getattr(plain, slot))
    assert "tree" not in labelled.uns["scmap"]


def test_a_cluster_gets_the_finest_label_of_most_of_its_cells(labelled):
    labelled.obs["cluster"] = labelled.obs["truth"].replace(dict.fromkeys(["A1", "A2", "A3"], "all of A"))
    scm.tl.vote(labelled, "cluster")
    assert usual(labelled, "scmap_vote").items() >= {"A1": "A", "B1": "B1", "B1+B2": "B", "E1": "unassigned"}.items()
    of_a = labelled.obs[labelled.obs["cluster"] == "all of A"]
    np.testing.assert_allclose(of_a["scmap_vote_fraction"], (of_a["scmap_label_family"] == "A").mean())


def test_counts_by_node_and_by_level(labelled):
    tree, obs = scm.get.hierarchy(labelled), labelled.obs
    assert tree.index.tolist() == ["A", "A1", "A2", "B", "B1", "B2", "C", "C1", "C2", "D", "D1", "unassigned"]
    assert tree["n_cells"].to_dict() == obs["scmap_label"].value_counts().to_dict()
    by_family = obs["scmap_label_family"].value_counts().to_dict()
    assert tree.query("level == 1")["n_total"].to_dict() == by_family
    for level in (1, "family"):
        table = scm.get.composition(labelled, "truth", level=level)
        assert table.groupby("label", observed=True)["n_cells"].sum().to_dict() == by_family
    with pytest.raises(KeyError, match="or 'family', 'label'"):
        scm.get.composition(labelled, "truth", level="state")


def test_evidence_for_a_group(labelled):
    table = scm.get.evidence(labelled, "A")
    assert set() < set(table.query("finding == 'supports'")["gene"]) <= set(kin_markers("A"))
    assert set(table.query("finding == 'unexplained'")["gene"]) == set(kin_markers("A3"))
    assert set(scm.get.evidence(labelled, "D")["type"]) == {"D1"}


@pytest.mark.parametrize("kind", KINDS)
def test_ontology_ids_follow_the_labels(query, kind, tmp_path):
    reference = dataset("toy_reference")
    ids = dict(
        zip(reference.obs["label"].cat.categories, ["CL:0000624", "CL:0000625", "CL:0000236", None], strict=True)
    )
    reference.obs["label_ontology_term_id"] = reference.obs["label"].astype(object).map(ids).fillna("unknown")
    reference.obs["tissue_ontology_term_id"] = "UBERON:0000178"
    scm.tl.project(query, save(scm.get.index(with_index(reference, kind)), tmp_path / "index.h5ad"))
    for _ in range(2):
        expected = [ids.get(name) or "" for name in query.obs["scmap_label"]]
        assert query.obs["scmap_ontology_id"].astype(object).fillna("").tolist() == expected
        query.obs.loc[query.obs_names[:3], "scmap_label"] = next(iter(ids))
        with without_advice():
            scm.tl.reassign(query, threshold=0.85)
    assert "scmap_level" not in query.obs


def test_the_ontology_names_the_parent_of_a_missing_subtype(cells, known):
    ids = {"A1": 624, "A2": 625, "B1": 860, "B2": 875, "C1": 171, "C2": 169, "D1": 115}
    reference, query = known.copy(), cells.copy()
    reference.obs["cell_type_ontology_term_id"] = [f"CL:{ids[name]:07}" for name in reference.obs["label"]]
    scm.tl.annotate(query, reference, "label", hierarchy="ontology")
    assert usual(query).items() >= {"A1": "A1", "A3": "T cell", "B1+B2": "monocyte"}.items()
    assert set(query.obs["scmap_ontology_id"][query.obs["scmap_label"] == "T cell"]) == {"CL:0000084"}


@pytest.fixture(scope="module")
def gamma_labels():
    reference, query = dataset("pancreas_baron"), dataset("pancreas_segerstolpe")
    parents = dict.fromkeys(["alpha", "beta", "delta"], "endocrine")
    scm.tl.annotate(query, reference[~reference.obs["label"].isin(["gamma", "epsilon"])], "label", hierarchy=parents)
    return query.obs["scmap_label"][query.obs["label"] == "gamma"]


def test_real_gamma_cells_get_no_siblings_label(gamma_labels):
    assert gamma_labels.isin(["endocrine", "unassigned"]).mean() > 0.95
    assert gamma_labels.mode()[0] == "endocrine"


@pytest.mark.xfail(reason="62% are, and the others are unassigned")
def test_real_gamma_cells_are_endocrine_without_a_reference_for_them(gamma_labels):
    assert (gamma_labels == "endocrine").mean() > 0.7


@pytest.mark.parametrize(
    ("groupby", "hierarchy", "error", "message"),
    [
        (COLUMNS, "learned", ValueError, "levels already"),
        ("label", "tree", ValueError, "hierarchy='tree' is unknown"),
        ("label", ["A1"], ValueError, "is unknown"),
        ("label", {"A1": "A", "A": "x", "x": "A"}, ValueError, "'A', 'x' are each other's parents"),
        ("label", {"A": ["A1", "A2"]}, TypeError, "Turn it round"),
        ("label", {"a1": "A"}, ValueError, "to 'a1', but to none of the types 'A1'"),
        ("label", {"A1": "unassigned"}, ValueError, "means no label"),
        (["label", "label"], None, ValueError, "different columns"),
        ([], None, ValueError, "different columns"),
        (["label", "family"], None, ValueError, "coarse to fine"),
    ],
)
def test_bad_trees(cells, known, groupby, hierarchy, error, message):
    with pytest.raises(error, match=message):
        scm.tl.annotate(cells, known, groupby, hierarchy=hierarchy)
    assert "scmap" not in cells.uns


def test_the_published_methods_have_no_levels(query, reference):
    with pytest.raises(ValueError, match="have no levels"):
        scm.tl.index_centroids(reference, ["label"])
    with pytest.raises(ValueError, match="have no levels"):
        scm.tl.annotate(query, reference, hierarchy="learned")
