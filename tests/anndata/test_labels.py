"""Cell types as people have them."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import scanpy_scmap as scm
from tests.containers import save
from tests.helpers import assert_same_labels, projected


def relabelled(reference, labels):
    reference.obs["other"] = labels
    scm.tl.index_centroids(reference, "other")
    return reference


@pytest.mark.parametrize(
    "names", [[3, 1, 0, 2], [3.0, 1.0, 0.0, 2.0], ["β/δ", "a.b", "_index", "细胞"], [1, "two", 3, "four"]], ids=str
)
@pytest.mark.parametrize("suffix", [".h5ad", ".zarr"])
def test_any_names(query, reference, expected, names, suffix, tmp_path):
    mapping = dict(zip(reference.obs["label"].cat.categories, names, strict=True))
    reference = relabelled(
        reference, pd.Series([mapping[label] for label in reference.obs["label"]], reference.obs_names)
    )
    del reference.obs["other"]
    read = ad.read_h5ad if suffix == ".h5ad" else ad.read_zarr
    scm.tl.project(query, read(save(reference, tmp_path / f"reference{suffix}")))
    labels = read(save(query, tmp_path / f"query{suffix}")).obs["scmap_label"]
    assert labels.tolist() == [str(mapping.get(label, label)).removesuffix(".0") for label in expected["scmap_label"]]


@pytest.mark.parametrize(
    ("blank", "said"),
    [(None, "without a label"), ("", "without a label"), ("unassigned", "no type"), ("Unassigned", "no type")],
)
def test_unlabelled_cells_are_left_out_and_counted(query, reference, blank, said, caplog):
    known = np.arange(reference.n_obs) >= 20
    expected = projected(query, scm.tl.index_centroids(reference[known].copy(), "label", out=True))
    reference = relabelled(reference, reference.obs["label"].astype(object).where(known, blank))
    assert any("20 cells" in line and said in line for line in caplog.messages)
    result = projected(query, reference)
    assert_same_labels(result, expected)
    assert list(result["scmap_label"].cat.categories).count("unassigned") == 1


def test_unused_categories_and_a_type_with_one_cell(reference):
    labels = reference.obs["label"].cat.add_categories(["unused", "loner"])
    labels.iloc[0] = "loner"
    result = projected(reference[:1], relabelled(reference, labels))
    assert result["scmap_label"].tolist() == ["loner"]
    assert "unused" not in result["scmap_label"].cat.categories


def test_one_type(query, reference, expected):
    index = scm.tl.index_centroids(reference, "label", mask_obs=reference.obs["label"] == "beta", out=True)
    beta = (expected["scmap_label"] == "beta").to_numpy()
    assert set(projected(query[beta], index)["scmap_label"]) == {"beta"}


def test_colours_follow_their_types(query, reference):
    colors = dict(zip(reference.obs["label"].cat.categories, ["red", "green", "blue", "black"], strict=True))
    reference.uns["label_colors"] = list(colors.values())
    scm.tl.index_centroids(reference, "label", mask_obs=reference.obs["label"] != next(iter(colors)))
    scm.tl.project(query, reference)
    *types, last = query.obs["scmap_label"].cat.categories
    assert list(query.uns["scmap_label_colors"]) == [*(colors[t] for t in types), "#bdbdbd"]
    assert last == "unassigned"


def test_columns_that_hold_no_types(reference):
    with pytest.raises(KeyError, match=r"'Label' is not a column of \.obs.*'label'"):
        scm.tl.index_centroids(reference, "Label")
    with pytest.raises(ValueError, match="No cell has a label"):
        relabelled(reference, np.nan)
    with pytest.raises(ValueError, match="looks like measurements"):
        relabelled(reference, np.linspace(0, 1, reference.n_obs))


def test_a_reference_that_cannot_label_itself(reference):
    with pytest.warns(scm.ScmapWarning, match="reference's own cells.*holds cell types") as caught:
        relabelled(reference, np.random.default_rng(0).integers(0, 5, reference.n_obs))
    assert len(caught) == 1


def test_most_cells_unassigned(query, reference):
    with pytest.warns(scm.ScmapWarning, match=r"unassigned.*'low_similarity'.*tl\.annotate") as caught:
        scm.tl.project(query, reference, threshold=0.99)
    assert [warning.filename for warning in caught] == [__file__]


def test_the_warning_starts_above_half_of_the_cells(query, reference, expected):
    query = query[expected["scmap_reason"].isna().to_numpy()][:40].copy()
    ascending = np.sort(projected(query, reference)["scmap_similarity"])
    assert projected(query, reference, threshold=ascending[19:21].mean())["scmap_reason"].count() == 20
    with pytest.warns(scm.ScmapWarning, match="52% of the cells are unassigned"):
        projected(query, reference, threshold=ascending[20:22].mean())
