"""Candidates from faiss, for references too large to compare with every query cell."""

from __future__ import annotations

import math
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from scanpy_scmap._blocks.threads import thread_count
from scanpy_scmap._messages import logger
from scanpy_scmap._types import Positions, Vector

try:
    import faiss
except ImportError as error:
    raise ImportError("approximate=True needs faiss. Install it with: pip install faiss-cpu") from error

from collections.abc import Iterator

from numpy.typing import NDArray

from .exact import ExactSearch

FEWEST_CELLS = 10_000
"""Below this, the exact search takes less time than building the faiss index."""
TARGET_RECALL = 0.98
"""On the sample, which leaves room for 0.95 on the whole query."""
_TRAINING_CELLS_PER_LIST = 40
_ADDED_VALUES = 2**22
_FIRST_PROBES, _FIRST_CANDIDATES_PER_NEIGHBOR = 4, 12


@dataclass
class ApproximateSearch:
    """An inverted file of one bit a gene (RaBitQ). Its candidates are scored exactly afterwards."""

    exact: ExactSearch
    index: Any
    candidates_per_neighbor: int = _FIRST_CANDIDATES_PER_NEIGHBOR
    recall: float = 0.0

    def candidates(self, queries: Vector, n_neighbors: int) -> Positions:
        """Cells among which each unit-length query's nearest probably are."""
        singles = self.exact.on_used_genes(queries)
        with _threads(1):  # blocks of the query already run side by side
            lists, distances = self._best_lists(singles)
            _, found = self.index.search_preassigned(
                singles, n_neighbors * self.candidates_per_neighbor, lists, distances
            )
        return found

    def _best_lists(self, queries: NDArray[np.float32]) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """The lists whose cells have the highest mean cosine, and the squared distances to their centres.

        faiss would take the nearest centres. On real data those are the short ones of shallow, noisy cells,
        which are seldom nearest neighbours.
        """
        centres = self.index.quantizer.reconstruct_n()
        cosines, lists = faiss.knn(queries, centres, self.index.nprobe, metric=faiss.METRIC_INNER_PRODUCT)
        return lists, (queries**2).sum(axis=1, keepdims=True) + (centres**2).sum(axis=1)[lists] - 2 * cosines

    def record(self) -> dict[str, Any]:
        """The chosen settings, and their recall."""
        lists = {"n_lists": self.index.nlist, "n_probes": self.index.nprobe}
        return {"recall": self.recall, "candidates_per_neighbor": self.candidates_per_neighbor, **lists}


def tuned_search(
    exact: ExactSearch, sample: Vector, n_neighbors: int, rng: np.random.Generator, n_jobs: int | None
) -> ApproximateSearch | None:
    """A search that finds enough of the sample's exact neighbours; None where the exact one is the better choice."""
    sample = sample[sample.any(axis=1)]
    if len(exact.searchable) < FEWEST_CELLS or not len(sample):
        return None
    search = ApproximateSearch(exact, _build(exact, rng, n_jobs))
    _, truth = exact.nearest(sample, exact.candidates(sample, n_neighbors), n_neighbors)
    search.index.nprobe = _FIRST_PROBES
    while search.index.nprobe <= search.index.nlist / 2:
        _, found = exact.nearest(sample, search.candidates(sample, n_neighbors), n_neighbors)
        search.recall = float(np.mean(found >= truth[:, -1:]))  # by similarity, so that a tie is no miss
        if search.recall >= TARGET_RECALL:
            return search
        search.index.nprobe *= 2
        search.candidates_per_neighbor *= 2
    logger.info("faiss found only %.0f%% of a sample's neighbours, so the search is exact.", 100 * search.recall)
    return None


def _build(exact: ExactSearch, rng: np.random.Generator, n_jobs: int | None) -> Any:
    cells, n_genes = exact.searchable, len(exact.used)
    n_lists = math.isqrt(len(cells) // 2)
    index = faiss.index_factory(n_genes, f"IVF{n_lists},RaBitQfs")  # on unit vectors, its distance orders as cosine
    training = rng.choice(cells, min(n_lists * _TRAINING_CELLS_PER_LIST, len(cells)), replace=False)
    with _threads(thread_count(n_jobs)):
        index.train(exact.unit_rows(np.sort(training)))
        for part in np.array_split(cells, -(-len(cells) * n_genes // _ADDED_VALUES)):
            index.add_with_ids(exact.unit_rows(part), part)
    return index


@contextmanager
def _threads(n_threads: int) -> Iterator[None]:
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(n_threads)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)
