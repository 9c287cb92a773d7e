"""Cell-to-cell projection against brute force."""

import pickle

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import scanpy_scmap as scm
from scanpy_scmap._projection.cells import exact, labeller
from tests.containers import in_container, read_lazily, save
from tests.helpers import dataset, dense, logged, with_matrix, without_advice
from tests.kinds import toy, with_index


@pytest.fixture
def reference():
    return toy("cells")


def cosines(query, reference):
    genes = reference.var_names[reference.var["scmap_feature"]].intersection(query.var_names)
    a, b = (dense(logged(adata)[:, genes].X) for adata in (query, reference))
    return a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))


def brute_force(query, reference, k=10):
    scores = cosines(query, reference)
    order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    return order, np.take_along_axis(scores, order, axis=1)


def neighbors_of(query, reference, **options):
    scm.tl.project(query, reference, **options)
    return query.obsm["scmap_neighbors"]


@pytest.mark.parametrize("tiny_blocks", [False, True])
def test_equals_brute_force(query, reference, tiny_blocks, monkeypatch, request):
    if tiny_blocks:
        request.getfixturevalue("small_blocks")
        monkeypatch.setattr(exact, "TILE_CELLS", 13)
        monkeypatch.setattr(labeller, "_QUERY_VALUES", 300)
    order, similarities = brute_force(query, reference)
    np.testing.assert_array_equal(neighbors_of(query, reference), order)
    np.testing.assert_allclose(query.obsm["scmap_neighbor_similarities"], similarities, atol=1e-6)


@pytest.mark.parametrize(("threshold", "n_agree"), [(None, 3), (0.8, 3), (None, 12)])
def test_published_rule(query, reference, threshold, n_agree):
    order, similarities = brute_force(query, reference, n_agree)
    types = reference.obs["label"].to_numpy(str)[order]
    assigned = (types == types[:, :1]).all(axis=1) & (similarities[:, 0] > (threshold or 0.5))
    with without_advice():
        scm.tl.project(query, reference, threshold=threshold, n_agree=n_agree)
    assert query.obs["scmap_label"].tolist() == np.where(assigned, types[:, 0], "unassigned").tolist()
    assert query.obs["scmap_nearest"].tolist() == types[:, 0].tolist()


def test_threshold_must_be_exceeded(query, reference):
    scm.tl.project(query, reference)
    with without_advice():
        scm.tl.project(query, reference, threshold=query.obs["scmap_similarity"].iloc[0])
    assert query.obs["scmap_reason"].iloc[0] == "low_similarity"


def test_another_study_equals_brute_force(study):
    reference, query = study("pancreas_baron"), study("pancreas_segerstolpe")
    scm.pp.dropout_features(reference)
    scm.tl.index_cells(reference, "label")
    with without_advice():
        scm.tl.project(query, reference)
    genes = query.uns["scmap"]["genes"]["matched"]
    assert set(genes) == set(reference.var_names[reference.var["scmap_feature"]].intersection(query.var_names))
    np.testing.assert_allclose(query.obsm["scmap_neighbor_similarities"], brute_force(query, reference)[1], atol=1e-6)


def test_ties_go_to_the_earlier_cell(query):
    once = dataset("toy_reference")
    twice = with_index(ad.concat([once, once], index_unique="-"), "cells")
    found = neighbors_of(query, twice)
    np.testing.assert_array_equal(found[:, 1::2], found[:, ::2] + once.n_obs)


def test_scores_are_the_best_cosine_of_each_type(query, reference):
    scm.tl.project(query, reference, store_scores=True)
    expected = pd.DataFrame(cosines(query, reference).T).groupby(reference.obs["label"].to_numpy(str)).max().T
    np.testing.assert_allclose(scm.get.similarities(query)[expected.columns], expected, atol=1e-5)


