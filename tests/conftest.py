import pytest

from scanpy_scmap._blocks.containers import source
from tests.helpers import dataset, indexed, projected
from tests.studies import stand_in


@pytest.fixture(scope="session")
def indexed_once():
    return indexed(dataset("toy_reference"))


@pytest.fixture
def reference(indexed_once):
    """Simulated counts with four types, indexed by centroids."""
    return indexed_once.copy()


@pytest.fixture
def query():
    """Simulated counts on most of the reference's genes, in another order."""
    return dataset("toy_query")


@pytest.fixture
def expected(query, reference):
    """The labels of the plain query."""
    return projected(query, reference)


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes even a small matrix span many blocks."""
    monkeypatch.setattr(source, "MOST_BLOCK_ROWS", 7)


@pytest.fixture(params=[stand_in, dataset], ids=["simulated", "real"])
def study(request):
    """Loads a real data set by its name, or its simulated stand-in, which needs no files."""
    return request.param
