import logging
import math
import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import scanpy_scmap as scm
from scanpy_scmap._blocks import progress
from scanpy_scmap._experiments import baselines, designs, sweep
from scanpy_scmap._experiments.baselines import LinearSvm
from scanpy_scmap._experiments.settings import CLASSIFIERS, SELECTOR_NAMES
from tests.containers import in_container
from tests.helpers import dataset, dense, indexed, logged, projected, with_matrix, without_advice

ONE = {"selectors": "dropout", "n_features": 100}
PAIR = [("reference", "query")]
SCORES = ["kappa", "unassigned", "correct"]


@pytest.fixture
def cells():
    return dataset("toy_reference")


@pytest.fixture
def studies(cells, query):
    foreign = with_matrix(query, dense(query.X)[:, np.random.default_rng(0).permutation(query.n_vars)])
    del foreign.obs["label"]
    return {"reference": cells, "query": query, "foreign": foreign}


@pytest.fixture
def calls(monkeypatch):
    """Counts the calls of each costly step."""
    counts = Counter()

    def count(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **options: counts.update([name]) or function(*args, **options))

    for owner, name in (
        (sweep, "ranked_genes"),
        (scm.tl, "index_centroids"),
        (scm.tl, "project"),
        (baselines, "fit"),
    ):
        count(owner, name)
    return counts


def by_hand(truth, labels, types):
    truth, labels = truth.astype(str), labels.astype(str)
    assigned = labels != "unassigned"
    correct = (labels == truth.where(truth.isin(types), "unassigned")).mean()
    return pytest.approx([cohen_kappa_score(truth[assigned], labels[assigned]), 1 - assigned.mean(), correct])


@pytest.mark.parametrize("classifier", ["centroids", "cells", "markers"])
def test_a_sweep_equals_the_steps_by_hand(studies, classifier):
    reference, query = studies["reference"], studies["query"]
    settings = {"thresholds": [0.55, None, 0.8], "classifiers": classifier, **ONE}
    results = scm.metrics.cross_projection(studies, "label", positive=PAIR, **settings)
    assert len(results) == 3
    seed = int(np.random.default_rng(0).integers(2**31))
    scm.pp.dropout_features(reference, n_top_genes=100)
    with without_advice():
        index = getattr(scm.tl, f"index_{classifier}")(reference, "label", rng=seed, out=True)
        for _, row in results.iterrows():
            labels = projected(query, index, threshold=row["threshold"], rng=seed)["scmap_label"]
            assert row[SCORES].tolist() == by_hand(query.obs["label"], labels, reference.obs["label"])


def test_genes_and_centroids_come_from_the_reference_part_alone(cells, monkeypatch):
    kept = np.arange(cells.n_obs) % 3 > 0
    monkeypatch.setattr(designs, "_stratified", lambda *_: kept)
    settings = {"selectors": "dropout", "n_features": 20, "thresholds": 0.85, "n_repeats": 1}
    [(_, row)] = scm.metrics.self_projection(cells, "label", **settings).iterrows()
    with without_advice():
        reference = indexed(cells[kept].copy(), n_top_genes=20)
        labels = projected(cells[~kept], reference, threshold=0.85, min_genes=2)["scmap_label"]
    assert 0 < row["unassigned"] < 1
    assert row[SCORES].tolist() == by_hand(cells.obs["label"][~kept], labels, cells.obs["label"])


def test_splits_are_stratified_and_keep_every_type_in_the_reference():
    codes = np.random.default_rng(0).permutation(np.repeat(range(4), [100, 10, 2, 1]))
    first, second = (designs._stratified(codes, 0.7, np.random.default_rng(seed)) for seed in (0, 1))
    assert np.bincount(codes[first]).tolist() == np.bincount(codes[second]).tolist() == [70, 7, 1, 1]
    assert (first != second).any()


def test_the_table_is_tidy_and_the_object_untouched(cells):
    before = repr(cells)
    results = scm.metrics.self_projection(cells, "label", n_features=[50, "all"], classifiers=CLASSIFIERS, n_repeats=1)
    assert repr(cells) == before
    assert len(results) == 4 * 3 * 2 + 1
    assert not results.duplicated(["classifier", "selector", "n_features"]).any()
    assert results.query("classifier == 'markers'")["selector"].tolist() == ["none"]
    assert set(results["n_genes"]) == {50, cells.n_vars}
    assert (results.query("selector in ('dropout', 'none')")["kappa"] > 0.9).all()
    np.testing.assert_allclose(results["seconds"], results.filter(like="_seconds").sum(axis=1))