def test_empty_cells_and_a_tiny_reference(query, reference):
    x = dense(query.X)
    x[0] = 0
    query = with_matrix(query, x)
    with without_advice():
        scm.tl.index_cells(reference, "label", max_cells_per_type=1, transfer="label")
        found = neighbors_of(query, reference, n_agree=1)
    assert (found[0] == -1).all()
    assert query.obs["scmap_reason"].iloc[0] == "no_signal"
    assert pd.isna(query.obs["scmap_ref_label"].iloc[0])
    assert ((found[1:] >= 0).sum(axis=1) == reference.obs["label"].nunique()).all()
    np.testing.assert_array_equal(np.isnan(query.obsm["scmap_neighbor_similarities"]), found < 0)


def test_masks_give_rows_of_the_whole_objects(query, reference):
    kept, asked = np.arange(reference.n_obs) % 3 > 0, np.arange(query.n_obs) % 2 > 0
    scm.tl.index_cells(reference, "label", mask_obs=kept)
    found = neighbors_of(query, reference, mask_obs=asked)
    np.testing.assert_array_equal(found[asked], np.flatnonzero(kept)[brute_force(query, reference[kept])[0][asked]])
    assert (found[~asked] == -1).all()


def test_neighbours_are_the_same_cells_in_any_form_of_the_reference(query, reference):
    kept = np.arange(reference.n_obs) % 3 > 0
    scm.tl.index_cells(reference, "label", mask_obs=kept)
    expected = reference.obs_names.to_numpy()[neighbors_of(query, reference)]
    for other in (reference[::-1], reference[kept].copy(), scm.get.index(reference)):
        np.testing.assert_array_equal(other.obs_names.to_numpy()[neighbors_of(query, other)], expected)
        assert scm.get.neighbors(query)["neighbor"].tolist() == expected.ravel().tolist()


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
@pytest.mark.parametrize("change", [lambda n: np.arange(1, n), lambda n: np.r_[1, 1:n]])
def test_cutting_indexed_cells_is_an_error(query, reference, change):
    with pytest.raises(ValueError, match="cut out or repeated after indexing"):
        scm.tl.project(query, reference[change(reference.n_obs)].copy())


def test_transfer(query, reference):
    rng = np.random.default_rng(0)
    reference.obs["time"] = np.where(rng.random(reference.n_obs) < 0.1, np.nan, rng.random(reference.n_obs))
    reference.obs["donor"] = rng.choice(["a", "b", "c"], reference.n_obs)
    reference.uns["donor_colors"] = ["red", "green", "blue"]
    reference.obsm["X_umap"] = rng.random((reference.n_obs, 2))
    found = neighbors_of(query, reference, transfer=["time", "donor", "X_umap"])
    np.testing.assert_allclose(query.obs["scmap_ref_time"], np.nanmedian(reference.obs["time"].to_numpy()[found], 1))
    np.testing.assert_allclose(query.obsm["scmap_ref_X_umap"], np.median(reference.obsm["X_umap"][found], axis=1))
    donors = reference.obs["donor"].to_numpy()[found].tolist()
    assert query.obs["scmap_ref_donor"].tolist() == [max(row, key=row.count) for row in donors]
    assert list(query.uns["scmap_ref_donor_colors"]) == ["red", "green", "blue"]

    scm.tl.project(query, toy("centroids"))
    assert not [name for name in (*query.obs, *query.obsm, *query.uns) if "_ref_" in name or "neighbor" in name]


def test_neighbours_without_a_category_do_not_vote(query, reference):
    reference.obs["donor"] = pd.Categorical(np.random.default_rng(0).choice(["a", "b", *[None] * 6], reference.n_obs))
    found = neighbors_of(query, reference, transfer="donor")
    known = [[donor for donor in row if pd.notna(donor)] for row in reference.obs["donor"].to_numpy()[found]]
    expected = [max(row, key=row.count, default="none") for row in known]
    assert query.obs["scmap_ref_donor"].astype(object).fillna("none").tolist() == expected


def test_without_types_there_are_neighbours_and_no_labels(query, reference):
    expected = neighbors_of(query, reference)
    scm.tl.index_cells(reference)
    np.testing.assert_array_equal(neighbors_of(query, reference), expected)
    assert [name for name in query.obs if name.startswith("scmap")] == ["scmap_similarity"]
    with pytest.raises(KeyError, match="no groupby"):
        scm.tl.vote(query, "label")


