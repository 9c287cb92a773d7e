"""Labelling cells by their nearest reference cells."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._blocks.memory import require_memory
from scanpy_scmap._blocks.rows import Block, Rows
from scanpy_scmap._expression.expression import Conversion, Expression
from scanpy_scmap._expression.matching import GeneMatch
from scanpy_scmap._projection.index import Index
from scanpy_scmap._projection.labelling import Labeller, Matches, Settings
from scanpy_scmap._types import Positions, Vector

from .exact import ExactSearch

if TYPE_CHECKING:  # faiss is optional
    from .approximate import ApproximateSearch

THRESHOLD = 0.5
_QUERY_VALUES = 2**21  # of the dense part of a block
_RECALL_CELLS = 512
_BYTES_PER_NEIGHBOR = 32  # a row and a cosine, twice while the blocks are joined


def make_labeller(index: Index, query: Expression, match: GeneMatch, settings: Settings) -> Labeller:
    """Prepare the reference cells for a query that is aligned to their genes."""
    assert index.cells is not None
    match.require(len(match.found), settings.min_genes)
    require_memory(
        query.n_obs * settings.n_neighbors * _BYTES_PER_NEIGHBOR,
        f"{settings.n_neighbors:,} neighbours for each of {query.n_obs:,} cells",
        "Lower n_neighbors.",
    )
    conversion, exact = query.as_log(like=index.scale), ExactSearch(index.cells, match.found)
    if not len(exact.searchable):
        raise ValueError(
            f"No reference cell expresses any of the {len(match.found):,} genes that it shares with the query. "
            "Index the reference on other genes."
        )
    approximate = None
    if settings.approximate:
        from .approximate import tuned_search

        rng = np.random.default_rng(settings.rng)
        sample = _unit_length(query.sample(_RECALL_CELLS, rng).load(conversion))
        approximate = tuned_search(exact, sample, settings.n_neighbors, rng, query.matrix.n_jobs)
    return CellLabeller(match.found, index.cells.codes, len(index.types), settings, conversion, exact, approximate)


@dataclass
class CellLabeller(Labeller):
    """Finds neighbours, as positions among the index's cells, and sees whether the nearest share a type."""

    used: Positions
    codes: NDArray[np.int32]
    n_types: int
    settings: Settings
    conversion: Conversion
    exact: ExactSearch
    approximate: ApproximateSearch | None

    def __call__(self, block: Block, cells: slice) -> Matches:  # noqa: ARG002
        return Matches.stack([self._match(_unit_length(rows)) for rows in _parts(self.conversion(block))])

    def conclude(self) -> dict[str, Any]:
        return {"recall": 1.0} if self.approximate is None else self.approximate.record()

    def _match(self, queries: Vector) -> Matches:
        settings = self.settings
        n_wanted = max(settings.n_neighbors, settings.n_agree)
        by_type = None
        if settings.store_scores and self.n_types:
            by_type = np.full((len(queries), self.n_types), -np.inf, np.float32)
        if self.approximate is None:
            candidates = self.exact.candidates(queries, n_wanted, by_type)
        else:
            candidates = self.approximate.candidates(queries, n_wanted)
        empty = ~queries.any(axis=1)
        candidates[empty] = -1
        neighbors, similarities = self.exact.nearest(queries, candidates, n_wanted)

        voters = neighbors[:, : settings.n_agree]
        types = np.where(voters < 0, -1, self.codes[voters]).astype(np.int32)
        per_cell = {
            "neighbors": neighbors[:, : settings.n_neighbors],
            "neighbor_similarities": similarities[:, : settings.n_neighbors],
        }
        if by_type is not None:
            per_cell["similarities"] = np.where(
                np.reshape(empty, (-1, 1)) | np.isinf(by_type), np.nan, np.minimum(by_type, 1)
            )
        return Matches(types[:, 0], similarities[:, 0], ((types != types[:, :1]) & (types >= 0)).any(axis=1), per_cell)


def _parts(rows: Rows) -> Iterator[Rows]:
    n_parts = -(-len(rows) * rows.n_columns // _QUERY_VALUES)
    if n_parts <= 1:
        yield rows
    else:
        yield from map(rows.take, np.array_split(np.arange(len(rows)), min(n_parts, len(rows))))


def _unit_length(rows: Rows) -> Vector:
    dense = rows.to_dense()
    norms = np.sqrt(np.einsum("ij,ij->i", dense, dense))
    dense /= np.where(norms > 0, norms, 1)[:, None]
    return dense
