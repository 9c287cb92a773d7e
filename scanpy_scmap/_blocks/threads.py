"""A thread pool for kernels that release the GIL."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ContextDecorator, ExitStack
from functools import cache
from numbers import Integral

from threadpoolctl import ThreadpoolController

# More threads add no speed, since memory bandwidth is the limit, and each holds blocks in memory.
_MOST_DEFAULT_THREADS = 16
_WORKER = "scmap-worker"


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for; negative values count back from all cores, as in joblib."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is None:
        return min(cores, _MOST_DEFAULT_THREADS)
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs={n_jobs!r} is no number of threads. Pass a positive integer, or -1 for all cores.")
    return n_jobs if n_jobs > 0 else max(cores + 1 + n_jobs, 1)


def thread_map[T, R](function: Callable[[T], R], items: Sequence[T], n_jobs: int | None) -> Iterator[R]:
    """Yield `function(item)` in order, working only a few items ahead of the consumer."""
    n_threads = thread_count(n_jobs)
    with own_threads:
        # A worker that waited for other workers could wait for ever.
        if min(n_threads, len(items)) <= 1 or threading.current_thread().name.startswith(_WORKER):
            yield from map(function, items)
            return
        pool = own_threads.pool(n_threads)
        pending: deque[Future[R]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 3 * n_threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            wait([future for future in pending if not future.cancel()])


@cache
def _blas_libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # kernels multiply through SciPy's BLAS, which must be loaded to be found

    return ThreadpoolController().select(user_api="blas")


class _OwnThreads(ContextDecorator):
    """While any call is inside, BLAS keeps to one thread, and pools stay open: a new thread is slow to get a core.

    The last call to leave ends the threads, so that a later fork inherits none. Calls share one limit, since
    overlapping ones would restore each other's values. A thread of its own sets and lifts it, as threadpoolctl asks.
    """

    def __init__(self) -> None:
        self._limit = ExitStack()
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._pools: dict[int, ThreadPoolExecutor] = {}
        self._limit.close()

    def pool(self, n_threads: int) -> ThreadPoolExecutor:
        with self._lock:
            return self._pools.setdefault(n_threads, ThreadPoolExecutor(n_threads, _WORKER))

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                libraries, self._keeper = _blas_libraries(), ThreadPoolExecutor(1, "scmap-blas")
                self._keeper.submit(lambda: self._limit.enter_context(libraries.limit(limits=1))).result()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._keeper.submit(self._limit.close)
                while self._pools:
                    self._pools.popitem()[1].shutdown()
                self._keeper.shutdown()


own_threads = _OwnThreads()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=own_threads.reset)
