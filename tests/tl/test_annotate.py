"""What `tl.annotate` promises, on simulated types and on the real scorecard."""

import runpy

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import scanpy_scmap as scm
from scanpy_scmap._projection.markers import sampling
from tests.containers import in_container, save
from tests.helpers import (
    assert_same_labels,
    dataset,
    dense,
    logged,
    projected,
    shared_file,
    with_matrix,
    without_advice,
)
from tests.simulated_types import mixtures, simulate

KNOWN = dict.fromkeys(range(4), 60)


@pytest.fixture(scope="module")
def index():
    return scm.tl.index_markers(simulate(KNOWN, seed=1), "label", out=True)


@pytest.fixture
def query():
    """The known types and an unknown one, on another platform."""
    return simulate(KNOWN | {4: 40}, platform=0.7)


def share_right(result, query):
    truth = query.obs["label"].astype(str).replace("type 4", "unassigned")
    return np.mean(result["scmap_label"].astype(str) == truth)


def test_known_types_are_labelled_and_an_unknown_one_is_not(query):
    reference = simulate(KNOWN, seed=1)
    scm.tl.annotate(query, reference, "label")
    assert share_right(query.obs, query) == 1
    assert set(query.obs["scmap_reason"][query.obs["label"] == "type 4"]) == {"low_similarity"}
    assert query.obs["scmap_similarity"].between(0, 1).all()
    assert not reference.uns
    assert not reference.varm


def test_annotate_is_indexing_then_projecting(query, index, tmp_path):
    reference = simulate(KNOWN, seed=1)
    expected = scm.tl.annotate(query, reference, "label", out=True)
    scm.tl.index_markers(reference, "label")
    for source in (reference, index, save(scm.get.index(reference), tmp_path / "index.h5ad")):
        pd.testing.assert_frame_equal(projected(query, source), expected)


@pytest.mark.parametrize(
    ("depth", "platform"),
    [
        (400, 0),
        pytest.param(400, 1, marks=pytest.mark.xfail(reason="94% are right")),
        (3_000, 0),
        (3_000, 1),
        (100_000, 0),
        (100_000, 1),
    ],
)
def test_one_threshold_serves_every_depth_and_platform(index, depth, platform):
    query = simulate(KNOWN | {4: 40}, depth=depth, platform=platform)
    assert share_right(projected(query, index), query) > 0.98


@pytest.mark.parametrize(("reference", "nearer"), [("pbmc_3k", "pbmc_zheng"), ("pbmc_zheng", "pbmc_3k")])
def test_a_study_is_not_rejected_for_being_joined_to_a_nearer_one(reference, nearer):
    farther = dataset("pbmc_kang_ctrl")
    joined = ad.concat([farther, dataset(nearer)], join="outer", index_unique="-")
    index = scm.tl.index_markers(dataset(reference), "label", out=True)
    known = np.flatnonzero(farther.obs["label"].isin(dataset(reference).obs["label"].dropna()))
    labels = pd.concat(projected(joined, index, rng=seed)["scmap_label"].iloc[known] for seed in range(3))
    assert (labels == "unassigned").mean() < 0.15


def test_an_atlas_is_sampled_in_runs(index, monkeypatch):
    monkeypatch.setattr(sampling, "RUNS_FROM_CELLS", 0)
    monkeypatch.setattr(sampling, "SAMPLE_CELLS", 256)
    query = simulate({0: 400, 1: 400, 2: 400})
    assert share_right(projected(query, index), query) > 0.98


def test_cells_between_types_are_ambiguous():
    reference, query = simulate({0: 60, 1: 60, 2: 60}, seed=1), simulate({0: 100, 1: 100})
    reference.obs["label"] = ["twin"] * 30 + reference.obs["label"].tolist()[30:]
    with without_advice():
        scm.tl.annotate(query, reference, "label", adapt=False, store_scores=True)
    result, scores = query.obs, np.sort(query.obsm["scmap_similarities"])
    np.testing.assert_array_equal(result["scmap_reason"] == "ambiguous", scores[:, -1] < 2 * scores[:, -2])
    assert result["scmap_ambiguous"][:100].any()
    assert result["scmap_confidence"][:100].median() < result["scmap_confidence"][100:].min()
    assert result["scmap_similarity"].min() > 0.5
    assert set(result["scmap_label"][100:]) == {"type 1"}


