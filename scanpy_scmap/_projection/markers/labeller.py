"""Labelling cells with a marker index."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from scanpy_scmap._blocks.matrix import spread_sample
from scanpy_scmap._blocks.rows import Block
from scanpy_scmap._blocks.threads import single_threaded_blas
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.matching import GeneMatch
from scanpy_scmap._projection.index import Index
from scanpy_scmap._projection.labelling import Labeller, Matches, Settings
from scanpy_scmap._types import Positions

from .cells import Sample
from .evidence import evidence_record
from .models import AdaptedModel, PlainModel, Verdicts, adapt

THRESHOLD = 0.5
LEAST_LEAD = 0.5
"""A cell is ambiguous unless its likeliest type leads the next by this much probability."""
SAMPLE_CELLS, SAMPLE_CELLS_PER_TYPE, MOST_SAMPLE_CELLS = 5_000, 30, 15_000
RUNS_FROM_CELLS = 500_000
_LEAST_RUNS, _CELLS_PER_RUN = 128, 16_000


def make_labeller(index: Index, query: Expression, match: GeneMatch, settings: Settings) -> Labeller:
    """Choose markers among the shared genes, and learn from a sample of each batch."""
    shared = match.found
    batches = None if settings.batches is None or not settings.adapt else settings.batches + 1
    with single_threaded_blas:
        plain = PlainModel(index, shared, query)
        models: dict[int, PlainModel | AdaptedModel] = {0: plain}
        if settings.adapt:
            size = min(max(SAMPLE_CELLS, SAMPLE_CELLS_PER_TYPE * len(index.types)), MOST_SAMPLE_CELLS)
            # One seed for all, so that a batch gets the labels that it would get as a query of its own.
            seed = np.random.default_rng(settings.rng).integers(2**63)
            for batch, cells in _members(batches, query.n_obs).items():
                rng = np.random.default_rng(seed)
                models[batch] = adapt(plain, Sample.load(query.take(_draw(cells, size, rng)), plain.conversion), rng)
    record = evidence_record(plain, match)
    return MarkerLabeller(plain, models, batches, shared[plain.markers], settings.store_scores, record)


@dataclass
class MarkerLabeller(Labeller):
    """A model for each batch."""

    plain: PlainModel
    models: dict[int, PlainModel | AdaptedModel]
    batches: Positions | None
    used: Positions
    stores_scores: bool
    record: dict[str, Any]

    def __call__(self, block: Block, cells: slice) -> Matches:
        probabilities, similarity, blends = self._apply_models(block, cells)
        every, has_signal = np.arange(len(similarity)), ~np.isnan(similarity)
        nearest = probabilities.argmax(axis=1)
        best = probabilities[every, nearest]
        per_cell: dict[str, Any] = {}
        if self.stores_scores:
            per_cell["similarities"] = (probabilities * (similarity / best)[:, None]).astype(np.float32)
        probabilities[every, nearest] = -1
        runner_up = probabilities.argmax(axis=1)
        ambiguous = has_signal & (best - probabilities[every, runner_up] < LEAST_LEAD)
        ambiguous[blends] = True
        per_cell["runner_up"] = np.where(has_signal, runner_up, -1).astype(np.int32)[:, None]
        return Matches(np.where(has_signal, nearest, -1).astype(np.int32), similarity, ambiguous, per_cell)

    def conclude(self) -> dict[str, Any]:
        return self.record

    def _apply_models(self, cells: Block, span: slice) -> Verdicts:
        if self.batches is None:
            return self.models[0](cells)
        self.plain.features(cells)  # checks the values while an error can still tell their place in the block
        probabilities, similarity = np.empty((len(cells), len(self.plain.levels)), np.float32), np.empty(len(cells))
        blends = []
        for batch, members in _members(self.batches[span], len(cells)).items():
            probabilities[members], similarity[members], among_members = self.models[batch](cells.take(members))
            blends.append(members[among_members])
        return Verdicts(probabilities, similarity, np.concatenate(blends))


def _draw(cells: Positions, size: int, rng: np.random.Generator) -> Positions:
    """A random sample. From an atlas it is taken in runs, or it would touch nearly every chunk of a file."""
    if len(cells) <= size:
        return cells
    if len(cells) < RUNS_FROM_CELLS:
        return np.sort(rng.choice(cells, size, replace=False))
    return cells[spread_sample(len(cells), size, rng, n_runs=max(_LEAST_RUNS, len(cells) // _CELLS_PER_RUN))]


def _members(batches: Positions | None, n_cells: int) -> dict[int, Positions]:
    """The cells of each batch, ascending."""
    if batches is None:
        return {0: np.arange(n_cells)}
    order = np.argsort(batches, kind="stable")
    present, starts = np.unique(batches[order], return_index=True)
    return dict(zip(present.tolist(), np.split(order, starts[1:]), strict=True))
