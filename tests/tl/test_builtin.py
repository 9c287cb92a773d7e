"""Labelling without a reference. Simulated cells are drawn from the built-in profiles, on another platform."""

import logging

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

import scanpy_scmap as scm
from scanpy_scmap._hierarchy.ontology import lineage, name_of
from tests.containers import read_lazily, save
from tests.helpers import assert_same_labels, dataset, without_advice
from tests.simulated_types import simulate

BUILT_IN = scm.datasets.list_references().query("collection == 'built-in'")


def drawn(name, types=None, n_cells=25):
    index, rng = scm.datasets.reference(name), np.random.default_rng(0)
    means = pd.DataFrame(index.varm["scmap_marker_means"].T, index.uns["scmap"]["markers"]["types"])
    means = means.loc[np.repeat(types or BUILT_IN.loc[name, "types"].split(", "), n_cells)]
    counts = sparse.csr_matrix(rng.poisson(0.4 * means * rng.lognormal(0, 0.5, index.n_vars)), dtype=np.float32)
    obs = pd.DataFrame({"label": means.index}, index=[f"{name}{i}" for i in range(len(means))])
    return ad.AnnData(counts, obs=obs, var=index.var[[]])


def chosen(query):
    ranking = query.uns["scmap"]["ranking"]
    return ranking.index[ranking["chosen"]].tolist()


def share_right(query):
    return np.mean(query.obs["scmap_label"].astype(str) == query.obs["label"].astype(str))


@pytest.fixture(scope="module")
def islets():
    return drawn("human-pancreas", ["alpha cell", "beta cell", "delta cell", "ductal cell", "macrophage"])


@pytest.mark.parametrize("name", BUILT_IN.index)
def test_each_has_levels_ids_and_credits(name):
    index = scm.datasets.reference(name)
    tree, about = scm.get.hierarchy(index), index.uns["scmap"]["markers"]["about"]
    assert tree["level"].max() >= 2
    assert all(len(lineage(term)) > 1 for term in tree["ontology_id"])
    assert not tree.index.str.contains(r"\.|_|high$").any()
    assert set(about) == {"source", "citation", "licence", "species", "tissue", "version"}
    assert name == f"{about['species']} {about['tissue']}".replace(" ", "-")
    terms = {name_of(above) for term in tree["ontology_id"] for above in lineage(term)}
    assert {"T cell", "B cell", "monocyte"} <= terms
    assert about["tissue"] in ("blood", "bone marrow") or {"endothelial cell", "fibroblast", "macrophage"} <= terms


@pytest.mark.parametrize("name", ["human-blood", "human-lung", "human-testis", "mouse-brain", "mouse-kidney"])
def test_the_tissue_is_found_and_named(name, caplog):
    query = drawn(name, n_cells=12)
    with caplog.at_level(logging.INFO):
        scm.tl.annotate(query)
    assert chosen(query) == [name] == [query.uns["scmap"]["params"]["reference"]]
    assert any(line.startswith(f"Chose {name} (") and "Next came" in line for line in caplog.messages)
    assert share_right(query) > 0.85
    assert_same_labels(scm.tl.annotate(query, name.upper(), out=True), query.obs)


def test_mixed_tissues_get_a_reference_each(islets, tmp_path):
    query = ad.concat([islets, drawn("human-liver", ["hepatocyte"], 60)])
    scm.tl.annotate(query)
    assert set(chosen(query)) == {"human-pancreas", "human-liver"}
    assert share_right(query) > 0.9
    loaded = ad.read_h5ad(save(query, tmp_path / "query.h5ad"))
    scm.tl.reassign(loaded, threshold=0.4)
    assert chosen(loaded) == chosen(query)
    assert "ALB" in set(scm.get.evidence(loaded, "hepatocyte", n_genes=30)["gene"])


@pytest.mark.parametrize("naming", ["ids", "upper case"])
def test_the_species_shows_in_any_naming(naming):
    query = drawn("mouse-pancreas", ["beta cell", "acinar cell"])
    ids = scm.datasets.reference("mouse-pancreas").uns["scmap"]["markers"]["ensembl"]
    query.var_names = ids if naming == "ids" else query.var_names.str.upper()
    scm.tl.annotate(query)
    assert chosen(query) == ["mouse-pancreas"]
    assert "Ins2" in set(scm.get.evidence(query, "beta cell")["gene"].str.capitalize())


def test_another_species_with_its_own_table(islets, tmp_path):
    query = islets.copy()
    query.var_names = [f"LOC{900_000 + gene}" for gene in range(query.n_vars)]
    table = pd.DataFrame({"ours": query.var_names, "human": islets.var_names})
    table.to_csv(tmp_path / "orthologues.tsv", sep="\t", index=False)
    expected = scm.tl.annotate(islets, out=True)
    for orthologues in (table, table.set_index("ours"), dict(table.to_numpy()), tmp_path / "orthologues.tsv"):
        scm.tl.annotate(query, orthologues=orthologues)
        assert_same_labels(query.obs, expected)
        assert query.uns["scmap"]["genes"]["rules"] == {"your table": query.n_vars}
    with pytest.raises(ValueError, match="names none of the query's genes"):
        scm.tl.annotate(query, orthologues=table.iloc[:, ::-1])


