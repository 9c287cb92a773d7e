"""A real dask cluster, with worker processes."""

import os
from functools import partial
from pathlib import Path
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info

from scanpy_scmap._blocks.containers import open_source
from tests.containers import in_container
from tests.helpers import assert_same_labels, dataset, indexed, projected, with_matrix

# A worker that is killed leaves its sockets for the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options, silence_logs=50) as cluster, Client(cluster) as client:
        yield client


def note_process(folder):
    Path(folder, f"{os.getpid()}-{uuid4().hex}").touch()


def processes(folder):
    return [int(file.name.partition("-")[0]) for file in folder.iterdir()]


def noting_process(chunk, folder):
    note_process(folder)
    return chunk


class Traveller:
    """Stands in for an index, and notes each process that unpacks it."""

    def __init__(self, folder):
        self.folder = folder

    def __setstate__(self, state):
        self.folder = state["folder"]
        note_process(self.folder)

    def __call__(self, block, _):
        return len(block)


class Assassin:
    """Kills the first worker that reaches the middle of the matrix in the main pass."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, chunk, block_id=None):
        if block_id[0] == 10 and not processes(self.folder):
            note_process(self.folder)
            os._exit(1)
        return chunk


@pytest.mark.parametrize("container", ["dask-csr", "dask-csc", "dask-dense", "lazyh5ad-csr", "lazyzarr-csr"])
def test_same_results_as_in_memory(container, query, expected, tmp_path):
    reference, query = (in_container(adata, container, tmp_path) for adata in (dataset("toy_reference"), query))
    assert_same_labels(projected(query, indexed(reference)), expected)


def test_the_matrix_stays_on_the_workers(reference, query, expected, tmp_path):
    x = da.from_array(query.X.toarray(), chunks=(10, -1))
    x = x.map_blocks(partial(noting_process, folder=tmp_path), meta=x._meta)
    assert_same_labels(projected(with_matrix(query, x), reference), expected)
    assert processes(tmp_path)
    assert os.getpid() not in processes(tmp_path)


def test_the_index_is_sent_once_a_worker(tmp_path):
    source = open_source(da.ones((400, 5), chunks=(10, -1)))
    assert sum(source.map(Traveller(tmp_path), None, None, "")) == 400
    in_workers = [process for process in processes(tmp_path) if process != os.getpid()]
    assert 1 <= len(in_workers) == len(set(in_workers))


def test_a_worker_that_dies_part_way(reference, query, expected, tmp_path):
    many = np.tile(query.X.toarray(), (20, 1))
    x = da.from_array(many, chunks=(100, -1))
    x = x.map_blocks(Assassin(tmp_path), meta=x._meta)
    result = projected(type(query)(x, var=query.var), reference)
    assert len(processes(tmp_path)) == 1
    assert result["scmap_label"].tolist() == expected["scmap_label"].tolist() * 20


def blas_threads(*_):
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_a_worker_keeps_blas_to_one_thread_while_it_labels(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    # By default dask starts its own workers with one thread, which other launchers do not.
    two_threads = dask.config.set({"distributed.nanny.pre-spawn-environ.OPENBLAS_NUM_THREADS": 2})
    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with two_threads, LocalCluster(**options, silence_logs=50) as cluster, Client(cluster) as client:
        if (before := client.submit(blas_threads, pure=False).result()) != {2}:
            pytest.skip("needs OpenBLAS and two cores")
        assert list(open_source(da.ones((80, 5), chunks=(10, 5))).map(blas_threads, None, None, "")) == [{1}] * 8
        assert client.submit(blas_threads, pure=False).result() == before