@pytest.mark.parametrize("adapt", [True, False])
def test_doublets_are_ambiguous(index, adapt):
    pure = simulate({0: 60, 1: 60})
    query = ad.concat([pure, mixtures(pure[:60], pure[60:], 40)], index_unique="-")
    result = projected(query, index, adapt=adapt)
    assert set(result["scmap_reason"][120:]) == {"ambiguous"}
    assert share_right(result[:120], query[:120]) == 1


def test_another_tissue_is_unassigned(index):
    with pytest.warns(scm.ScmapWarning, match="100% of the cells are unassigned.*low_similarity"):
        projected(simulate({5: 50, 6: 50}, tissue=1), index)


@pytest.mark.parametrize("sizes", [{2: 1}, {0: 1, 1: 1, 3: 1}, {1: 200}, dict.fromkeys(range(4), 4)], ids=str)
def test_small_and_pure_queries(index, sizes):
    query = simulate(sizes, platform=0.7)
    assert share_right(projected(query, index), query) == 1


def test_rare_types_among_five_thousand_cells(index):
    query = simulate({0: 2_490, 1: 2_490, 2: 10, 4: 10}, depth=1_500, platform=0.5)
    labels = projected(query, index)["scmap_label"]
    assert labels[-20:].tolist() == ["type 2"] * 10 + ["unassigned"] * 10
    assert (labels[:-20] == "unassigned").mean() < 0.01


