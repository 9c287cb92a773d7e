"""CuPy input gives what the same matrix gives on the host. These tests need a GPU."""

import numpy as np
import pandas as pd
import pytest

import scanpy_scmap as scm
from scanpy_scmap._projection.markers.placing import Placer
from tests.helpers import assert_same_labels, dense, projected, with_matrix
from tests.simulated_types import simulate

cupy = pytest.importorskip("cupy")
sparse = pytest.importorskip("cupyx.scipy.sparse")

LAYOUTS = {
    "dense": cupy.asarray,
    "csr": lambda x: sparse.csr_matrix(cupy.asarray(x)),
    "csc": lambda x: sparse.csc_matrix(cupy.asarray(x)),
    "double": lambda x: sparse.csr_matrix(cupy.asarray(x, np.float64)),
}


@pytest.fixture(scope="module")
def index():
    return scm.tl.index_markers(simulate({0: 60, 1: 60, 2: 60}), "label", out=True)


@pytest.fixture
def cells():
    """With an unknown type, an empty cell, a repeated gene and a column that is no gene."""
    cells = simulate({0: 400, 1: 300, 3: 200})
    x = dense(cells.X).astype(np.float32)
    x[7] = 0
    cells = with_matrix(cells, x)
    cells.var_names = ["__no_feature", cells.var_names[2], *cells.var_names[2:]]
    return cells


def on_gpu(adata, convert):
    moved = adata.copy()
    moved.X = convert(dense(adata.X))
    return moved


def assert_close(found, wanted):
    pd.testing.assert_series_equal(found["scmap_label"], wanted["scmap_label"])
    np.testing.assert_allclose(found["scmap_confidence"], wanted["scmap_confidence"], atol=5e-3)


@pytest.mark.filterwarnings("ignore:Variable names")
@pytest.mark.parametrize("logged", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_marker_labels(cells, index, layout, logged, monkeypatch):
    if logged:
        cells.X = np.log1p(1e4 * cells.X / np.maximum(cells.X.sum(axis=1, keepdims=True), 1))
    query, placed, place = on_gpu(cells, LAYOUTS[layout]), [], Placer._on_gpu
    monkeypatch.setattr(Placer, "_on_gpu", lambda *given: placed.append(result := place(*given)) or result)
    assert_close(scm.tl.project(query, index, out=True), scm.tl.project(cells, index, out=True))
    assert sum(len(part.nearest) for part in placed) == cells.n_obs
    np.testing.assert_array_equal(dense(query.X.get()), cells.X)


@pytest.mark.filterwarnings("ignore:Variable names")
@pytest.mark.parametrize("options", [{"batch": "half"}, {"mask_obs": "half"}, {"adapt": False}])
def test_options_on_integers(cells, index, options):
    cells.obs["half"] = np.arange(cells.n_obs) % 2 == 0
    query = on_gpu(cells, lambda x: cupy.asarray(x, np.int32))
    assert_close(*(scm.tl.project(adata, index, out=True, **options) for adata in (query, cells)))


@pytest.mark.filterwarnings("ignore:Variable names")
@pytest.mark.parametrize("value", [np.nan, np.inf, -1])
@pytest.mark.parametrize("layout", ["dense", "csr"])
def test_a_bad_value_is_named(cells, index, layout, value, monkeypatch):
    monkeypatch.setattr("scanpy_scmap._projection.markers.sampling.SAMPLE_CELLS", 90)
    cells.X[501, 9] = value
    with pytest.raises(ValueError, match=f"in cell {cells.obs_names[501]!r}, gene {cells.var_names[9]!r}"):
        scm.tl.project(on_gpu(cells, LAYOUTS[layout]), index)


def test_the_other_methods(query, reference):
    moved = on_gpu(query, LAYOUTS["double"])
    assert_same_labels(projected(moved, reference), projected(query, reference))
    pd.testing.assert_frame_equal(*(scm.pp.dropout_features(adata, out=True) for adata in (moved, query)))
