"""The one block reader."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .progress import with_progress
from .selection import BadValueError
from .threads import thread_map

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from numpy.typing import NDArray

    from .dense import Block
    from .sources import Source

R = TypeVar("R")

_SAMPLE_RUNS = 64


@dataclass(frozen=True)
class Matrix:
    """Some or all rows and columns of a container, read a block at a time and never copied whole."""

    source: Source
    rows: NDArray[Any] | None = None
    columns: NDArray[Any] | None = None
    n_jobs: int | None = None

    @property
    def shape(self) -> tuple[int, int]:
        n_rows, n_columns = self.source.shape
        return (
            n_rows if self.rows is None else len(self.rows),
            n_columns if self.columns is None else len(self.columns),
        )

    def take(self, rows: NDArray[Any]) -> Matrix:
        """The given rows, which ascend. Nothing is read."""
        if len(rows) == self.shape[0]:
            return self
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def map(self, function: Callable[[Block, slice], R], description: str) -> Iterator[R]:
        """Yield `function(block, its rows)` for each block, in order, computed in parallel."""
        spans = self._spans()
        results = thread_map(partial(self._apply, function), spans, self.n_jobs)
        return with_progress(results, len(spans), description)

    def _spans(self) -> list[slice]:
        n_rows, step = self.shape[0], self.source.block_rows
        if self.rows is None or self.source.random_access:
            edges = [*range(0, n_rows, step), n_rows]
        else:
            edges = [0, *(np.flatnonzero(np.diff(self.rows // step)) + 1).tolist(), n_rows]
        return [slice(start, stop) for start, stop in pairwise(edges) if stop > start]

    def _apply(self, function: Callable[[Block, slice], R], span: slice) -> R:
        block = self.source.read(range(span.start, span.stop) if self.rows is None else self.rows[span])
        try:
            return function(block if self.columns is None else block.take_columns(self.columns), span)
        except BadValueError as error:
            raise BadValueError(span.start + error.row, error.column, error.value) from None


def spread_sample(n_rows: int, size: int, rng: np.random.Generator | None = None) -> NDArray[np.intp]:
    """At most `size` ascending rows, in short runs from the first row to the last.

    Runs keep a sample cheap on disk. With `rng`, each lies at random within its share of the rows.
    """
    if n_rows <= size:
        return np.arange(n_rows)
    n_runs = min(_SAMPLE_RUNS, size)
    length = size // n_runs
    if rng is None:
        starts = np.linspace(0, n_rows - length, n_runs).astype(np.intp)
    else:
        edges = np.arange(n_runs + 1) * n_rows // n_runs
        starts = rng.integers(edges[:-1], edges[1:] - length, endpoint=True)
    return np.unique(starts[:, None] + np.arange(length))
