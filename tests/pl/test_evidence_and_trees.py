import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import scanpy_scmap as scm
from scanpy_scmap._groups.counts import CrossTable
from tests.helpers import dense, without_advice
from tests.simulated_types import families, kin, kin_markers

KNOWN = dict.fromkeys(["A1", "A2", "B1", "B2", "C1"], 40)


@pytest.fixture(scope="module")
def labelled():
    query = kin(KNOWN | {"A3": 30, "E1": 30})
    query.X = query.X.multiply(query.var_names != kin_markers("C1")[0]).tocsr()
    scm.tl.annotate(query, kin(KNOWN, seed=1), ["family", "label"])
    scm.tl.find_unknown(query)
    return query


def axis_names(ax):
    return [t.get_text().rpartition(" (")[0] for t in ax.get_yticklabels()], [
        t.get_text() for t in ax.get_xticklabels()
    ]


def test_each_label_has_its_markers_in_the_order_of_the_tree(labelled):
    rows, genes = axis_names(scm.pl.evidence(labelled, n_genes=3, show=False))
    assert rows == ["A", "A1", "A2", "B1", "B2", "C1", "unassigned"]
    for name, own in zip(["A", *rows[1:-1], "E1"], np.reshape(genes, (-1, 3)), strict=True):
        assert set(own) <= {
            *kin_markers(name),
            *kin_markers(name[0]),
            *(kin_markers("A1") + kin_markers("A2")) * (name == "A"),
        }


def test_dots_are_the_querys_shares_and_squares_the_references_levels(labelled):
    wanted = [kin_markers("C1")[0], kin_markers("E1")[0], "GENE1000"]
    ax = scm.pl.evidence(labelled, genes=wanted, show=False)
    (rows, genes), dots = axis_names(ax), ax.collections[0]
    assert genes == wanted
    shares = (
        pd.DataFrame(dense(labelled[:, wanted].X) > 0).groupby(labelled.obs["scmap_label"].to_numpy()).mean().loc[rows]
    )
    columns, places = np.asarray(dots.get_offsets(), int).T
    found = np.zeros(shares.shape)
    found[places, columns] = dots.get_sizes() / dots.get_sizes().max()
    np.testing.assert_allclose(found, shares / shares.max(axis=None), atol=0.03)
    squares = ax.images[0].get_array()
    assert (squares[rows.index("C1"), 0], found[rows.index("C1"), 0]) == (1, 0)
    assert not squares[:, 1].any()


def test_unknown_populations_stand_above_the_labelled_cells(labelled):
    rows, genes = axis_names(scm.pl.evidence(labelled, "scmap_unknown", show=False))
    assert rows[:3] == ["unknown 1", "A", "A1"]
    assert set() < set(genes) <= {*kin_markers("E"), *kin_markers("E1")}


def test_clusters_and_levels(labelled):
    assert axis_names(scm.pl.evidence(labelled, "label", show=False))[0][:2] == ["A3: A", "A1"]
    assert axis_names(scm.pl.evidence(labelled, level=1, show=False))[0] == ["A", "B", "C", "unassigned"]
    ax = scm.pl.confusion(labelled, "family", level="family", show=False)
    assert axis_names(ax) == (["A", "B", "C", "E"], ["A", "B", "C", "unassigned"])


def test_labels_of_a_published_method_get_the_querys_own_markers(query, reference):
    scm.tl.project(query, reference)
    ax = scm.pl.evidence(query, show=False)
    assert ax.images[0].get_array().mask.all()
    assert len(axis_names(ax)[1]) >= 8
    with pytest.raises(ValueError, match="0 genes to show"), without_advice():
        scm.pl.evidence(query, genes=["nothing"])


def test_the_trees_bars_and_numbers(labelled):
    ax, tree = scm.pl.hierarchy(labelled, show=False), scm.get.hierarchy(labelled)
    names, notes = ([text.get_text().strip() for text in ax.texts[start:-1:2]] for start in (0, 1))
    assert names == tree.index.tolist()
    assert notes[:2] == ["{n_cells} of {n_total}".format(**tree.loc["A"]), str(tree.loc["A1", "n_cells"])]
    widths = np.array([bar.get_width() for bar in ax.containers[1]])
    np.testing.assert_allclose(widths / widths.max(), tree["n_cells"] / tree["n_cells"].max())
    only_a = labelled[labelled.obs["family"] == "A"]
    assert [len(scm.pl.hierarchy(only_a, empty=empty, show=False).containers[1]) for empty in (False, True)] == [
        4,
        len(tree),
    ]


@pytest.mark.parametrize("plot", [scm.pl.evidence, scm.pl.hierarchy])
def test_given_axes_are_used(labelled, plot):
    figure, ax = plt.subplots()
    assert plot(labelled, ax=ax) is ax
    assert (ax.has_data(), plt.get_fignums()) == (True, [figure.number])


def test_sixty_types_stay_legible():
    query, reference = (
        cells[cells.obs["label"].str[5:].astype(int) < 60].copy() for cells in (families(8), families(8, seed=1))
    )
    scm.tl.annotate(query, reference, "label", hierarchy="learned")
    for plot in (
        scm.pl.evidence,
        scm.pl.hierarchy,
        *(lambda q, show, f=f: f(q, "label", show=show) for f in (scm.pl.sankey, scm.pl.confusion)),
    ):
        ax = plot(query, show=False)
        ax.figure.draw_without_rendering()
        names = [
            text for text in (ax.get_yticklabels() if ax.axison else ax.texts) if text.get_text().startswith("type")
        ]
        boxes = [text.get_window_extent().padded(-0.5) for text in names]
        assert len(names) >= 60
        assert min(text.get_fontsize() for text in names) >= 8
        assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
        assert not any(first.overlaps(second) for first, second in itertools.pairwise(boxes))


@pytest.mark.parametrize("seed", range(5))
def test_a_shuffled_chain_of_flows_is_untangled(seed):
    rng = np.random.default_rng(seed)
    counts = np.diag(rng.integers(20, 40, 12)) + np.diag(rng.integers(3, 9, 11), 1)
    counts = counts[rng.permutation(12)][:, rng.permutation(12)]

    def crossings(flows):
        pairs = itertools.combinations(np.argwhere(flows), 2)
        return sum(flows[a, b] * flows[c, d] for (a, b), (c, d) in pairs if a < c and b > d)

    table = CrossTable(counts, np.arange(12), np.arange(12)).untangled(np.zeros(12, bool))
    np.testing.assert_array_equal(table.counts, counts[np.ix_(table.groups, table.labels)])
    assert crossings(table.counts) < 0.1 * crossings(counts)
