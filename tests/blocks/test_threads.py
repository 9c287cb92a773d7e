"""Threads, forks and Ctrl-C."""

import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anndata as ad
import pandas as pd
import pytest
import scipy.linalg  # noqa: F401  # loads SciPy's BLAS
from threadpoolctl import ThreadpoolController

import scanpy_scmap as scm
from scanpy_scmap._blocks.containers.memory import CsrSource
from scanpy_scmap._blocks.threads import own_threads, thread_count, thread_map
from tests.helpers import assert_same_labels, projected


@pytest.fixture
def blas_threads():
    """Gives the BLAS of NumPy and SciPy two threads, and returns a function that says how many they have."""
    pools = ThreadpoolController().select(user_api="blas")
    pools = pools.select(filepath=[pool["filepath"] for pool in pools.info() if "faiss" not in pool["filepath"]])
    if sys.platform == "darwin" and not pools.info():
        pytest.skip("Accelerate's threads cannot be limited")
    # While a thread that has set a limit lives, threadpoolctl lets no other thread set one.
    with ThreadPoolExecutor(1) as thread:
        limit = thread.submit(pools.limit, limits=2).result()
    yield lambda: {pool["num_threads"] for pool in pools.info()}
    with ThreadPoolExecutor(1) as thread:
        thread.submit(limit.restore_original_limits).result()


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_blas_has_one_thread_during_the_work_only(blas_threads, n_jobs):
    assert blas_threads() == {2}
    assert list(thread_map(lambda _: blas_threads(), range(3), n_jobs)) == [{1}] * 3
    assert blas_threads() == {2}


def test_the_blas_limit_lasts_until_its_last_user_leaves(blas_threads):
    with own_threads:
        list(thread_map(int, range(3), 2))
        assert blas_threads() == {1}
    assert blas_threads() == {2}


@pytest.mark.usefixtures("small_blocks")
def test_concurrent_calls_agree_exactly(query, reference, expected, blas_threads):
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda n_jobs: projected(query, reference, n_jobs=n_jobs), [1, 2, 3, -1] * 3))
    for result in results:
        pd.testing.assert_frame_equal(result, results[0], check_exact=True)
    assert_same_labels(results[0], expected, atol=1e-12)
    assert blas_threads() == {2}


@pytest.mark.parametrize(("n_jobs", "n_threads"), [(None, 16), (3, 3), (-1, 40), (-2, 39), (-100, 1)])
def test_n_jobs_counts_as_in_joblib(n_jobs, n_threads, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(40), raising=False)
    assert thread_count(n_jobs) == n_threads


@pytest.fixture
def ctrl_c_raises():
    """A process that a shell starts in the background ignores SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.usefixtures("small_blocks")
def test_forked_workers(query, reference, expected):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        for result in pool.starmap_async(projected, [(query, reference)] * 3).get(timeout=120):
            assert_same_labels(result, expected)


@pytest.mark.usefixtures("small_blocks", "ctrl_c_raises")
def test_interruption(query, reference, monkeypatch):
    query = ad.concat([query] * 50, index_unique="-")
    read, blocks = CsrSource.read, []

    def interrupting(source, rows):
        if isinstance(rows, range):
            blocks.append(rows)
            if rows.start == 70:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return read(source, rows)

    monkeypatch.setattr(CsrSource, "read", interrupting)
    with pytest.raises(KeyboardInterrupt):
        scm.tl.project(query, reference, n_jobs=2)
    assert len(blocks) < 30
    assert list(query.obs) == ["label"]
    assert not query.uns
