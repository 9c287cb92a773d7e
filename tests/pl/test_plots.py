"""The plots of labels, indexes and expression, and the composition table. Assertions are on artists."""

import io
from functools import partial
from itertools import combinations

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.legend import Legend
from scipy import sparse, stats
from scipy.cluster import hierarchy

import scanpy_scmap as scm
from scanpy_scmap._expression.labels import UNASSIGNED_COLOR
from scanpy_scmap.pl._heatmap_figure import branches
from tests.containers import in_container
from tests.helpers import dataset, dense, indexed, without_advice

LABEL_PLOTS = {
    "sankey": partial(scm.pl.sankey, groupby="label"),
    "confusion": partial(scm.pl.confusion, groupby="label"),
    "similarity": scm.pl.similarity,
    "stacked": partial(scm.pl.composition, sample="donor", condition="condition"),
    "by_type": partial(scm.pl.composition, sample="donor", condition="condition", kind="by_type"),
    "overall": scm.pl.composition,
}
REFERENCE_PLOTS = {
    "centroids": scm.pl.centroid_heatmap,
    "expression": partial(scm.pl.expression_heatmap, groupby="label"),
}
ALL_PLOTS = LABEL_PLOTS | REFERENCE_PLOTS


def with_samples(adata):
    adata.obs["donor"] = pd.Categorical(np.arange(adata.n_obs) % 3)
    adata.obs["condition"] = np.where(np.arange(adata.n_obs) % 2, "treated", "control")
    return adata


@pytest.fixture
def labelled(query, reference):
    scm.tl.project(query, reference)
    assert 0 < (query.obs["scmap_label"] == "unassigned").mean() < 1
    return with_samples(query)


@pytest.fixture(scope="module")
def forty():
    """Forty types with long and awkward names, projected on themselves."""
    rng = np.random.default_rng(0)
    types = np.repeat(np.arange(40), rng.integers(4, 30, 40))
    names = np.array([f"_CD{i}+ $a_^$ tissue-resident memory T cell, αβ/γδ {i}" for i in range(40)])
    x = rng.poisson(rng.lognormal(0, 1.5, (40, 300))[types]).astype(np.float32)
    obs = pd.DataFrame({"label": pd.Categorical.from_codes(types, names)}, index=np.arange(len(x)).astype(str))
    adata = indexed(ad.AnnData(x, obs=obs, var=pd.DataFrame(index=[f"GENE{i}" for i in range(300)])))
    scm.tl.project(adata, adata)
    scm.tl.project(adata, adata, threshold=float(adata.obs["scmap_similarity"].quantile(0.1)))
    return with_samples(adata)


def texts(artists):
    return [artist.get_text() for artist in artists]


def bare(names):
    """Without the number of cells."""
    return [name.rpartition(" (")[0] for name in texts(names)]


def fill_colors(ax):
    return {to_hex(color) for collection in ax.collections for color in collection.get_facecolors()}


def legends(ax):
    return [child for child in ax.get_children() if isinstance(child, Legend)]


@pytest.mark.parametrize("name", ALL_PLOTS)
def test_forty_long_names_neither_overlap_nor_leave_the_figure(forty, name):
    ax = ALL_PLOTS[name](forty, show=False)
    ax.figure.savefig(io.BytesIO(), format="svg" if name == "sankey" else "raw")
    ax.figure.draw_without_rendering()
    runs = [ax.get_xticklabels(), *(axes.get_yticklabels() for axes in (ax, *ax.child_axes))]
    runs += [legend.get_texts() for legend in legends(ax)]
    assert max(sum("tissue" in text for text in texts(run)) for run in runs) >= 38
    for run in runs:
        names = [text for text in run if "tissue" in text.get_text() or "GENE" in text.get_text()]
        boxes = [text.get_window_extent().padded(-0.5) for text in names]
        assert all(text.get_fontsize() >= 7 for text in names)
        assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
        assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


