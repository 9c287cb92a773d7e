"""The confidence of `tl.annotate`, and the kinds of input on which a label is easily wrong."""

import warnings
from itertools import permutations

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import scanpy_scmap as scm
from scanpy_scmap._projection.markers import sampling
from tests.containers import in_container
from tests.helpers import DATA, assert_same_labels, dataset, dense, projected, with_matrix, without_advice
from tests.simulated_types import N_GENES, families, marker_names, simulate

KNOWN = dict.fromkeys(range(4), 60)


@pytest.fixture(scope="module")
def index():
    return scm.tl.index_markers(simulate(KNOWN, seed=1), "label", out=True)


def labels_of(query, index, **options):
    with without_advice():
        return projected(query, index, **options)["scmap_label"].astype(str).to_numpy()


def share_right(query, index, **options):
    truth = query.obs["label"].astype(str).where(query.obs["label"].isin([f"type {n}" for n in KNOWN]), "unassigned")
    return np.mean(labels_of(query, index, **options) == truth)


def with_programme(query, genes, cells):
    """These cells also spend a fifth of their counts on these genes."""
    added = np.zeros(query.shape, np.float32)
    added[np.ix_(cells, genes)] = np.random.default_rng(0).poisson(750 / len(genes), (len(cells), len(genes)))
    return with_matrix(query, sparse.csr_matrix(dense(query.X) + added))


def test_unknown_cells_have_low_confidence_and_known_ones_high(index):
    result = projected(simulate(KNOWN | {4: 40}, platform=0.7), index)
    assert result["scmap_confidence"][:240].min() > 0.8
    assert result["scmap_confidence"][240:].max() < 0.3
    assert result["scmap_similarity"].nunique() > 250
    assert (result["scmap_second"] != result["scmap_nearest"]).all()


def test_unknown_types_are_noticed_in_small_batches(index):
    query = simulate(KNOWN | {4: 40}, platform=0.5)
    query.obs["sample"] = pd.Categorical(np.arange(query.n_obs) % 5)
    assert share_right(query, index, batch="sample") == 1


def test_two_unknown_types_are_no_second_study(index):
    assert share_right(simulate(KNOWN | {4: 60, 5: 60}, platform=0.5), index) == 1


def test_a_second_study_is_no_unknown_type(index):
    query = ad.concat([simulate(KNOWN), simulate(KNOWN, seed=2, platform=1.2)], index_unique="-")
    assert share_right(query, index) > 0.98


def test_a_shift_that_all_types_share_is_no_evidence_of_type(index):
    query = simulate(KNOWN)
    treated = with_programme(query, query.var_names.get_indexer(marker_names(1)[:8]), np.arange(query.n_obs))
    assert share_right(treated, index) == 1


def test_a_programme_in_part_of_every_type_costs_no_labels(index):
    assert share_right(with_programme(simulate(KNOWN), np.arange(1_000, 1_030), np.arange(0, 240, 3)), index) > 0.98


def test_stress_genes_in_part_of_one_type_cost_no_labels():
    names = ["Fos", "Fosb", "Jun", "Junb", "Atf3", "Egr1", "Hspa1a", "Hspa1b", "Dusp1", "Socs3"]
    reference, query = simulate(KNOWN, seed=1), with_programme(simulate(KNOWN), np.arange(10) - 10, np.arange(30))
    assert share_right(query, scm.tl.index_markers(reference, "label", out=True)) < 0.9
    reference.var_names = query.var_names = [*query.var_names[:-10], *names]
    assert share_right(query, scm.tl.index_markers(reference, "label", out=True)) == 1


@pytest.mark.parametrize("adapt", [True, False])
def test_genes_that_a_batch_lacks_are_unmeasured(index, adapt):
    cut = simulate(KNOWN, seed=2)[:, np.random.default_rng(0).random(N_GENES) < 0.3].copy()
    query = ad.concat([cut, simulate(KNOWN)], join="outer", label="study", index_unique="-")
    result = projected(query, index, batch="study", adapt=adapt)[:240]
    assert_same_labels(result, projected(cut, index, adapt=adapt), atol=0.1)
    assert "unassigned" not in set(result["scmap_label"])


