"""The one block reader."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from scanpy_scmap._blocks.containers.source import SAMPLE_RUNS, Source
from scanpy_scmap._types import Array, Positions

from .rows import BadValueError, Block


@dataclass(frozen=True)
class Matrix:
    """Some or all rows and columns of a container, read a block at a time and never copied whole."""

    source: Source
    rows: Array | None = None
    columns: Array | None = None
    n_jobs: int | None = None

    @property
    def shape(self) -> tuple[int, int]:
        n_rows = self.source.shape[0] if self.rows is None else len(self.rows)
        return n_rows, self.source.shape[1] if self.columns is None else len(self.columns)

    def take(self, rows: Array) -> Matrix:
        """The given rows, which ascend. Nothing is read."""
        if len(rows) == self.shape[0]:
            return self
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def take_columns(self, columns: Array) -> Matrix:
        """The given columns. Nothing is read."""
        return replace(self, columns=columns if self.columns is None else self.columns[columns])

    def cheap_sample(self, size: int) -> Positions:
        """Rows from across the matrix, for purposes where it does not matter that they depend on the container."""
        return spread_sample(self.shape[0], size, n_runs=self.source.affordable_runs)

    def map[R](self, function: Callable[[Block, slice], R], description: str) -> Iterator[R]:
        """Yield `function(block, its rows)` for each block, in order, computed in parallel."""
        return self.source.map(partial(_apply, function, self.columns), self.rows, self.n_jobs, description)


def _apply[R](function: Callable[[Block, slice], R], columns: Array | None, block: Block, span: slice) -> R:
    try:
        return function(block if columns is None else block.take_columns(columns), span)
    except BadValueError as error:
        raise BadValueError(span.start + error.row, error.column, error.value) from None


def spread_sample(
    n_rows: int, size: int, rng: np.random.Generator | None = None, *, n_runs: int = SAMPLE_RUNS
) -> Positions:
    """At most `size` ascending rows, in short runs from the first row to the last.

    Runs keep a sample cheap on disk. With `rng`, each lies at random within its share of the rows.
    """
    if n_rows <= size:
        return np.arange(n_rows)
    n_runs = min(n_runs, size)
    length = size // n_runs
    if rng is None:
        starts = np.linspace(0, n_rows - length, n_runs).astype(np.intp)
    else:
        edges = np.arange(n_runs + 1) * n_rows // n_runs
        starts = rng.integers(edges[:-1], edges[1:] - length, endpoint=True)
    return np.unique(starts[:, None] + np.arange(length))