@pytest.mark.parametrize("name", ALL_PLOTS)
def test_ax_and_show(labelled, reference, name, monkeypatch):
    shown, adata = [], labelled if name in LABEL_PLOTS else reference
    monkeypatch.setattr(plt, "show", lambda: shown.append(True))
    figure, (first, second) = plt.subplots(1, 2, figsize=(5, 2))
    before = set(adata.uns), adata.obs.copy()
    assert ALL_PLOTS[name](adata, ax=first) is first
    assert (first.has_data(), second.has_data(), plt.get_fignums(), shown) == (True, False, [figure.number], [])
    assert ALL_PLOTS[name](adata, show=True) is None
    assert shown == [True]
    assert set(adata.uns) == before[0]
    pd.testing.assert_frame_equal(adata.obs, before[1])


@pytest.mark.parametrize("name", [name for name in LABEL_PLOTS if name != "by_type"])
def test_the_objects_colours_and_grey(labelled, name):
    colors = ["#110000", "#002200", "#000033", "#440044"]
    labelled.uns["scmap_label_colors"] = [*colors, "#ff0000"]
    given = labelled.obs["scmap_label"].cat.codes.unique()
    expected = {[*colors, UNASSIGNED_COLOR][code] for code in given}
    assert expected <= fill_colors(LABEL_PLOTS[name](labelled, show=False)) <= {*colors, UNASSIGNED_COLOR}


@pytest.mark.parametrize("case", ["subset", "one cell", "all unassigned", "masked", "concatenated", "lazy"])
def test_label_plots_after_what_users_do(labelled, reference, case, tmp_path):
    with without_advice():
        if case == "all unassigned":
            scm.tl.project(labelled, reference, threshold=1)
        if case == "masked":
            scm.tl.project(labelled, reference, mask_obs=np.arange(labelled.n_obs) < 40)
    adata = {
        "subset": lambda: labelled[labelled.obs["scmap_label"] == labelled.obs["scmap_label"].cat.categories[1]],
        "one cell": lambda: labelled[:1],
        "concatenated": lambda: ad.concat([labelled, labelled], index_unique="-"),
        "lazy": lambda: in_container(labelled, "lazyzarr-csr", tmp_path),
    }.get(case, lambda: labelled)()
    n_cells = {"masked": 40}.get(case, adata.n_obs)
    assert scm.get.composition(adata, "donor")["n_cells"].sum() == n_cells
    assert all(plot(adata, show=False).has_data() for plot in LABEL_PLOTS.values())


@pytest.mark.parametrize("name", LABEL_PLOTS)
def test_without_a_projection(labelled, name):
    with pytest.raises(KeyError, match="key: 'scmap'"):
        LABEL_PLOTS[name](labelled, key="other")


def test_columns_that_are_missing_or_cover_other_cells(labelled, reference):
    with pytest.raises(KeyError, match=r"sample='donr'.*'donor'"):
        scm.get.composition(labelled, "donr")
    first = np.arange(labelled.n_obs) < 40
    scm.tl.project(labelled, reference, mask_obs=first)
    labelled.obs["rest"] = labelled.obs["label"].where(~first)
    for plot in (scm.pl.sankey, scm.pl.confusion, scm.pl.composition):
        with pytest.raises(ValueError, match="rest"):
            plot(labelled, "rest")
    with pytest.raises(ValueError, match="rest"):
        scm.pl.similarity(labelled, groupby="rest")


@pytest.mark.parametrize("normalize", [False, True])
def test_confusion_is_the_cross_table(labelled, normalize):
    ax = scm.pl.confusion(labelled, "label", normalize=normalize, show=False)
    table = pd.crosstab(labelled.obs["label"], labelled.obs["scmap_label"], normalize=normalize and "index")
    columns = texts(ax.get_xticklabels())
    expected = table.loc[bare(ax.get_yticklabels()), columns] * (100 if normalize else 1)
    np.testing.assert_allclose(sum(image.get_array().filled(0) for image in ax.images), expected)
    assert columns[-1] == "unassigned"
    assert texts(ax.texts) == [f"{value:.0f}" for value in expected.to_numpy().ravel() if value > 0.5]
    on_dark = [value > 0.6 * ax.images[0].get_clim()[1] for value in expected.to_numpy().ravel() if value > 0.5]
    assert [text.get_color() == "white" for text in ax.texts] == on_dark


def test_labels_are_ordered_along_the_diagonal(forty):
    forty.obs["reversed"] = pd.Categorical(39 - forty.obs["label"].cat.codes)
    shares = scm.pl.confusion(forty, "reversed", show=False).images[0].get_array().filled(0)
    assert (np.diff(shares[:, :-1].argmax(axis=0)) > 0).all()


