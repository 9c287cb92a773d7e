"""Clusters and marker genes."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.cluster import hierarchy

import scanpy_scmap as scm
from scanpy_scmap._expression import by_gene
from scanpy_scmap._groups import rank_sums, ward
from tests.containers import OUT_OF_CORE, in_container
from tests.helpers import dataset, dense, golden, logged, with_matrix
from tests.simulated_types import marker_names, simulate

DATA = {"toy": "toy_reference", "deng": "embryo_deng"}


def with_r_clusters(name):
    adata = dataset(DATA[name])
    adata.obs["r"] = golden(f"m3drop_{name}_cells")["heatmap_cluster"].astype(str)
    return adata


def m3drop_genes(name):
    """The genes that R selects."""
    pval = golden(f"m3drop_{name}_genes")["m3drop_pval"]
    return list(pval.index[stats.false_discovery_control(pval) < 0.01])


def assert_same_partition(first, second):
    assert np.array_equal(pd.factorize(np.asarray(first))[0], pd.factorize(np.asarray(second))[0])


def small(x, groups):
    obs = pd.DataFrame({"group": groups}, index=[f"cell{i}" for i in range(len(groups))])
    return ad.AnnData(np.asarray(x, float), obs=obs, var=pd.DataFrame(index=[f"g{i}" for i in range(len(x[0]))]))


@pytest.fixture
def toy():
    return dataset("toy_reference")


@pytest.mark.parametrize("name", DATA)
def test_clusters_match_r(name):
    adata = with_r_clusters(name)
    scm.tl.cluster_cells(adata, 4, mask=m3drop_genes(name))
    assert_same_partition(adata.obs["scmap_cluster"], adata.obs["r"])


@pytest.mark.parametrize("name", DATA)
def test_markers_match_r(name):
    expected = golden(f"m3drop_{name}_genes")
    markers = scm.tl.auc_markers(with_r_clusters(name), "r").loc[expected.index]
    np.testing.assert_array_equal(markers["group"].astype(float), expected["marker_cluster"].astype(float))
    np.testing.assert_allclose(markers["auc"], expected["marker_auc"], atol=2e-3)
    np.testing.assert_allclose(np.log(markers["pval"]), np.log(expected["marker_pval"]), rtol=0.02, atol=0.02)


def test_planted_markers_mark_the_clusters_of_their_types():
    cells = simulate({0: 30, 1: 30, 2: 30})
    scm.pp.dropout_features(cells, method="m3drop")
    scm.tl.cluster_cells(cells, 3)
    assert_same_partition(cells.obs["scmap_cluster"], cells.obs["label"])
    markers = scm.tl.auc_markers(cells, "scmap_cluster")
    for number in range(3):
        best = markers[markers["group"] == cells.obs["scmap_cluster"].iloc[30 * number]]
        assert set(best.index[: len(marker_names(number))]) == set(marker_names(number))


def test_sox2_and_cdx2_mark_the_two_blastocyst_clusters():
    deng = dataset("embryo_deng")
    scm.tl.cluster_cells(deng, 4, mask=m3drop_genes("deng"))
    markers = scm.tl.auc_markers(deng, "scmap_cluster")
    inner, outer = markers.loc[["Sox2", "Cdx2"], "group"]
    assert inner != outer
    stages = deng.obs.loc[deng.obs["scmap_cluster"].isin([inner, outer]), "cell_type"]
    assert stages.str.contains("blast").all()
    assert markers[markers["group"] == inner].index.get_loc("Sox2") + 1 == 181


@pytest.mark.parametrize("n_clusters", [1, 2, 7, 40])
def test_clusters_are_scipys(reference, n_clusters, monkeypatch):
    monkeypatch.setattr(ward, "_BAND_ROWS", 17)
    x = dense(reference.X).astype(float)
    x *= np.median(x.sum(axis=1)) / x.sum(axis=1, keepdims=True)
    tree = hierarchy.linkage(np.log2(1 + x[:, reference.var["scmap_feature"]]), "ward")
    clusters = scm.tl.cluster_cells(reference, n_clusters, out=True)
    assert_same_partition(clusters, hierarchy.fcluster(tree, n_clusters, "maxclust"))
    assert clusters.iloc[hierarchy.leaves_list(tree)].cat.codes.is_monotonic_increasing
    assert "scmap_cluster" not in reference.obs


@pytest.mark.parametrize("n_clusters", [1, 3, 6])
def test_identical_and_empty_cells_still_give_that_many_clusters(n_clusters):
    adata = small([[1, 2]] * 4 + [[0, 0]] * 2, ["a"] * 6)
    assert scm.tl.cluster_cells(adata, n_clusters, mask=["g0", "g1"], out=True).nunique() == n_clusters


def test_clusters_of_some_cells_replace_the_last_and_survive_saving(reference, tmp_path):
    scm.tl.cluster_cells(reference, 5)
    reference.uns["scmap_cluster_colors"] = ["red"] * 5
    chosen = np.arange(reference.n_obs) % 2 == 0
    scm.tl.cluster_cells(reference, 2, mask_obs=chosen)
    assert "scmap_cluster_colors" not in reference.uns
    reference.write_h5ad(tmp_path / "saved.h5ad")
    clusters = ad.read_h5ad(tmp_path / "saved.h5ad").obs["scmap_cluster"]
    assert clusters[~chosen].isna().all()
    assert clusters[chosen].tolist() == scm.tl.cluster_cells(reference[chosen], 2, out=True).tolist()


@pytest.mark.parametrize("n_clusters", [0, 2.5, None, 10**6])
def test_bad_numbers_of_clusters(reference, n_clusters):
    with pytest.raises(ValueError, match="n_clusters"):
        scm.tl.cluster_cells(reference, n_clusters)


def test_clustering_needs_genes(toy):
    with pytest.raises(ValueError, match="dropout_features"):
        scm.tl.cluster_cells(toy, 2)


def test_clustering_refuses_past_its_limit():
    adata = ad.AnnData(sparse.csr_matrix(np.ones((20_001, 2), np.float32)))
    with pytest.raises(ValueError, match=r"limited to 20,000 cells; there are 20,001.*mask_obs"):
        scm.tl.cluster_cells(adata, 2, mask=[True, True])
    assert not adata.uns


@pytest.mark.parametrize("zeros", [0, 0.7])
def test_markers_are_scipys(zeros):
    rng = np.random.default_rng(0)
    x = rng.integers(1, 6, (90, 60)) * 10.5 * (rng.random((90, 60)) >= zeros)
    groups = rng.choice(["a", "b/c", "unassigned"], 90)
    groups[0] = "one cell"
    markers = scm.tl.auc_markers(small(x, groups), "group")
    assert markers["auc"].dropna().is_monotonic_decreasing
    assert markers["group"].notna().sum() > 50
    mean_ranks = pd.DataFrame(stats.rankdata(x, axis=0)).groupby(groups).mean()
    for gene, found in markers.dropna().iterrows():
        column, inside = int(gene[1:]), groups == found["group"]
        test = stats.mannwhitneyu(x[inside, column], x[~inside, column], method="asymptotic")
        assert found["group"] == mean_ranks[column].idxmax()
        assert found["auc"] == pytest.approx(test.statistic / inside.sum() / (~inside).sum())
        assert found["pval"] == pytest.approx(test.pvalue)
    np.testing.assert_allclose(markers["qval"].dropna(), stats.false_discovery_control(markers["pval"].dropna()))


def test_undetected_constant_and_tied_genes_mark_nothing():
    x = [[0, 2, 5, 9], [0, 2, 5, 1], [0, 2, 5, 1], [0, 2, 0, 1]]
    markers = scm.tl.auc_markers(small(x, ["a", "b", "b", "c"]), "group", scale="linear")
    assert markers.iloc[0][["group", "auc"]].tolist() == ["a", 1]
    assert list(markers.index) == ["g3", "g0", "g1", "g2"]
    assert markers.iloc[1:].isna().all(axis=None)
    only_those = scm.tl.auc_markers(small(x, ["a", "b", "b", "c"]), "group", scale="linear", mask=["g0"])
    assert only_those.isna().all(axis=None)


def test_equal_shares_of_different_totals_tie():
    multiples = np.arange(1, 50)
    markers = scm.tl.auc_markers(small(np.outer(multiples, [1, 2, 4]), (multiples % 2).astype(str)), "group")
    assert markers["group"].isna().all()


def test_markers_of_logs_are_those_of_counts(toy):
    pd.testing.assert_frame_equal(scm.tl.auc_markers(logged(toy), "label"), scm.tl.auc_markers(toy, "label"))


@pytest.mark.parametrize("container", ["dense", "csc", *OUT_OF_CORE])
def test_same_results_from_any_container_in_batches(toy, container, tmp_path, monkeypatch):
    genes = list(toy.var_names[::5])
    markers, clusters = scm.tl.auc_markers(toy, "label"), scm.tl.cluster_cells(toy, 4, mask=genes, out=True)
    monkeypatch.setattr(by_gene, "BYTES_PER_PASS", 8 * toy.X.nnz // 3)
    monkeypatch.setattr(by_gene, "_VALUES_PER_TASK", 5000)
    other = in_container(toy, container, tmp_path)
    pd.testing.assert_frame_equal(scm.tl.auc_markers(other, "label"), markers, check_index_type=False)
    scm.tl.cluster_cells(other, 4, mask=genes)
    assert np.asarray(other.obs["scmap_cluster"]).tolist() == clusters.tolist()


def test_markers_ignore_blocks_threads_and_gene_order(toy, request):
    expected = scm.tl.auc_markers(toy, "label", n_jobs=1).sort_index()
    request.getfixturevalue("small_blocks")
    pd.testing.assert_frame_equal(scm.tl.auc_markers(toy[:, ::-1], "label", n_jobs=3).sort_index(), expected)


def test_markers_hold_one_batch_at_a_time(toy, monkeypatch):
    held, rank_genes = [], rank_sums._rank_genes
    monkeypatch.setattr(by_gene, "BYTES_PER_PASS", 8 * 4000)
    monkeypatch.setattr(rank_sums, "_rank_genes", lambda *parts: held.append(len(parts[1])) or rank_genes(*parts))
    scm.tl.auc_markers(toy, "label")
    assert max(held) <= 4000 + toy.n_obs
    assert sum(held) == toy.X.nnz


def test_markers_leave_out_unlabelled_and_masked_cells(toy):
    kept = np.arange(toy.n_obs) % 3 > 0
    expected = scm.tl.auc_markers(toy[kept].copy(), "label")
    pd.testing.assert_frame_equal(scm.tl.auc_markers(toy, "label", mask_obs=kept), expected)
    toy.obs["label"] = toy.obs["label"].where(kept)
    pd.testing.assert_frame_equal(scm.tl.auc_markers(toy, "label"), expected)


def test_markers_of_some_genes_with_symbols(toy):
    toy.var["name"] = toy.var_names + "x"
    genes = list(toy.var_names[10:20])
    markers = scm.tl.auc_markers(toy, "label", mask=genes, gene_symbols="name")
    assert (markers["symbol"] == markers.index + "x").all()
    np.testing.assert_array_equal(markers.loc[genes, "auc"], scm.tl.auc_markers(toy, "label").loc[genes, "auc"])


def test_markers_refuse_one_group_and_nan(toy):
    with pytest.raises(ValueError, match="at least two groups"):
        scm.tl.auc_markers(toy[toy.obs["label"] == toy.obs["label"].iloc[0]], "label")
    x = dense(toy.X).astype(float)
    x[5, 7] = np.nan
    with pytest.raises(ValueError, match=toy.var_names[7]):
        scm.tl.auc_markers(with_matrix(toy, x), "label")