def test_every_selector_runs(cells):
    results = scm.metrics.self_projection(cells, "label", selectors=SELECTOR_NAMES, n_features=60, n_repeats=1)
    results = results.set_index("selector")
    assert (results["n_genes"] == 60).all()
    assert results.loc["dropout", SCORES].tolist() == results.loc["linear", SCORES].tolist()


def test_a_seed_fixes_the_results_whatever_else_is_swept(cells):
    def scores(**options):
        results = scm.metrics.self_projection(cells, "label", n_features=100, **options)
        return results.query("selector == 'random'")[SCORES].to_numpy()

    np.testing.assert_array_equal(scores(), scores(selectors="random"))
    assert not np.array_equal(scores(), scores(rng=1), equal_nan=True)


def test_nothing_is_computed_twice(studies, calls):
    results = scm.metrics.cross_projection(
        studies, "label", positive=PAIR, negative=[("reference", "foreign")], selectors=["dropout", "random"],
        n_features=[50, "all"], thresholds=[0.5, 0.6, 0.7], classifiers=["centroids", "random_forest"],
    )  # fmt: skip
    assert len(results) == 2 * 2 * 2 * 3 * 2
    assert calls == {"ranked_genes": 2, "index_centroids": 3, "project": 6, "fit": 3}


def test_progress_is_shown_and_the_steps_are_quiet(cells, monkeypatch, capsys, caplog):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr("tqdm.tqdm.monitor_interval", 0)
    scm.metrics.self_projection(cells, "label", **ONE)
    assert "Projecting:" in capsys.readouterr().err
    assert [message.split()[0] for message in caplog.messages] == ["Splitting"]
    assert logging.getLogger("scanpy_scmap").level == logging.INFO


@pytest.mark.parametrize("container", ["backed-csr", "dask-dense"])
def test_containers_and_masks_change_nothing(cells, container, tmp_path):
    settings = {"classifiers": ["centroids", "svm"], "n_repeats": 1, **ONE}
    kept = np.arange(cells.n_obs) % 4 > 0
    expected = scm.metrics.self_projection(cells[kept].copy(), "label", **settings)
    actual = scm.metrics.self_projection(in_container(cells, container, tmp_path), "label", mask_obs=kept, **settings)
    pd.testing.assert_frame_equal(actual[[*SCORES, "n_cells"]], expected[[*SCORES, "n_cells"]])


def test_a_negative_control_needs_no_labels(studies):
    row = scm.metrics.cross_projection(studies, "label", negative=[("reference", "foreign")], **ONE).iloc[0]
    assert row["control"] == "negative"
    assert math.isnan(row["kappa"])
    assert row["correct"] == row["unassigned"] > 0.9


def test_without_pairs_the_labels_tell_the_controls(studies):
    studies["foreign"].obs["label"] = np.resize(["x", "y"], studies["foreign"].n_obs)
    results = scm.metrics.cross_projection(studies, "label", **ONE)
    assert len(results) == 6
    assert (results[["reference", "query"]].eq("foreign").any(axis=1) == (results["control"] == "negative")).all()


def test_studies_may_name_columns_types_and_scales_differently(studies):
    expected = scm.metrics.cross_projection(studies, "label", positive=PAIR, **ONE)[SCORES]
    query = studies["query"] = logged(studies["query"])
    codes, names = pd.factorize(query.obs.pop("label"))
    query.obs["cluster"] = codes
    settings = {
        "groupby": {"reference": "label", "query": "cluster"},
        "positive": PAIR,
        "log_base": {"query": 2},
        **ONE,
    }
    with pytest.raises(ValueError, match=r"no type in common.*mapping"):
        scm.metrics.cross_projection(studies, **settings)
    for mapping in (dict(enumerate(names)), {"query": dict(enumerate(names))}):
        pd.testing.assert_frame_equal(
            scm.metrics.cross_projection(studies, mapping=mapping, **settings)[SCORES], expected
        )


