import pytest

from scanpy_scmap._blocks.containers import source
from tests.helpers import dataset, indexed, projected


@pytest.fixture
def reference():
    """Simulated counts with four types, indexed by centroids."""
    return indexed(dataset("toy_reference"))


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
