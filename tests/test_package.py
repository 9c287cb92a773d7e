"""What holds for the whole package."""

import inspect
import json
import re
import subprocess
import sys
from importlib.machinery import PathFinder
from pathlib import Path

import anndata
import pytest

import scanpy_scmap as scm

MODULES = [scm, scm.pp, scm.tl, scm.pl, scm.get, scm.metrics, scm.datasets]
FUNCTIONS = {
    f"{module.__name__}.{name}".removeprefix("scanpy_scmap."): getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if inspect.isfunction(getattr(module, name))
}
every_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=list(FUNCTIONS))


def documented_parameters(function):
    """The names that head the entries of the Parameters section."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(function), flags=re.MULTILINE)
    section = dict(zip(parts[1::2], parts[2::2], strict=True)).get("Parameters", "")
    entries = re.findall(r"^(\S.*)\n +\S", section, re.MULTILINE)
    return [name.strip() for entry in entries for name in entry.partition(":")[0].split(",")]


def test_every_public_module_is_checked():
    assert {name for name in scm.__all__ if inspect.ismodule(getattr(scm, name))} == {
        name.partition(".")[0] for name in FUNCTIONS if "." in name
    }
    assert "read_centroids" in FUNCTIONS


@every_function
def test_the_parameters_section_lists_exactly_the_parameters(function):
    assert sorted(documented_parameters(function)) == sorted(inspect.signature(function).parameters)


@every_function
def test_there_is_an_example_and_options_go_by_name(function):
    parameters = inspect.signature(function).parameters.values()
    assert sum(parameter.kind == parameter.POSITIONAL_OR_KEYWORD for parameter in parameters) <= 3
    assert re.search(rf">>> .*\b{function.__name__}\(", function.__doc__)


def test_importing_stays_light():
    check = "import sys, scanpy_scmap as scm; scm.tl.project; print({'scanpy', 'matplotlib.pyplot'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"


def test_labelling_needs_no_optional_package():
    check = """
import sys
sys.modules.update(dict.fromkeys(["faiss", "dask", "distributed", "flask", "waitress", "werkzeug"]))
import scanpy_scmap as scm
import scanpy_scmap._app.cli.file_commands
for module in (scm.pp, scm.tl, scm.get, scm.metrics, scm.datasets):
    for name in module.__all__:
        getattr(module, name)"""
    subprocess.run([sys.executable, "-c", check], check=True)


def test_the_folder_of_tests_cannot_shadow_anndata():
    """Without an `__init__.py`, it loses to the real package wherever it is on the path."""
    tests = Path(__file__).parent
    assert not Path(anndata.__file__).is_relative_to(tests)
    assert PathFinder.find_spec("anndata", [str(tests), *sys.path]).origin == anndata.__file__


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)
def test_notebooks_are_stored_executed_and_light(path):
    text = path.read_text("utf-8")
    cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert text.count('"image/png"') >= 4
    assert len(text) < 300_000
    assert not re.search(r"\.py:\d+:", text)