def test_out_returns_the_neighbours_too(query, reference):
    table = scm.tl.project(query, reference, n_neighbors=2, out=True)
    assert not query.obsm
    np.testing.assert_array_equal(
        table[["scmap_neighbors_1", "scmap_neighbors_2"]], brute_force(query, reference, 2)[0]
    )


@pytest.mark.parametrize("container", ["csc", "backed-csr", "lazyzarr-csr", "dask-dense"])
def test_containers(query, reference, container, tmp_path):
    other = with_index(in_container(dataset("toy_reference"), container, tmp_path), "cells")
    np.testing.assert_array_equal(
        neighbors_of(in_container(query, container, tmp_path), other), neighbors_of(query, reference)
    )


def test_lazily_read_index(query, reference, tmp_path):
    lazy = read_lazily(save(reference, tmp_path / "reference.zarr"))
    np.testing.assert_array_equal(neighbors_of(query, lazy, transfer="label"), neighbors_of(query, reference))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_neighbors": 0}, ValueError, "at least 1"),
        ({"n_neighbors": 10**6}, ValueError, "limit"),
        ({"transfer": "nothing"}, KeyError, "neither"),
        ({"transfer": [1]}, TypeError, "must be names"),
        ({"approximate": True, "store_scores": True}, ValueError, "Choose one"),
    ],
)
def test_bad_arguments(query, reference, options, error, message):
    with pytest.raises(error, match=message):
        scm.tl.project(query, reference, **options)
    assert "scmap" not in query.uns


def test_transfer_needs_a_cell_index(query):
    with pytest.raises(ValueError, match="index_cells"):
        scm.tl.project(query, toy("centroids"), transfer="label")


def simulated(n_cells, seed):
    profiles = np.random.default_rng(0).lognormal(0, 1, (30, 201))
    rng = np.random.default_rng(seed)
    types = rng.integers(len(profiles), size=n_cells)
    adata = ad.AnnData(sparse.csr_matrix(rng.poisson(profiles[types]).astype(np.float32)))
    adata.var_names = [f"G{gene}" for gene in range(adata.n_vars)]
    adata.obs["label"] = pd.Categorical(types)
    return adata


def test_approximate_search_finds_the_exact_neighbours(monkeypatch):
    pytest.importorskip("faiss")
    reference, query = simulated(12_000, 1), simulated(1_500, 2)
    scm.tl.index_cells(reference, "label", mask=reference.var_names)
    truth = neighbors_of(query, reference)
    make = labeller.CellLabeller  # as dask sends it to a worker
    monkeypatch.setattr(labeller, "CellLabeller", lambda *parts: make(*pickle.loads(pickle.dumps(parts))))
    found = neighbors_of(query, reference, approximate=True)
    recall = (found[:, :, None] == truth[:, None, :]).any(axis=2).mean()
    learned = query.uns["scmap"]["learned"]
    assert recall >= 0.95
    assert learned["n_probes"] < learned["n_lists"]
    assert learned["recall"] == pytest.approx(recall, abs=0.02)
    assert (np.diff(query.obsm["scmap_neighbor_similarities"]) <= 0).all()


def test_approximate_search_on_real_data():
    pytest.importorskip("faiss")
    names = ("pbmc_3k", "pbmc_zheng", "pbmc_kang_ctrl", "pbmc_kang_stim", "pancreas_baron")
    cells = ad.concat([dataset(name) for name in names], index_unique="-")
    held_out = np.arange(cells.n_obs) % 10 == 0
    scm.pp.dropout_features(cells)
    index, query = scm.tl.index_cells(cells, mask_obs=~held_out, out=True), cells[held_out].copy()
    truth, found = neighbors_of(query, index), neighbors_of(query, index, approximate=True)
    learned = query.uns["scmap"]["learned"]
    recall = (found[:, :, None] == truth[:, None, :]).any(axis=2).mean()
    assert recall >= 0.95
    assert learned["n_probes"] < learned["n_lists"] / 3
