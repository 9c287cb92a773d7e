"""What R has no values for: conversions, options, odd input, and the selectors' plots."""

from types import SimpleNamespace

import anndata as ad
import numpy as np
import pandas as pd
import psutil
import pytest
import scanpy as sc
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import scanpy_scmap as scm
from scanpy_scmap._arguments import DROPOUT_SELECTORS, VARIATION_SELECTORS
from scanpy_scmap._expression import by_gene
from scanpy_scmap._features.curves import fit_exponential
from scanpy_scmap._features.selectors import SELECTORS
from tests.containers import in_container, save
from tests.helpers import dataset, dense, logged, with_matrix, without_advice

DROPOUT = ["m3drop", "danb"]
METHODS = [*DROPOUT, "brennecke", "danb_variance", "gini", "pca", "correlation", "consensus", "random"]


@pytest.fixture
def counts():
    return dataset("toy_reference")


def select(adata, method, *, out=True, **options):
    return (scm.pp.dropout_features if method in DROPOUT else scm.pp.variable_features)(
        adata, method=method, out=out, **options
    )


def normalised(adata):
    x = dense(adata.X).astype(float)
    return x / x.sum(axis=1, keepdims=True) * np.median(x.sum(axis=1))


def assert_same_scores(actual, expected, method):
    # Rounding moves ties between normalised values, and so ranks.
    tolerance = {"correlation": {"atol": 2e-3}, "consensus": {"atol": 2}}.get(method, {"rtol": 1e-5, "atol": 1e-7})
    assert expected["scmap_score"].nunique() > 1
    assert_allclose(actual["scmap_score"], expected["scmap_score"], **tolerance)


def test_the_selectors_are_exactly_those_that_the_arguments_offer():
    assert sorted(SELECTORS) == sorted([*DROPOUT_SELECTORS, *VARIATION_SELECTORS]) == sorted(["linear", *METHODS])


@pytest.mark.parametrize("method", METHODS)
def test_counts_normalised_values_and_logs_agree(counts, method):
    expected, values = select(counts, method), with_matrix(counts, normalised(counts))
    for variant in (values, logged(values, None, 2), logged(values, None, np.e)):
        assert_same_scores(select(variant, method), expected, method)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("container", ["dense", "backed-csc", "lazyzarr-csr"])
def test_containers_and_batches(counts, method, container, tmp_path, monkeypatch):
    expected = select(counts, method)
    monkeypatch.setattr(by_gene, "BYTES_PER_PASS", 200_000)
    assert_same_scores(select(in_container(counts, container, tmp_path), method), expected, method)


@pytest.mark.parametrize("method", METHODS)
def test_empty_cells_and_undetected_genes_take_no_part(counts, method):
    var = pd.DataFrame(index=[*counts.var_names, "silent"])
    padded = select(ad.AnnData(np.pad(dense(counts.X), ((0, 5), (0, 1))), var=var), method)
    assert_same_scores(padded[:-1], select(counts, method), method)
    assert np.isnan(padded["scmap_rank"].iloc[-1])


@pytest.mark.parametrize("method", METHODS)
def test_flags_feed_an_index(counts, method):
    select(counts, method, n_top_genes=200, key_added=method, out=False)
    with without_advice():
        index = scm.tl.index_centroids(counts, "label", key=method, out=True)
    assert list(index.var_names) == list(counts.var_names[counts.var[f"{method}_rank"] <= 200])


def test_selections_sit_side_by_side_and_are_saved(counts, tmp_path):
    counts = logged(counts, 1e4, np.e)
    for method in ("gini", "brennecke"):
        select(counts, method, key_added=method, out=False)
        select(counts, method, out=False)
    assert "scmap_gini" not in counts.var
    counts = ad.read_h5ad(save(counts, tmp_path / "selected.h5ad"))
    flags = counts.var["gini_feature"].to_numpy()
    sc.pp.pca(counts, n_comps=3, mask=flags)
    assert_array_equal(counts.varm["PCs"].any(axis=1), flags)
    assert_array_equal(counts.var["scmap_feature"], counts.var["brennecke_feature"])