@pytest.mark.parametrize("n_droplets", [100, 20_000])
def test_empty_droplets_get_no_type_and_spoil_none(index, n_droplets):
    rng, cells = np.random.default_rng(0), simulate(KNOWN | {4: 40}, platform=0.5)
    soup, depths = dense(cells.X).sum(axis=0, dtype=float), np.exp(rng.uniform(0, np.log(200), n_droplets)).astype(int)
    places = np.repeat(np.arange(n_droplets), depths), rng.choice(N_GENES, depths.sum(), p=soup / soup.sum())
    empty = sparse.csr_matrix((np.ones(depths.sum(), np.float32), places), (n_droplets, N_GENES))
    labels = labels_of(ad.AnnData(sparse.vstack([cells.X, empty]).tocsr(), var=cells.var), index)
    assert labels[:280].tolist() == labels_of(cells, index).tolist()
    assert np.mean(labels[280:] != "unassigned") < 0.05


def test_shallow_cells_are_no_droplets(index):
    query = ad.concat([simulate({0: 100, 1: 100}, depth=20_000), simulate({2: 100}, depth=300)], index_unique="-")
    assert share_right(query, index) > 0.98


@pytest.mark.parametrize(
    ("names", "twins"),
    [
        (["CD4 T", "CD4+ T cells", "B", "NK"], "'CD4 T' and 'CD4\\+ T cells'"),
        (["Monocyte", "monocytes", "B", "NK"], "'Monocyte' and 'monocytes'"),
        (["CD4+ T", "CD4- T", "1.1", "11"], None),
    ],
)
def test_two_spellings_of_one_type_are_named(names, twins):
    reference = simulate(KNOWN)
    reference.obs["label"] = reference.obs["label"].cat.rename_categories(names)
    with pytest.warns(scm.ScmapWarning, match=twins) if twins else warnings.catch_warnings(action="error"):
        scm.tl.index_markers(reference, "label")


def test_two_names_for_the_same_cells_are_named():
    reference = simulate({0: 100, 1: 60})
    reference.obs["label"] = ["helper"] * 50 + reference.obs["label"].tolist()[50:]
    with pytest.warns(scm.ScmapWarning, match="one type.*'helper' and 'type 0'\\. "):
        scm.tl.index_markers(reference, "label")


def test_a_small_shallow_reference_raises_no_alarm():
    with warnings.catch_warnings(action="error"):
        scm.tl.index_markers(simulate(dict.fromkeys(range(6), 8), depth=150), "label")


def test_a_small_panel_is_labelled_if_its_genes_tell_the_types_apart(index):
    query = simulate(KNOWN, platform=0.5)
    assert share_right(query[:, :60:2].copy(), index) > 0.98
    with pytest.raises(ValueError, match="share 40 genes, of which only 0 differ clearly"):
        projected(query[:, -40:].copy(), index)
    with pytest.raises(ValueError, match="only 10 usable genes"):
        projected(query[:, -10:].copy(), index)


def test_a_type_of_one_cell_draws_none_of_its_siblings():
    reference = simulate(KNOWN, seed=1)
    reference.obs["label"] = ["stray", *reference.obs["label"][1:]]
    assert share_right(simulate(KNOWN, platform=0.5), scm.tl.index_markers(reference, "label", out=True)) == 1


def test_a_missing_sibling_is_noticed_among_many_types():
    reference, query = families(20, seed=1), families(27, seed=2, platform=0.4)
    hidden = [f"type {n}" for n in range(0, 120, 12)]
    index = scm.tl.index_markers(reference[~reference.obs["label"].isin(hidden)].copy(), "label", out=True)
    labels, is_hidden = labels_of(query, index), query.obs["label"].isin(hidden)
    assert np.mean(labels[is_hidden] == "unassigned") > 0.7
    assert np.mean((labels == query.obs["label"])[~is_hidden]) > 0.98


@pytest.mark.parametrize("join", ["inner", "outer"])
def test_types_from_the_querys_platform_draw_no_other_cells(join):
    query = simulate(KNOWN, seed=2, platform=1.2)
    theirs = simulate({0: 60, 1: 60}, seed=1)[:, np.arange(N_GENES) % 10 < (7 if join == "outer" else 10)]
    reference = ad.concat([theirs, query[120::2]], join=join, index_unique="-")
    assert share_right(query, scm.tl.index_markers(reference, "label", out=True)) > 0.98


def test_the_markers_of_absent_types_still_count_against_an_unknown_one():
    query, reference = dataset("pbmc_kang_ctrl"), dataset("pbmc_3k")
    index = scm.tl.index_markers(reference[reference.obs["label"] != "myeloid"].copy(), "label", out=True)
    assert np.mean(labels_of(query, index)[query.obs["label"] == "myeloid"] == "unassigned") > 0.95


