import math
from itertools import product

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import scanpy_scmap as scm


@pytest.fixture
def results():
    settings = [
        *product(["centroids", "svm"], ["dropout", "gini"], [100, 1000, math.inf]),
        ("markers", "none", math.inf),
    ]
    rows = [
        (
            *setting,
            control,
            0.7,
            kappa if control == "positive" else math.nan,
            0.25 if control == "positive" else 1,
            2.0,
        )
        for setting, control, kappa in product(settings, ["positive", "negative"], [0.1, 0.5, 0.6])
    ]
    columns = ["classifier", "selector", "n_features", "control", "threshold", "kappa", "unassigned", "seconds"]
    return pd.DataFrame(rows, columns=columns)


def curves(ax):
    return {line.get_label(): list(line.get_ydata()) for line in ax.lines}


def test_one_curve_of_medians_for_each_classifier_and_selector(results):
    ax = scm.pl.kappa(results, show=False)
    expected = {f"{a}, {b}": [0.5] * 3 for a, b in product(["centroids", "svm"], ["dropout", "gini"])}
    assert curves(ax) == expected | {"markers, none": [0.5, 0.5]}
    assert [label.get_text() for label in ax.get_xticklabels()] == ["100", "1k", "all"]
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    assert legend == ["Selector", "dropout", "gini", "Classifier", "centroids", "SVM", "markers"]


@pytest.mark.parametrize(("control", "share"), [(None, 0.25), ("negative", 1)])
def test_controls_are_never_mixed(results, control, share):
    assert curves(scm.pl.kappa(results, "unassigned", control=control, show=False))["svm, gini"] == [share] * 3


def test_thresholds_are_never_mixed(results):
    both = pd.concat([results, results.assign(threshold=0.9, kappa=1.0)])
    assert curves(scm.pl.kappa(both, threshold=0.9, show=False))["svm, gini"] == [1] * 3
    for threshold in (None, 0.8):
        with pytest.raises(ValueError, match=r"threshold: '0\.7', '0\.9'"):
            scm.pl.kappa(both, threshold=threshold)


def test_draws_in_the_users_axes(results):
    ax = plt.figure().add_subplot()
    assert scm.pl.kappa(results, "seconds", spread=True, legend=False, ax=ax) is ax
    assert (ax.get_yscale(), len(ax.collections), ax.get_legend()) == ("log", 4, None)


def test_the_marker_index_alone(results):
    ax = scm.pl.kappa(results.query("classifier == 'markers'"), show=False)
    ax.figure.draw_without_rendering()
    assert list(curves(ax)) == ["markers, none"]


def test_bad_input(results):
    with pytest.raises(ValueError, match="try y='unassigned'"):
        scm.pl.kappa(results, control="negative")
    with pytest.raises(TypeError, match="self_projection"):
        scm.pl.kappa(results.drop(columns="selector"))