def shuffled(cells):
    return ad.AnnData(cells.X[:, np.random.default_rng(0).permutation(cells.n_vars)], var=cells.var)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda _: simulate({0: 30, 1: 30}), "neither human nor mouse.*orthologues"),
        (shuffled, "fit no human tissue"),
        (lambda cells: cells[:, :60].copy(), "Only 60 genes"),
    ],
)
def test_where_none_fits_every_cell_is_unassigned(islets, make, cause, tmp_path):
    query = make(islets)
    with pytest.warns(scm.ScmapWarning, match=f"No built-in reference fits.*{cause}"):
        scm.tl.annotate(query, mask_obs=np.arange(query.n_obs) > 0)
    for suffix in ("h5ad", "zarr"):
        loaded = read_lazily(save(query, tmp_path / f"query.{suffix}"))
        assert scm.get.hierarchy(loaded)["n_cells"].to_dict() == {"unassigned": query.n_obs - 1}
    assert query.obs[["scmap_ontology_id", "scmap_nearest"]].isna().all(axis=None)
    assert not chosen(query)
    query.obs["cluster"] = "all"
    scm.tl.vote(query, "cluster")
    scm.tl.find_unknown(query)
    assert set(query.obs["scmap_vote"]) == {"unassigned"}
    assert scm.get.unknown(query)["n_cells"].sum() > query.n_obs / 2
    for call in (scm.pl.similarity, lambda q: scm.tl.reassign(q, threshold=0), lambda q: scm.get.evidence(q, cell=1)):
        with pytest.raises(ValueError, match="No reference fitted"):
            call(query)


def test_an_outsider_is_never_a_label(tmp_path):
    query = drawn("human-lung", ["other epithelial cell", "ciliated cell", "B cell", "pericyte"])
    scm.tl.project(query, save(scm.datasets.reference("human-lung"), tmp_path / "lung.h5ad"))
    scm.tl.reassign(query, threshold=0.01)
    assert set(query.obs["scmap_label"][:25]) == {"unassigned"}
    assert share_right(query[25:]) > 0.95


def test_ranking(islets):
    table = scm.tl.rank_references(islets)
    assert sorted(table.index) == sorted(BUILT_IN.index)
    assert table.index[table["chosen"]].tolist() == ["human-pancreas"] == [table.index[0]]
    assert table["species"].is_monotonic_increasing
    assert table.loc["human-pancreas", "explained"] > 0.95 > 0.3 > table.loc["human-blood", "explained"]
    assert "scmap" not in islets.uns
    assert scm.tl.rank_references(islets, ["human-blood", "human-pancreas"]).index[0] == "human-pancreas"
    with pytest.warns(scm.ScmapWarning, match="Reference 'toy': .*genes in common"):
        given = scm.tl.rank_references(islets, {"toy": dataset("toy_reference"), "own": islets}, groupby="label")
    assert given["explained"].round(1).to_dict() == {"own": 1, "toy": 0}


def test_options_that_need_a_reference_and_unknown_names(islets):
    for options in ({"groupby": "label"}, {"names": {"a": "b"}}, {"reference_use": "raw"}):
        with pytest.raises(ValueError, match="No reference is given"):
            scm.tl.annotate(islets, **options)
    with pytest.raises(FileNotFoundError, match="Did you mean 'human-lung'"):
        scm.tl.annotate(islets, "human-lnug")


def test_an_index_keeps_what_its_cells_say_of_themselves(tmp_path):
    cells = simulate({0: 30, 1: 30})
    cells.obs["tissue"], cells.uns["organism"], cells.uns["citation"] = "lung", "Homo sapiens", "A study, 2020"
    query = simulate({0: 30, 1: 30}, seed=1)
    scm.tl.project(query, save(scm.tl.index_markers(cells, "label", out=True), tmp_path / "index.h5ad"))
    facts = {"species": "human", "tissue": "lung", "citation": "A study, 2020", "version": scm.__version__}
    assert query.uns["scmap"]["about"] == facts


def test_the_blood_cells_that_ship_with_scanpy():
    cells = sc.datasets.pbmc68k_reduced()
    scm.tl.annotate(cells)
    for name, term in {"CD19+ B": "CL:0000945", "CD56+ NK": "CL:0000623", "CD4+/CD25 T Reg": "CL:0000084"}.items():
        ids = cells.obs["scmap_ontology_id"][cells.obs["bulk_labels"] == name].astype(object).fillna("")
        assert np.mean([term in lineage(own) for own in ids]) > 0.75


@pytest.mark.parametrize(
    ("name", "references"),
    [
        ("pancreas_baron_mouse", ["mouse-pancreas"]),
        ("brain_darmanis", ["human-brain"]),
        ("embryo_yan", []),
        ("lines_celseq2", []),
    ],
)
def test_real_studies(name, references):
    query = dataset(name)
    with without_advice():
        scm.tl.annotate(query)
    assert chosen(query) == references


def test_real_tumour_cells_are_no_lung_cells():
    query = dataset("tumour_lung_cosmx")
    scm.tl.annotate(query, "human-lung")
    assert (query.obs["scmap_label"][query.obs["label"].str.startswith("tumor")] == "unassigned").mean() > 0.85