def test_labels_stand_at_the_groups_of_their_names_along_the_diagonal():
    obs = pd.DataFrame({"own": list("aaabbb"), "scmap_label": list("bbaaab")}, index=list("uvwxyz"), dtype="category")
    ax = scm.pl.confusion(ad.AnnData(obs=obs), "own", show=False)
    assert texts(ax.get_xticklabels()) == bare(ax.get_yticklabels()) == ["a", "b"]


def test_sankey_is_to_scale(labelled):
    ax = scm.pl.sankey(labelled, "label", show=False)
    table = pd.crosstab(labelled.obs["label"], labelled.obs["scmap_label"])
    table = table.loc[bare(ax.get_yticklabels()), bare(ax.child_axes[0].get_yticklabels())].to_numpy()
    left, right = ax.containers
    cell = left[0].get_height() / table[0].sum()
    drawn = np.zeros(table.shape)
    for ribbon in ax.collections[0].get_paths():
        start, end = (ribbon.vertices[[0, 7], 1], ribbon.vertices[[3, 4], 1])
        [row], [column] = (
            [
                i
                for i, bar in enumerate(bars)
                if bar.get_y() - 1e-9 < y[0] < y[1] < bar.get_y() + bar.get_height() + 1e-9
            ]
            for bars, y in ((left, start), (right, end))
        )
        drawn[row, column] = np.ptp(start) / cell
    np.testing.assert_allclose(drawn, table)
    np.testing.assert_allclose([bar.get_height() / cell for bar in right], table.sum(axis=0))
    for corners in ([0, 7], [3, 4]):  # on either side, no ribbon covers another
        spans = sorted(ribbon.vertices[corners, 1].tolist() for ribbon in ax.collections[0].get_paths())
        assert (np.diff(np.ravel(spans)) > -1e-9).all()


def thresholds(ax):
    return [line.get_xdata()[0] for line in ax.lines]


def test_similarity_shows_the_threshold_and_counts(labelled, reference):
    with without_advice():
        scm.tl.project(labelled, reference, threshold=0.75)
    ax = scm.pl.similarity(labelled, show=False)
    by_type = (labelled.obs["scmap_label"] != "unassigned").groupby(labelled.obs["scmap_nearest"], observed=True)
    assert thresholds(ax) == [0.75]
    assert texts(ax.get_yticklabels()) == list(by_type.groups)
    assert texts(ax.child_axes[0].get_yticklabels()) == [f"{cells.sum()} of {len(cells)}" for _, cells in by_type]
    for outline in ax.collections[1].get_paths():
        x, y = outline.vertices.T
        assert (x[y < y.max()] >= 0.75).all()
    assert texts(scm.pl.similarity(labelled, groupby="donor", show=False).get_yticklabels()) == ["0", "1", "2"]


@pytest.mark.parametrize("methods", [("centroids", "centroids"), ("centroids", "markers", "cells")])
def test_several_references_of_any_kind(query, reference, methods):
    indexes = {
        f"r{i}": getattr(scm.tl, f"index_{method}")(reference, "label", out=True) for i, method in enumerate(methods)
    }
    with without_advice():
        scm.tl.project(with_samples(query), indexes)
    for key in ("scmap", "scmap_r1", f"scmap_r{len(methods) - 1}"):
        assert all(plot(query, key=key, show=False).has_data() for plot in LABEL_PLOTS.values())
        plt.close("all")
    each = query.uns["scmap"]["references"]["threshold"].tolist()
    assert thresholds(scm.pl.similarity(query, show=False)) == (each if len(set(methods)) > 1 else [0.7])


def test_composition_table(labelled):
    labelled.obs.loc[labelled.obs_names[0], "donor"] = np.nan
    kept = labelled[labelled.obs["scmap_label"] != labelled.obs["scmap_label"].cat.categories[0]]
    table = scm.get.composition(kept, "donor", condition="condition")
    assert list(table.columns) == ["sample", "condition", "label", "n_cells", "fraction"]
    assert len(table) == 3 * 2 * 5
    for row in table.itertuples():
        cells = kept.obs[(kept.obs["donor"] == int(row.sample)) & (kept.obs["condition"] == row.condition)]
        assert row.n_cells == (cells["scmap_label"] == row.label).sum()
        assert row.fraction == pytest.approx(row.n_cells / len(cells))


