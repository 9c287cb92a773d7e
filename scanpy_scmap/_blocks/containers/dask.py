"""Dask arrays: the same functions, run as tasks on the user's scheduler."""

from __future__ import annotations

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any
from uuid import uuid4

import dask
import numpy as np
from dask.base import get_scheduler
from scipy import sparse

from scanpy_scmap._blocks.progress import with_progress
from scanpy_scmap._blocks.rows import Block
from scanpy_scmap._blocks.threads import own_threads, thread_count
from scanpy_scmap._types import Array

from .memory import open_in_memory
from .source import SAMPLE_RUNS, Source, rows_per_block
from .stored_array import refuse_missing_chunks
from .transposed import TransposedSource

_WAVE_BYTES = 2**27
_MOST_WAVE_CHUNKS = 256


def open_dask(x: Any) -> Source:
    """The reader for a dask array, whose chunks may be dense or sparse and of any shape."""
    if np.isnan(x.shape).any():
        raise ValueError("The dask array's chunk sizes are unknown. Call its compute_chunk_sizes() first.")
    # anndata's own tasks read a store that may lack chunks; any other array holds what the user computed.
    from_store = any(name.startswith("make_dask_chunk") for name in x.dask.layers)
    if x.numblocks[0] > 1 or x.numblocks[1] == 1:
        return DaskSource(x, from_store)
    if sparse.issparse(x._meta) and _cluster_client(x) is None:
        # Rechunking columns into rows would hold the whole matrix in this process.
        columns = x.to_delayed().ravel()
        return TransposedSource(lambda chunk: _checked(chunk.compute(), from_store), columns, x.shape, x.dtype)
    return DaskSource(x.rechunk({0: rows_per_block(2**26, x.shape[1], 1)}, method="tasks"), from_store)


class DaskSource(Source):
    """One task for each row of chunks. Only the tasks' results come back."""

    def __init__(self, x: Any, from_store: bool) -> None:
        self._x, self._from_store = x, from_store
        self._chunks = x.to_delayed()
        self._edges = np.cumsum([0, *x.chunks[0]])
        self.shape, self.dtype = x.shape, x.dtype
        self.affordable_runs = min(max(len(self._chunks) // 64, 8), SAMPLE_RUNS)

    def map[R](
        self, function: Callable[[Block, slice], R], rows: Array | None, n_jobs: int | None, description: str
    ) -> Iterator[R]:
        # As a node of its own, the function and the index inside it are sent to each worker once.
        work = dask.delayed(_Work(function, self._from_store), name=f"scmap-work-{uuid4().hex}", traverse=False)
        edges = self._edges if rows is None else np.searchsorted(rows, self._edges)
        tasks = [
            dask.delayed(_run, pure=False)(
                work, None if rows is None else rows[start:stop] - first_row, int(start), *chunks
            )
            for chunks, first_row, start, stop in zip(self._chunks, self._edges, edges, edges[1:], strict=False)
            if stop > start
        ]
        client = _cluster_client(self._x)
        results = _in_waves(tasks, thread_count(n_jobs)) if client is None else _on_cluster(client, tasks)
        return chain.from_iterable(with_progress(results, len(tasks), description))


@dataclass(frozen=True)
class _Work[R]:
    function: Callable[[Block, slice], R]
    from_store: bool


def _run[R](work: _Work[R], rows: Array | None, offset: int, *chunks: Any) -> list[R]:
    """Work through one row of chunks in blocks, as for any matrix in memory."""

    def apply(block: Block, span: slice) -> R:
        return work.function(block, slice(offset + span.start, offset + span.stop))

    parts = [_checked(chunk, work.from_store) for chunk in chunks]
    if len(parts) > 1:
        parts = [sparse.hstack(parts, format="csr") if sparse.issparse(parts[0]) else np.hstack(parts)]
    return list(open_in_memory(parts[0]).map(apply, rows, 1, ""))


def _checked(chunk: Any, from_store: bool) -> Any:
    if from_store and sparse.issparse(chunk):
        refuse_missing_chunks(chunk.data, chunk.indices, chunk.indptr)
    return chunk


def _cluster_client(x: Any) -> Any:
    client = getattr(get_scheduler(collections=[x]), "__self__", None)
    return client if hasattr(client, "scheduler_info") else None


def _in_waves(tasks: list[Any], n_threads: int) -> Iterator[Any]:
    """Compute as many tasks at a time as keeps their results small, since dask returns them all at once."""
    size = 4 * n_threads
    with own_threads:
        while tasks:
            results, tasks = dask.compute(*tasks[:size], num_workers=n_threads), tasks[size:]
            if tasks:
                size = int(np.clip(_WAVE_BYTES // len(pickle.dumps(results[0])), n_threads, _MOST_WAVE_CHUNKS))
            yield from results


def _on_cluster(client: Any, tasks: list[Any]) -> Iterator[Any]:
    with warnings.catch_warnings():
        # The index is in the graph on purpose: scattered data would be lost with the workers that hold them.
        warnings.filterwarnings("ignore", "Sending large graph")
        futures = deque(client.compute(tasks))
    try:
        while futures:
            yield futures[0].result()
            futures.popleft()
    finally:
        if futures:
            client.cancel(list(futures))
