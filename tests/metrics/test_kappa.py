import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import scanpy_scmap as scm


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical])
@pytest.mark.parametrize("seed", range(3))
def test_equals_scikit_learn_on_the_assigned_cells(container, seed):
    rng = np.random.default_rng(seed)
    truth = rng.choice(["a", "b", "c", "only true"], 500, p=[0.6, 0.2, 0.15, 0.05])
    labels = np.where(rng.random(500) < 0.5, truth, rng.choice(["a", "b", "only given", "unassigned"], 500))
    assigned = labels != "unassigned"
    result = scm.metrics.kappa(container(truth), container(labels))
    assert result.kappa == pytest.approx(cohen_kappa_score(truth[assigned], labels[assigned]))
    assert result.unassigned == pytest.approx(1 - assigned.mean())


def test_cells_without_a_truth_or_a_label_are_left_out():
    truth = ["a", "b", "b", None, "unassigned", "", "a"]
    labels = ["a", "b", "unassigned", "a", "a", "unassigned", np.nan]
    assert scm.metrics.kappa(truth, labels) == (1, 1 / 3)


def test_numbers_equal_their_text():
    assert scm.metrics.kappa([1, 2, np.nan], ["1", "2", "2"]) == (1, 0)


def test_series_of_the_same_cells_are_paired_by_name():
    truth = pd.Series(["a", "a", "b"], index=["x", "y", "z"])
    assert scm.metrics.kappa(truth, truth[::-1]) == (1, 0)


@pytest.mark.parametrize(("labels", "unassigned"), [(["unassigned"] * 2, 1), (["a", "unassigned"], 0.5)])
def test_undefined_kappa_is_nan(labels, unassigned):
    result = scm.metrics.kappa(["a", "b"], labels)
    assert math.isnan(result.kappa)
    assert result.unassigned == unassigned


def test_types_named_differently_get_a_warning():
    with pytest.warns(scm.ScmapWarning, match="no type in common"):
        assert scm.metrics.kappa(["B cell", "T cell"], ["B", "T"]).kappa == 0


@pytest.mark.parametrize(
    ("truth", "labels", "error", "message"),
    [
        (["a"], ["a", "b"], ValueError, "1 values and labels has 2"),
        ([], [], ValueError, "No cell has both"),
        ("cell_type", "scmap_label", TypeError, "one type a cell"),
        (["a"], pd.DataFrame({"label": ["a"]}), TypeError, "DataFrame"),
    ],
)
def test_bad_input(truth, labels, error, message):
    with pytest.raises(error, match=message):
        scm.metrics.kappa(truth, labels)


def test_needs_no_heavy_library():
    code = "import sys, scanpy_scmap as s; s.metrics.kappa([1, 2], [1, 2]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"sklearn", "scanpy", "numba", "matplotlib"}.intersection(loaded)
