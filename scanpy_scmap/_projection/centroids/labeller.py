"""Labelling cells by their nearest centroid."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scanpy_scmap._blocks.jit import aligned_zeros
from scanpy_scmap._blocks.rows import Block, Rows
from scanpy_scmap._blocks.simd import LANES
from scanpy_scmap._expression.expression import Conversion, Expression
from scanpy_scmap._expression.matching import GeneMatch
from scanpy_scmap._expression.ranks import ranks_by_counting
from scanpy_scmap._messages import control, listing, warn
from scanpy_scmap._projection.index import Index
from scanpy_scmap._projection.labelling import Labeller, Matches, Settings
from scanpy_scmap._types import Flags, Positions, Vector

from . import kernels

THRESHOLD = 0.7
# On fewer cells, dropping the features that none expresses would drop most features.
ZERO_FILTER_FROM_CELLS = 100
# Closer similarities differ by rounding alone, and go to the first type.
_TIES: dict[type, float] = {np.float32: 1e-6, np.float64: 1e-12}


def make_labeller(index: Index, query: Expression, match: GeneMatch, settings: Settings) -> Labeller:
    """Prepare the centroids for a query that is aligned to their genes.

    The paper uses only features that some cell expresses. A sample tells which those probably
    are, so that the query is read twice only if a later cell expresses another.
    """
    match.require(len(match.found), settings.min_genes)
    conversion = query.as_log(like=index.scale)
    used = match.found
    filters_zeros = settings.flavor == "paper" and query.n_obs >= ZERO_FILTER_FROM_CELLS
    if filters_zeros:
        for size in (256, max(query.n_obs // 16, 4096)):
            sample = query.take(query.matrix.cheap_sample(size))
            detected = np.any(list(sample.map_rows(conversion, _detected)), axis=0)
            used = np.flatnonzero(detected)
            if len(used) == len(match.found) or size >= query.n_obs:
                break
    precision = np.float32 if query.matrix.source.dtype == np.float32 else np.float64
    return CentroidLabeller(index, match, settings, conversion, used, filters_zeros, precision)


@dataclass
class CentroidLabeller(Labeller):
    """Centroids on the features in use, centred and ranked once for all cells."""

    index: Index
    match: GeneMatch
    settings: Settings
    conversion: Conversion
    used: Positions
    filters_zeros: bool
    precision: type[np.floating[Any]]
    """Of the matrix products: single for single-precision input, which halves their time."""

    def __post_init__(self) -> None:
        centroids = np.asarray(self.index.per_gene["centroids"][self.used], np.float64)
        self._varying = np.flatnonzero((centroids != centroids[:1]).any(axis=0))
        self._in_use = np.isin(np.arange(len(self.index.genes)), self.used)
        if len(self._varying):
            self._prepared = _prepare(centroids[:, self._varying], self._in_use, self.precision)

    def __call__(self, block: Block, cells: slice) -> Matches:  # noqa: ARG002
        rows = self.conversion(block)
        detected = _detected(rows) if self.filters_zeros else None
        n_cells = len(rows)
        nearest, similarity = np.full(n_cells, -1, np.int32), np.full(n_cells, np.nan)
        ambiguous = np.zeros(n_cells, np.bool_)
        scores = np.full((n_cells * self.settings.store_scores, len(self.index.types)), np.nan, np.float32)
        # If a feature outside those in use is expressed, the pass will be repeated, and needs only `detected`.
        if len(self._varying) and (detected is None or self._in_use[detected].all()):
            kernels.match_cells(
                rows.arrays,
                ranks_by_counting(rows.data, rows.indptr, len(self.used)),
                (len(self.used), self._varying, *self._prepared),
                (self.settings.flavor == "paper", _TIES[self.precision]),
                (nearest, similarity, ambiguous, scores),
            )
        per_cell = {"similarities": scores} if self.settings.store_scores else {}
        return Matches(nearest, similarity, ambiguous, per_cell, detected)

    def revised(self, matches: Matches) -> Labeller | None:
        if matches.detected is None or matches.detected.sum() == len(self.used):
            return None
        return replace(self, used=np.flatnonzero(matches.detected))

    def conclude(self) -> dict[str, Any]:
        self.match.require(len(self.used), self.settings.min_genes)
        constant = np.delete(self.index.types, self._varying)
        cause = (
            f"constant on the {len(self.used):,} features in use, as happens when medians vanish on shallow counts. "
            f"Use {control('tl.annotate')}, which needs no medians."
        )
        if not len(self._varying):
            raise ValueError(f"No cell can be labelled: every centroid is {cause}")
        if len(constant):
            warn(f"No cell can be labelled {listing(constant, 20)}: each of these centroids is {cause}")
        return {}


def _detected(rows: Rows) -> Flags:
    return kernels.detected_genes(rows.indices, rows.n_columns)


def _prepare(centroids: Vector, in_use: Flags, precision: type[np.floating[Any]]) -> tuple[Any, Any, Any]:
    """Unit-length centred values and ranks, and what turns a product with the former into a cosine.

    The first is panels x genes x the two x the types of a panel.
    """
    n_genes, n_types = centroids.shape
    by_type = (centroids - min(centroids.min(), 0)).T.flatten()
    ranks = ranks_by_counting(by_type, np.arange(n_types + 1) * n_genes, n_genes).reshape(n_types, n_genes).T
    values, ranks = centroids - centroids.mean(axis=0), ranks - ranks.mean(axis=0)
    spread, norm = np.linalg.norm(values, axis=0), np.linalg.norm(centroids, axis=0)
    both = np.pad([values / spread, ranks / np.linalg.norm(ranks, axis=0)], ((0, 0), (0, 0), (0, -n_types % LANES)))
    panels = aligned_zeros((both.shape[2] // LANES, len(in_use), 2, LANES), precision)
    panels[:, in_use] = both.reshape(2, n_genes, -1, LANES).transpose(2, 1, 0, 3)
    return panels, spread / norm, centroids.mean(axis=0) / norm