def test_corrections(counts):
    bh, bonferroni = (select(counts, "m3drop", fdr=0.05, correction=name).dropna() for name in ("bh", "bonferroni"))
    assert_allclose(bh["scmap_qval"], stats.false_discovery_control(bh["scmap_pval"]))
    assert_array_equal(bonferroni["scmap_feature"], bonferroni["scmap_pval"] < 0.05 / len(bonferroni))
    assert_allclose(bonferroni["scmap_qval"], (bonferroni["scmap_pval"] * len(bonferroni)).clip(upper=1))
    chosen = bh[bh["scmap_feature"]].sort_values("scmap_rank")
    assert chosen["scmap_rank"].max() == len(chosen) > bonferroni["scmap_feature"].sum()
    assert chosen["scmap_score"].is_monotonic_decreasing


def test_consensus_is_the_mean_of_seven_ranks(counts):
    tables = {method: select(counts, method).dropna(subset="scmap_score") for method in METHODS[:-1]}
    ranks = [
        stats.rankdata(-tables[m]["scmap_score"], "ordinal") for m in ("m3drop", "brennecke", "pca", "correlation")
    ]
    ranks += [stats.rankdata(tables[m]["scmap_rank"]) for m in ("danb", "danb_variance", "gini")]
    assert_allclose(tables["consensus"]["scmap_score"], np.mean(ranks, axis=0))


@pytest.mark.parametrize(("direction", "signs"), [("positive", [1]), ("negative", [-1]), ("both", [1, -1])])
def test_correlation_directions(counts, direction, signs):
    correlations = stats.spearmanr(normalised(counts)[:, :60]).statistic - np.eye(60)
    ours = select(counts, "correlation", direction=direction, mask=counts.var_names[:60])["scmap_score"][:60]
    assert_allclose(ours, sum((sign * correlations).max(axis=1) for sign in signs), atol=2e-3)


def test_spike_ins_measure_the_noise():
    """Every gene varies biologically, which only spike-ins can reveal."""
    rng = np.random.default_rng(0)
    means, is_spike = np.exp(rng.uniform(-1, 6, 500)), np.arange(500) < 200
    shapes = np.where(is_spike, 10, 0.8)
    adata = ad.AnnData(rng.poisson(rng.gamma(shapes, means / shapes, (400, 500))), var={"spike": is_spike})
    select(adata, "brennecke", spike_ins="spike", scale="linear", out=False)
    fit = adata.uns["scmap"]["features"]
    assert_allclose([fit["a0"], fit["a1"]], [0.1, 1], rtol=0.1)
    assert adata.var["scmap_pval"][is_spike].isna().all()
    assert adata.var["scmap_feature"][~is_spike].mean() > 0.95
    assert [len(points.get_offsets()) for points in scm.pl.mean_variance(adata, show=False).collections][-1] == 200


def test_few_spike_ins_get_a_warning(counts):
    highest = counts.var_names[np.argsort(dense(counts.X).sum(axis=0))[-12:]]
    with pytest.warns(scm.ScmapWarning, match="rests on only 12 controls"):
        select(counts, "brennecke", spike_ins=highest)


def test_the_exponential_curve_recovers_its_rate():
    mean = np.linspace(0.1, 6, 50)
    assert fit_exponential(mean, np.exp(-0.07 * mean**2)).rate == pytest.approx(0.07)


def test_fractional_counts_are_rounded_up(counts):
    fractional = with_matrix(counts, dense(counts.X) * np.random.default_rng(0).uniform(0.5, 1, counts.shape))
    rounded = with_matrix(counts, np.ceil(fractional.X))
    assert_same_scores(select(fractional, "danb", scale="counts"), select(rounded, "danb"), "danb")
    with pytest.raises(ValueError, match=r"cannot be recovered.*scale='counts'"):
        select(with_matrix(counts, fractional.X * 37), "danb")


def test_counts_corrected_for_collisions_are_recognised_and_rounded_up(study, caplog):
    fractional = study("pancreas_muraro")
    ours = select(fractional, "danb")
    assert "Took the values for fractional counts, and rounded them up." in caplog.messages
    assert_same_scores(ours, select(fractional, "danb", scale="counts"), "danb")


def test_values_kept_to_two_decimals_are_no_counts(counts):
    x = np.round(dense(counts.X) * np.random.default_rng(0).lognormal(0, 1, counts.shape), 2)
    x[:, 0] = 0.01
    with pytest.raises(ValueError, match="cannot be recovered"):
        scm.tl.fit_danb(with_matrix(counts, x))


def test_a_layer_of_counts_is_preferred_where_counts_are_needed(counts):
    both = logged(counts)
    both.layers["counts"] = counts.X
    scm.tl.fit_danb(both)
    assert both.uns["scmap"]["danb"]["input"]["matrix"] == "layers.counts"


