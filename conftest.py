"""Set-up that the tests and the docstring examples share."""

import os

import pytest

# Set before NumPy loads, and inherited by subprocesses. Thread pools that share cores spin while they wait.
for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

# These run first, so that no worker is left with a long file at the end. While the first starts its server
# and browser, the second compiles the common kernels.
SLOWEST_FILES = [
    "tests/app/test_browser.py",
    "tests/app/test_command.py",
    "tests/app/test_service.py",
    "tests/blocks/test_cluster.py",
    "tests/blocks/test_out_of_core.py",
    "tests/pl/test_plots.py",
    "tests/pp/test_selectors.py",
    "tests/files/test_saved_indexes.py",
    "tests/projection/test_references.py",
    "tests/tl/test_annotate.py",
]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


def pytest_configure():
    import matplotlib as mpl

    mpl.use("agg")


def pytest_collection_modifyitems(items):
    places = {file: place for place, file in enumerate(SLOWEST_FILES)}
    items.sort(key=lambda item: places.get(item.nodeid.partition("::")[0], len(places)))
    # The examples run on scanpy's small blood data, where the published method warns that it does badly.
    for item in items:
        if isinstance(item, pytest.DoctestItem):
            item.add_marker(pytest.mark.filterwarnings("ignore::scanpy_scmap.ScmapWarning"))