def test_a_known_type_that_the_sample_misses_is_judged_alone(index, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_SAMPLE_CELLS", 40)
    query = simulate({0: 400, 1: 1, 2: 1, 3: 1, 4: 200})
    assert projected(query, index)["scmap_label"][400:403].tolist() == ["type 1", "type 2", "type 3"]


def test_a_saved_index_serves_a_panel(query, index):
    assert share_right(projected(query[:, :300].copy(), index), query) > 0.98


def test_a_bulk_reference_with_one_sample_a_type(query):
    bulk = simulate(dict.fromkeys(range(4), 1), depth=10**9, seed=1)
    assert dense(bulk.X).all()
    assert share_right(scm.tl.annotate(query, bulk, "label", out=True), query) == 1


@pytest.mark.parametrize("cells_per_type", [1, 8])
def test_a_hundred_types(cells_per_type):
    reference, query = (
        simulate(dict.fromkeys(range(100), 5), seed=1),
        simulate(dict.fromkeys(range(100), cells_per_type)),
    )
    labels = scm.tl.annotate(query, reference, "label", out=True)["scmap_label"]
    assert np.mean(labels.astype(str) == query.obs["label"].astype(str)) > 0.98


def test_without_adapting_a_label_depends_on_its_cell_alone(query, index):
    together = projected(query, index, adapt=False)
    assert share_right(together[:240], query[:240]) == 1
    with without_advice():
        for cells in ([0], [5, 100, 279], slice(200, None)):
            assert_same_labels(projected(query[cells], index, adapt=False), together.iloc[cells])


@pytest.mark.usefixtures("small_blocks")
def test_each_batch_is_labelled_as_a_query_of_its_own(index):
    parts = [simulate(KNOWN | {4: 20}, seed=seed, platform=1) for seed in (2, 3, 4)]
    query = ad.concat(parts, label="sample", index_unique="-")
    query.obs["sample"] = query.obs["sample"].cat.remove_categories("2")
    query = query[np.argsort(np.tile(np.arange(parts[0].n_obs), 3), kind="stable")].copy()
    result = projected(query, index, batch="sample")
    for number, part in enumerate(parts):
        assert_same_labels(result[number::3], projected(part, index))


def test_the_same_call_gives_the_same_result(query, index, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_SAMPLE_CELLS", 150)
    first, again, other = (projected(query, index, rng=seed) for seed in (3, 3, 4))
    pd.testing.assert_frame_equal(first, again, check_exact=True)
    assert not first["scmap_similarity"].equals(other["scmap_similarity"])


@pytest.mark.parametrize("container", ["dense", "csc", "backed-csr", "dask-dense"])
def test_containers_blocks_and_threads_do_not_matter(query, container, tmp_path, request):
    reference = simulate(KNOWN, seed=1)
    expected = scm.tl.annotate(query, reference, "label", n_jobs=1, out=True)
    request.getfixturevalue("small_blocks")
    query, reference = (in_container(adata, container, tmp_path) for adata in (query, reference))
    assert_same_labels(scm.tl.annotate(query, reference, "label", n_jobs=3, out=True), expected, atol=1e-3)


def test_scales_and_gene_order_do_not_matter(query, index):
    expected, order = projected(query, index), np.random.default_rng(0).permutation(query.n_vars)
    for variant in (logged(query), logged(query, 1e4, np.e), with_matrix(query, query.X * 7.3), query[:, order]):
        assert_same_labels(projected(variant, index), expected, atol=1e-3)
    reference = logged(simulate(KNOWN, seed=1))[:, order]
    assert_same_labels(scm.tl.annotate(query, reference, "label", out=True), expected, atol=1e-3)


@pytest.mark.parametrize("adapt", [True, False])
def test_empty_cells_have_no_signal(query, index, adapt):
    query = with_matrix(query, sparse.diags((np.arange(query.n_obs) >= 3) * 1.0).tocsr() @ query.X)
    result = projected(query, index, adapt=adapt)
    assert result["scmap_reason"][:3].tolist() == ["no_signal"] * 3
    assert share_right(result[3:240], query[3:240]) == 1
    with pytest.warns(scm.ScmapWarning, match="no_signal"):
        projected(query[:3], index, adapt=adapt)


def test_identical_cells(query, index):
    copies = ad.concat([query[:1]] * 30, index_unique="-")
    assert set(projected(copies, index)["scmap_label"]) == {"type 0"}


def test_scores_peak_at_the_nearest_type(query, index):
    scm.tl.project(query, index, store_scores=True)
    scores = query.obsm["scmap_similarities"]
    np.testing.assert_array_equal(scores.argmax(axis=1), query.obs["scmap_nearest"].cat.codes)
    np.testing.assert_array_equal(scores.argsort(axis=1)[240:, -2], query.obs["scmap_second"].cat.codes[240:])
    np.testing.assert_allclose(scores.max(axis=1), query.obs["scmap_similarity"], atol=1e-6)


def test_reassign_moves_the_threshold(query, index):
    scm.tl.project(query, index)
    scm.tl.reassign(query, threshold=0)
    assert "low_similarity" not in set(query.obs["scmap_reason"])
    expected = projected(query, index, threshold=0)
    pd.testing.assert_frame_equal(query.obs[expected.columns], expected)


def test_combined_references_keep_each_cells_confidence_and_runner_up(query, index):
    other = scm.tl.index_markers(simulate({4: 60, 3: 60, 5: 60}, seed=1), "label", out=True)
    with without_advice():
        scm.tl.project(query, {"a": index, "b": other})
        scm.tl.reassign(query, threshold=0.4)
    assert set(query.obs["scmap_reference"]) == {"a", "b"}
    for name, cells in query.obs.groupby("scmap_reference", observed=True):
        for column in ("confidence", "second"):
            assert cells[f"scmap_{column}"].tolist() == cells[f"scmap_{name}_{column}"].tolist()


def test_the_reference_has_its_own_input_options(query, index):
    reference = simulate(KNOWN, seed=1)
    reference.layers["good"], reference.X = reference.X, reference.X[::-1]
    assert_same_labels(
        scm.tl.annotate(query, reference, "label", reference_use="good", out=True), projected(query, index)
    )


def test_mask_keeps_genes_out():
    reference = simulate(KNOWN, seed=1)
    index = scm.tl.index_markers(reference, "label", mask=reference.var_names[10:], out=True)
    assert index.var_names.tolist() == reference.var_names[10:].tolist()


def test_unusable_references_are_refused(query):
    with pytest.raises(ValueError, match="one type only, 'type 0'"):
        scm.tl.annotate(query, simulate({0: 20}), "label")
    with pytest.raises(ValueError, match="labelled 'type 1' express none"):
        scm.tl.annotate(query, with_matrix(simulate({0: 1, 1: 1}), np.vstack([dense(query.X[0]), [0] * 2000])), "label")
    with pytest.raises(ValueError, match="do not differ"):
        scm.tl.annotate(query, with_matrix(simulate({0: 1, 1: 1}), query.X[[0, 0]]), "label")
    assert "scmap_label" not in query.obs


def test_the_scorecard_targets_are_met():
    path = shared_file("scorecard.py")
    card = runpy.run_path(str(path))
    with without_advice():
        results = card["run"](
            card["annotate"], card["read_tasks"](path.with_name("tasks.json")), (path.parent / "data",)
        )
        summary = card["summary"](dict(results))
    least = pd.Series({"correct": 88, "f1": 86, "shallow": 90, "pure": 95, "missing": 75, "foreign": 96})
    assert (summary[least.index] >= least).all(), summary
    assert summary["wrong"] <= 7.5
    assert summary["gap"] <= 16
    assert summary["auroc"] >= 80