def test_a_studys_own_mapping_overrides_the_shared_one(studies):
    expected = scm.metrics.cross_projection(studies, "label", positive=PAIR, **ONE)[SCORES]
    mapping = {"alpha": "renamed", "reference": {"alpha": "kept"}, "query": {"A": "kept"}}
    studies["query"].obs["label"] = studies["query"].obs["label"].cat.rename_categories({"alpha": "A"})
    actual = scm.metrics.cross_projection(studies, "label", positive=PAIR, mapping=mapping, **ONE)[SCORES]
    pd.testing.assert_frame_equal(actual, expected)


def test_a_type_mapped_to_none_is_unlabelled(studies):
    first = studies["reference"].obs["label"].iloc[0]
    settings = {"positive": PAIR, **ONE}
    mapped = scm.metrics.cross_projection(studies, "label", mapping={first: None}, **settings)
    for name in ("reference", "query"):
        studies[name].obs["label"] = studies[name].obs["label"].cat.remove_categories(first)
    columns = [*SCORES, "n_cells"]
    pd.testing.assert_frame_equal(mapped[columns], scm.metrics.cross_projection(studies, "label", **settings)[columns])
    assert mapped["n_cells"].item() == studies["query"].obs["label"].count()


@pytest.mark.parametrize("classifier", ["centroids", "svm"])
def test_a_setting_that_cannot_run_leaves_the_others(cells, classifier):
    settings = {"selectors": "dropout", "classifiers": classifier, "min_genes": 50, "n_repeats": 1}
    with pytest.warns(scm.ScmapWarning, match="1 of 2 rows have no result"):
        results = scm.metrics.self_projection(cells, "label", n_features=[10, 100], **settings)
    assert results["kappa"].isna().tolist() == results["error"].str.contains("min_genes").tolist() == [True, False]
    with pytest.raises(ValueError, match="min_genes"):
        scm.metrics.self_projection(cells, "label", n_features=10, **settings)


@pytest.mark.parametrize("n_types", [2, 4])
def test_the_svm_gives_libsvms_probabilities(n_types):
    if "probability" not in SVC().get_params():
        pytest.skip("this scikit-learn no longer has libsvm's probabilities")
    rng = np.random.default_rng(0)
    codes = np.arange(600) % n_types
    x = rng.normal(size=(n_types, 6))[codes] + rng.normal(size=(600, 6))
    standardised = StandardScaler().fit_transform(x)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        expected = (
            SVC(kernel="linear", probability=True, random_state=0).fit(standardised, codes).predict_proba(standardised)
        )
    assert np.abs(LinearSvm.fit(x, codes, 0).predict_proba(x) - expected).mean() < 0.01


def test_the_baselines_take_a_type_with_one_cell(cells):
    cells.obs["label"] = ["rare", *cells.obs["label"].iloc[1:]]
    results = scm.metrics.self_projection(cells, "label", classifiers=["svm", "random_forest"], n_repeats=1, **ONE)
    assert (results["kappa"] > 0.9).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selectors": "hvg"}, "selectors='hvg' is unknown.*'variable'"),
        ({"classifiers": ["rf"]}, "'random_forest'"),
        ({"classifiers": []}, "classifiers is empty"),
        ({"n_features": [0]}, "n_features=0"),
        ({"thresholds": 70}, "thresholds=70"),
        ({"n_repeats": 0}, "n_repeats=0"),
        ({"reference_fraction": 70}, "reference_fraction=70"),
        ({"groupby": "one"}, "at least two types"),
    ],
)
def test_bad_settings(cells, options, message):
    cells.obs["one"] = "a"
    with pytest.raises(ValueError, match=message):
        scm.metrics.self_projection(cells, **{"groupby": "label"} | options)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"positive": ("reference", "query")}, TypeError, "must list pairs"),
        ({"positive": [("reference", "other")]}, KeyError, "'other', not among the datasets"),
        ({"positive": PAIR, "negative": PAIR}, ValueError, "both a positive and a negative"),
        ({"positive": []}, ValueError, "no pair"),
        ({"positive": PAIR, "use": {"other": "X"}}, KeyError, "use names 'other'"),
        ({"positive": PAIR, "mapping": {"other": {}}}, KeyError, "mapping names 'other'"),
        ({}, KeyError, "In the study 'foreign'"),
    ],
)
def test_bad_pairs(studies, options, error, message):
    with pytest.raises(error, match=message):
        scm.metrics.cross_projection(studies, "label", **options)