def test_rpkm_are_no_counts(study):
    with pytest.raises(ValueError, match="cannot be recovered"):
        scm.tl.fit_danb(study("embryo_yan"))


@pytest.mark.parametrize("method", DROPOUT)
def test_a_matrix_without_zeros(counts, method):
    with pytest.raises(ValueError, match="no such zeros"):
        select(with_matrix(counts, dense(counts.X) + 1), method)


def test_random_genes_follow_the_seed(counts):
    first, again, other = (select(counts, "random", rng=seed)["scmap_feature"] for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("gini", {"fdr": 0.1}),
        ("danb", {"fdr": 0.1, "n_top_genes": 5}),
        ("pca", {"spike_ins": ["G000"]}),
        ("pca", {"components": [0]}),
    ],
)
def test_options_that_would_do_nothing(counts, method, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        select(counts, method, **options)


@pytest.mark.parametrize(("clip", "limit"), [(None, np.inf), (True, np.sqrt(128)), (2, 2)])
def test_poisson_residuals_and_clipping(counts, clip, limit):
    x = dense(counts.X)
    mean = np.outer(x.sum(axis=1), x.sum(axis=0)) / x.sum()
    expected = np.clip((x - mean) / np.sqrt(np.where(mean > 0, mean, 1)), -limit, limit)
    assert_allclose(scm.pp.pearson_residuals(counts, model="poisson", clip=clip, out=True), expected, atol=1e-5)


@pytest.mark.usefixtures("small_blocks")
def test_residuals_of_some_genes_and_cells(counts):
    genes, cells = np.arange(900) % 7 == 0, np.arange(128) % 3 > 0
    expected = scm.pp.pearson_residuals(counts[cells].copy(), out=True).to_numpy()
    scm.pp.pearson_residuals(counts, mask=genes, mask_obs=cells)
    layer = counts.layers["pearson_residuals"]
    assert layer.nnz == 128 * genes.sum()
    assert_allclose(layer.toarray()[cells], expected * genes, atol=1e-6)
    assert np.isnan(layer.toarray()[~cells][:, genes]).all()


def test_residuals_from_a_fuller_raw(counts):
    expected = scm.pp.pearson_residuals(counts, out=True)
    counts.raw = counts.copy()
    cut = counts[:, ::-3].copy()
    scm.pp.pearson_residuals(cut)
    assert_allclose(cut.layers["pearson_residuals"], expected[cut.var_names])


def test_what_would_not_fit_is_refused_with_its_size(counts, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1000))
    with pytest.raises(MemoryError, match=r"128 cells x 900 genes would take .*B.*mask"):
        scm.pp.pearson_residuals(counts)
    with pytest.raises(MemoryError, match="cannot stream"):
        select(counts, "correlation")
    assert "pearson_residuals" not in counts.layers


@pytest.mark.parametrize(("method", "curve"), [("linear", "Linear"), ("m3drop", "Michaelis"), ("danb", "DANB")])
def test_each_method_has_its_own_curve(counts, method, curve):
    scm.pp.dropout_features(counts, method=method)
    ax = scm.pl.dropout_curve(counts, show=False)
    [line] = ax.lines
    assert line.get_label().startswith(curve)
    assert_allclose(ax.collections[1].get_offsets()[:, 0], counts.var["scmap_mean"][counts.var["scmap_feature"]])


def test_overlaid_curves(counts):
    scm.pp.dropout_features(counts, method="m3drop")
    ax = scm.pl.dropout_curve(counts, fits=["logistic", "exponential", "michaelis_menten"], show=False)
    assert [line.get_label().partition(",")[0] for line in ax.lines] == ["Michaelis-Menten", "Logistic", "Exponential"]
    (x, y), k = ax.lines[0].get_data(), counts.uns["scmap"]["features"]["k"]
    assert_allclose(y, k / (k + x))


def test_the_fit_check_plot(counts):
    with pytest.raises(KeyError, match=r"tl\.fit_danb"):
        scm.pl.danb_fit(counts)
    scm.tl.fit_danb(counts)
    _, by_cell = scm.pl.danb_fit(counts, show=False)
    x = dense(counts.X)
    assert_array_equal(by_cell.collections[0].get_offsets()[:, 1], (x[:, x.any(axis=0)] == 0).sum(axis=1))
