"""What the block reader asks of a container."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from scanpy_scmap._blocks.progress import with_progress
from scanpy_scmap._blocks.rows import Block
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._types import Array

MOST_BLOCK_ROWS = 4096
_LEAST_BLOCKS, _LEAST_SHARED_ROWS = 4, 200
SAMPLE_RUNS = 64


class Source(ABC):
    """A container of cells x genes."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    random_access = False
    """Whether scattered rows cost no more than neighbouring ones. If not, rows are asked for in order."""
    affordable_runs = SAMPLE_RUNS
    """From how many places cells can be taken at a small share of the cost of reading them all."""

    @abstractmethod
    def map[R](
        self, function: Callable[[Block, slice], R], rows: Array | None, n_jobs: int | None, description: str
    ) -> Iterator[R]:
        """Yield `function(block, its place among the rows)` for the given rows, or all, in order."""


class ThreadedSource(Source):
    """A container whose blocks the thread pool reads."""

    block_rows: int

    @abstractmethod
    def read(self, rows: range | Array) -> Block:
        """The given rows."""

    def map[R](
        self, function: Callable[[Block, slice], R], rows: Array | None, n_jobs: int | None, description: str
    ) -> Iterator[R]:
        def apply(span: slice) -> R:
            return function(self.read(range(span.start, span.stop) if rows is None else rows[span]), span)

        if rows is None or self.random_access:
            n_rows = self.shape[0] if rows is None else len(rows)
            spans = spans_between([*range(0, n_rows, self._even_rows(n_rows)), n_rows])
        else:
            spans = spans_between([0, *(np.flatnonzero(np.diff(rows // self.block_rows)) + 1).tolist(), len(rows)])
        return with_progress(thread_map(apply, spans, n_jobs), len(spans), description)

    def _even_rows(self, n_rows: int) -> int:
        """The size of blocks that threads can share out, also where the rows are few."""
        n_blocks = max(-(-n_rows // self.block_rows), min(n_rows // _LEAST_SHARED_ROWS, _LEAST_BLOCKS), 1)
        return max(-(-n_rows // n_blocks), 1) if self.random_access else self.block_rows


def spans_between(edges: list[int]) -> list[slice]:
    """The non-empty slices from each edge to the next."""
    return [slice(start, stop) for start, stop in pairwise(edges) if stop > start]


def spans_of_size(sizes: Array, budget: float) -> list[slice]:
    """Runs of consecutive items whose sizes add up to about `budget`."""
    edges = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // budget)) + 1
    return spans_between([0, *edges.tolist(), len(sizes)])


def rows_per_block(values_per_block: int, n_values: int, n_rows: int) -> int:
    """How many average rows hold about `values_per_block` values."""
    return min(max(values_per_block * int(n_rows) // max(int(n_values), 1), 1), MOST_BLOCK_ROWS)