def test_composition_bars_are_the_table(labelled):
    table = scm.get.composition(labelled, "donor", condition="condition")
    stacked = LABEL_PLOTS["stacked"](labelled, show=False)
    heights = [box.get_extents().height for box in stacked.collections[0].get_paths()]
    np.testing.assert_allclose(heights, table["fraction"][table["n_cells"] > 0])
    tops = table.groupby(["sample", "condition"], observed=True)["fraction"].cumsum()[table["n_cells"] > 0]
    np.testing.assert_allclose([box.get_extents().y1 for box in stacked.collections[0].get_paths()], tops)
    assert texts(stacked.texts) == ["control", "treated"]
    by_type = LABEL_PLOTS["by_type"](labelled, show=False)
    means = table[table["condition"] == "control"].groupby("label", observed=True)["fraction"].mean()
    widths = [box.get_extents().width for box in by_type.collections[0].get_paths()]
    np.testing.assert_allclose(widths, means[texts(by_type.get_yticklabels())])
    dots = table[(table["condition"] == "control") & table["label"].isin(texts(by_type.get_yticklabels()))]
    np.testing.assert_allclose(by_type.collections[1].get_offsets()[:, 0], dots["fraction"])


def test_composition_by_condition_alone_has_a_bar_for_each(labelled):
    shares = scm.get.composition(labelled, "condition").pivot(index="label", columns="sample", values="fraction")
    truth = pd.crosstab(labelled.obs["scmap_label"], labelled.obs["condition"], normalize="columns")
    np.testing.assert_allclose(shares.loc[truth.index, truth.columns], truth)
    ax = scm.pl.composition(labelled, condition="condition", show=False)
    assert texts(ax.get_xticklabels()) == ["control (50)", "treated (50)"]
    assert texts(ax.get_legend().get_texts()) == list(truth.index[::-1])


def test_composition_of_control_and_stimulated_blood():
    cells = ad.concat(
        {name: dataset(f"pbmc_kang_{name}") for name in ("ctrl", "stim")}, label="group", index_unique="-"
    )
    with without_advice():
        scm.tl.annotate(cells, dataset("pbmc_3k"), "label", batch="group")
    shares = scm.get.composition(cells, "group").pivot(index="label", columns="sample", values="fraction")
    truth = pd.crosstab(cells.obs["label"], cells.obs["group"], normalize="columns")
    np.testing.assert_allclose(shares.sum(), 1)
    assert (shares.loc["unassigned"] > 0).all()
    for group in ("ctrl", "stim"):
        assert shares[group].corr(truth[group]) > 0.8
    ax = scm.pl.composition(cells, condition="group", show=False)
    assert texts(ax.get_xticklabels()) == ["ctrl (1,310)", "stim (1,490)"]
    assert texts(ax.get_legend().get_texts())[0] == "unassigned"


def test_centroid_heatmap_names_the_right_columns(reference):
    types = reference.obs["label"].cat.categories
    centroids = pd.DataFrame(reference.varm["scmap_centroids"], reference.var_names, types).dropna()
    ax = scm.pl.centroid_heatmap(scm.get.index(reference), n_genes=3, show=False)
    shown = centroids.loc[texts(ax.get_xticklabels()), texts(ax.get_yticklabels())]
    np.testing.assert_allclose(ax.images[0].get_array(), shown.T)
    assert shown.idxmax(axis=1).tolist() == list(np.repeat(centroids.columns, 3))
    marked = scm.pl.centroid_heatmap(reference, mark=centroids.index[7], show=False)
    [pointer] = marked.collections[-1].get_segments()
    np.testing.assert_allclose(marked.images[0].get_array()[:, int(pointer[0, 0])], centroids.iloc[7])
    assert scm.pl.centroid_heatmap(reference, relative=True, show=False).images[0].get_array().max() == 1