def test_spots_of_several_cells_get_no_type(index):
    cells, members = simulate(KNOWN, platform=0.5), np.random.default_rng(0).integers(240, size=(5, 400))
    n_of_commonest = np.eye(4)[members // 60].sum(axis=0).max(axis=1)
    labels = labels_of(ad.AnnData(sum(cells.X[some] for some in members), var=cells.var), index)
    assert np.mean(labels[n_of_commonest == 2] == "unassigned") > 0.8


def test_a_sorted_query_gets_the_labels_that_its_cells_get_among_others():
    query, index = dataset("pbmc_zheng"), scm.tl.index_markers(dataset("pbmc_3k"), "label", out=True)
    is_cd8 = (query.obs["label"] == "CD8 T").to_numpy()
    among_others, alone = labels_of(query, index)[is_cd8], labels_of(query[is_cd8].copy(), index)
    assert np.mean(alone[among_others == "CD8 T"] == "CD4 T") < 0.1


def test_a_sorted_query_on_a_faint_panel_is_not_shared_out_among_the_types():
    query = simulate({0: 300}, platform=1.0, depth=600)[:, np.r_[:120:15, 1:120:15, 120:160]].copy()
    index = scm.tl.index_markers(simulate(dict.fromkeys(range(8), 40), seed=1), "label", out=True)
    with without_advice():
        result = projected(query, index)
    assert np.mean((result["scmap_nearest"] == "type 0") & ~result["scmap_ambiguous"]) > 0.9


def test_nine_in_ten_cells_with_a_confidence_of_nine_tenths_are_right():
    pairs = [*permutations(["pbmc_3k", "pbmc_zheng", "pbmc_kang_ctrl"], 2), ("pancreas_segerstolpe", "pancreas_baron")]
    queries = [dataset(query) for _, query in pairs]
    for (reference, _), query in zip(pairs, queries, strict=True):
        scm.tl.annotate(query, dataset(reference), "label")
    cells = pd.concat(query.obs for query in queries).query("0.85 < scmap_confidence < 0.95")
    assert 0.85 < np.mean(cells["scmap_nearest"].astype(str) == cells["label"].astype(str)) < 0.97


def test_mouse_cells_are_labelled_from_human_ones():
    query = dataset("pancreas_baron_mouse")
    with without_advice():
        scm.tl.annotate(query, dataset("pancreas_baron"), "label")
    nearest_is_right = query.obs["scmap_nearest"].astype(str) == query.obs["label"].astype(str)
    assert (query.obs["scmap_label"][nearest_is_right] == "unassigned").mean() < 0.15


@pytest.mark.parametrize("container", ["backed-csr", "dask-dense"])
def test_rare_types_in_one_stretch_of_an_atlas_are_found(index, monkeypatch, tmp_path, container):
    monkeypatch.setattr(sampling, "RUNS_FROM_CELLS", 1_000)
    monkeypatch.setattr(sampling, "SAMPLE_CELLS", 400)
    monkeypatch.setattr(sampling, "spread_sample", lambda _, size, *__, **___: np.arange(size))
    common = simulate({0: 700, 1: 700}, platform=0.5)[np.random.default_rng(0).permutation(1_400)]
    query = ad.concat([common, simulate({2: 50, 4: 50}, platform=0.5)], index_unique="-")
    result = projected(in_container(query, container, tmp_path), index)
    assert result["scmap_label"][-100:].tolist() == ["type 2"] * 50 + ["unassigned"] * 50
    assert result["scmap_similarity"][-50:].max() < 0.1
    assert_same_labels(result, projected(query, index), atol=1e-3)


def test_filtering_or_sorting_a_query_keeps_its_sample(index, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_SAMPLE_CELLS", 100)
    query, order = simulate(KNOWN | {4: 40}, platform=0.5), np.random.default_rng(0).permutation(280)
    assert_same_labels(projected(query[order], index), projected(query, index).iloc[order], atol=0.05)


def test_a_query_labelled_by_release_0_1_still_works():
    query = ad.read_h5ad(DATA / "labelled_0_1.h5ad")
    assert "scmap_confidence" not in query.obs
    assert set(scm.get.evidence(query, "type 1").query("finding == 'supports'")["gene"]) <= set(marker_names(1))
    assert scm.pl.similarity(query, show=False).get_xlabel() == "Similarity"
    scm.tl.reassign(query, threshold=0)
    assert "low_similarity" not in set(query.obs["scmap_reason"])
    assert "scmap_confidence" not in query.obs
