"""Labelling cells by their nearest centroid."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from scanpy_scmap._blocks.rows import offsets
from scanpy_scmap._blocks.selection import positions_in
from scanpy_scmap._messages import listing, warn
from scanpy_scmap._projection.labelling import Labeller, Matches

from . import kernels

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from scanpy_scmap._blocks.dense import Block
    from scanpy_scmap._input.conversion import Conversion
    from scanpy_scmap._input.expression import Expression
    from scanpy_scmap._input.matching import GeneMatch
    from scanpy_scmap._projection.index import Index
    from scanpy_scmap._projection.labelling import Settings

THRESHOLD = 0.7
# On fewer cells, dropping the features that none expresses would throw away most of the evidence.
ZERO_FILTER_FROM_CELLS = 100


def make_labeller(index: Index, query: Expression, match: GeneMatch, settings: Settings) -> Labeller:
    """Prepare the centroids for a query that is aligned to their genes.

    The paper uses only features that some cell expresses. A sample tells which those probably
    are, so that the query is read twice only if a later cell expresses another.
    """
    conversion = query.as_log(like=index.scale)
    used = match.found
    filters_zeros = settings.flavor == "paper" and query.n_obs >= ZERO_FILTER_FROM_CELLS
    if filters_zeros:
        for size in (256, max(query.n_obs // 16, 4096)):
            detected = np.any(list(query.sample(size).map(partial(_detected, conversion))), axis=0)
            used = np.flatnonzero(detected)
            if len(used) == len(match.found) or size >= query.n_obs:
                break
    return CentroidLabeller(index, match, settings, conversion, used, filters_zeros)


@dataclass
class CentroidLabeller(Labeller):
    """Centroids on the features in use, centred and ranked once for all cells."""

    index: Index
    match: GeneMatch
    settings: Settings
    conversion: Conversion
    used: NDArray[np.intp]
    filters_zeros: bool

    def __post_init__(self) -> None:
        centroids = np.asarray(self.index.per_gene["centroids"][self.used], np.float64)
        self._varying = np.flatnonzero((centroids != centroids[:1]).any(axis=0))
        self._places = positions_in(self.used, len(self.index.genes))
        if len(self._varying):
            self._prepared = _prepare(centroids[:, self._varying])

    def __call__(self, block: Block, cells: slice) -> Matches:  # noqa: ARG002
        rows = self.conversion(block)
        n_cells = len(rows)
        nearest, similarity = np.full(n_cells, -1, np.int32), np.full(n_cells, np.nan)
        ambiguous, detected = np.zeros(n_cells, np.bool_), np.zeros(rows.n_columns, np.bool_)
        scores = np.full((n_cells * self.settings.store_scores, len(self.index.types)), np.nan, np.float32)
        if len(self._varying):
            kernels.match_cells(
                (rows.data, rows.indices, rows.indptr),
                (self._places, self._varying, *self._prepared),
                self.settings.flavor == "paper",
                (nearest, similarity, ambiguous, scores, detected),
            )
        else:
            detected[rows.indices] = True
        per_cell = {"similarities": scores} if self.settings.store_scores else {}
        return Matches(nearest, similarity, ambiguous, per_cell, detected if self.filters_zeros else None)

    def revised(self, matches: Matches) -> Labeller | None:
        if matches.detected is None or matches.detected.sum() == len(self.used):
            return None
        return replace(self, used=np.flatnonzero(matches.detected))

    def conclude(self) -> dict[str, Any]:
        self.match.require(len(self.used), self.settings.min_genes)
        constant = np.delete(self.index.types, self._varying)
        cause = (
            f"constant on the {len(self.used):,} features in use, as happens when medians vanish on shallow counts. "
            "tl.annotate needs no medians."
        )
        if not len(self._varying):
            raise ValueError(f"No cell can be labelled: every centroid is {cause}")
        if len(constant):
            warn(f"No cell can be labelled {listing(constant, 20)}: each of these centroids is {cause}")
        return {}


def _detected(conversion: Conversion, block: Block, _: slice) -> NDArray[np.bool_]:
    rows = conversion(block)
    return np.bincount(rows.indices, minlength=rows.n_columns) > 0


def _prepare(centroids: NDArray[np.float64]) -> tuple[Any, Any, Any, Any]:
    """Unit-length centred values and ranks, and what turns a product with the former into a cosine."""
    values, ranks = (x - x.mean(axis=0) for x in (centroids, np.column_stack([_ranks(c) for c in centroids.T])))
    spread, norm = np.linalg.norm(values, axis=0), np.linalg.norm(centroids, axis=0)
    return (
        np.ascontiguousarray(values / spread),
        np.ascontiguousarray(ranks / np.linalg.norm(ranks, axis=0)),
        spread / norm,
        centroids.mean(axis=0) / norm,
    )


def _ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    # scipy.stats.rankdata would add half a second of imports to the first call.
    _, inverse, ties = np.unique(values, return_inverse=True, return_counts=True)
    return (offsets(ties)[:-1] + (ties + 1) / 2)[inverse]