def test_centroid_heatmap_of_a_marker_index(reference):
    scm.tl.index_markers(reference, "label")
    ax = scm.pl.centroid_heatmap(reference, method="markers", n_genes=2, show=False)
    groups = scm.tl.auc_markers(reference, "label").loc[texts(ax.get_xticklabels()), "group"]
    assert groups.tolist() == list(np.repeat(texts(ax.get_yticklabels()), 2))


def test_expression_heatmap_shows_z_scores_in_wards_order(reference):
    genes = reference.var_names[reference.var["scmap_feature"]]
    scm.tl.cluster_cells(reference, 5)
    ax = scm.pl.expression_heatmap(reference, ["label", "scmap_cluster"], mark=genes[:3], show=False)
    x = dense(reference.X).astype(float)
    x = np.log2(1 + x / x.sum(axis=1, keepdims=True) * np.median(x.sum(axis=1)))[:, reference.var["scmap_feature"]]
    cells, rows = (hierarchy.leaves_list(hierarchy.linkage(points, "ward")) for points in (x, x.T))
    image, clusters, _ = ax.images
    np.testing.assert_allclose(image.get_array(), stats.zscore(x, ddof=1)[cells][:, rows].T, atol=1e-5)
    assert image.get_clim() == (-2, 2)
    assert np.diff(clusters.get_array()[0], axis=0).any(axis=1).sum() == 4  # each cluster is one block
    pointed_at = [genes[rows[int(line[0, 1])]] for line in ax.collections[0].get_segments()]
    assert texts(ax.get_yticklabels()) == pointed_at
    assert set(pointed_at) == set(genes[:3])
    colors = [to_hex(patch.get_facecolor()) for legend in legends(ax) for patch in legend.get_patches()]
    assert len(set(colors)) == len(colors) == 4 + 5


def test_dendrogram_is_scipys():
    tree = hierarchy.linkage(np.random.default_rng(0).random((12, 3)), "ward")
    expected = hierarchy.dendrogram(tree, no_plot=True)
    along, up = (part.reshape(-1, 5)[:, :4] for part in branches(tree, hierarchy.leaves_list(tree)))
    by_height = np.argsort(np.array(expected["dcoord"])[:, 1])
    np.testing.assert_allclose(10 * along + 5, np.array(expected["icoord"])[by_height])
    np.testing.assert_allclose(up * tree[-1, 2], np.array(expected["dcoord"])[by_height])


def test_expression_heatmap_of_100_000_cells_is_a_stated_seeded_sample():
    adata = ad.AnnData(sparse.csr_matrix(np.random.default_rng(0).poisson(1, (100_000, 8)).astype(np.float32)))
    draw = partial(scm.pl.expression_heatmap, adata, mask=[True] * 8, show=False)
    assert "5,000 of 100,000 cells, drawn at random (seed 0)" in draw().get_xlabel()
    first, again, other = (draw(max_cells=200, rng=seed).images[0].get_array() for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    with pytest.raises(ValueError, match=r"20,000 cells.*max_cells"):
        draw(max_cells=None)


def test_expression_heatmap_of_one_cell_or_an_undetected_gene(reference):
    reference.X = dense(reference.X)
    reference.X[:, 0] = 0
    one_gene = scm.pl.expression_heatmap(reference, mask=[reference.var_names[0]], show=False)
    one_cell = scm.pl.expression_heatmap(reference[:1], "label", show=False)
    assert not one_gene.images[0].get_array().any()
    assert not one_cell.images[0].get_array().any()
    with pytest.warns(scm.ScmapWarning, match="'nothing', not among the heatmap's genes"):
        scm.pl.expression_heatmap(reference, mark=["nothing"], show=False)


def test_similarity_shows_the_confidence_beside_it(query, reference):
    scm.tl.annotate(query, reference, "label")
    ax = scm.pl.similarity(query, show=False)
    ticks = ax.get_xticks()
    assert texts(ax.get_xticklabels()) == ["0", "0.25", "0.5", "0.75", "1"] * 2
    by_type = query.obs.groupby("scmap_nearest", observed=True)["scmap_confidence"]
    for outline, (_, confidence) in zip(ax.collections[3].get_paths(), by_type, strict=True):
        x, y = outline.vertices.T
        drawn = x[y < y.max()] - ticks[5]
        np.testing.assert_allclose([drawn.min(), drawn.max()], [confidence.min(), confidence.max()], atol=1 / 60)
