"""Labelling cells with a marker index."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from scanpy_scmap._blocks.progress import with_progress
from scanpy_scmap._blocks.rows import Block
from scanpy_scmap._blocks.threads import own_threads
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.matching import GeneMatch
from scanpy_scmap._projection.index import Index
from scanpy_scmap._projection.labelling import Labeller, Matches, Settings
from scanpy_scmap._types import Positions

from .cells import Sample, logged
from .evidence import evidence_record
from .models import AdaptedModel, PlainModel
from .platforms import LEAST_RISE, varying_genes
from .reference import PANEL_GENES, SharedReference, require_genes
from .sampling import draw_sample, missed_stretches, sample_size
from .survey import Survey

Models = dict[int, PlainModel | AdaptedModel]


def make_labeller(index: Index, query: Expression, match: GeneMatch, settings: Settings) -> Labeller:
    """Choose markers among the shared genes, and learn from a sample of each batch."""
    require_genes(index, match, settings.min_genes)
    with own_threads:
        plain = PlainModel(SharedReference(index, match.found, query), with_scores=settings.store_scores)
    # One seed for all, so that a batch gets the labels that it would get as a query of its own.
    fit = partial(_fit, index, query, plain, settings, int(np.random.default_rng(settings.rng).integers(2**63)))
    models: Models = fit(None) if settings.adapt or settings.batches is not None else {0: plain}
    used = np.unique(np.concatenate([model.reference.shared[model.reference.markers] for model in models.values()]))
    surprise = np.zeros(len(index.genes), np.float32)
    for model in models.values():
        if isinstance(model, AdaptedModel):
            np.maximum.at(surprise, model.reference.shared, model.surprise)
    record = evidence_record(plain.reference, match, surprise[plain.reference.shared])
    return MarkerLabeller(plain, models, settings.batches, used, record, fit)


def nearest_types(index: Index, few_cells: Expression, match: GeneMatch) -> Positions:
    """Each cell's, without a verdict on it; -1 for a cell without signal."""
    with own_threads:
        reference = SharedReference(index, match.found, few_cells)
        levels = few_cells.load(reference.conversion.narrowed(reference.markers))
        nearest = reference.classifier.of_cells(logged(levels)).argmax(axis=1)
    return np.where(np.diff(levels.indptr) > 0, nearest, -1)


@dataclass
class MarkerLabeller(Labeller):
    """A model for each batch."""

    plain: PlainModel
    models: Models
    batches: Positions | None
    used: Positions
    record: dict[str, Any]
    refit: Callable[[Positions], Models] | None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"refit": None}  # it holds the query

    def __call__(self, block: Block, cells: slice) -> Matches:
        if self.batches is None:
            return self.models[0](block)
        self.plain.markers(block)  # checks the values while an error can still tell their place in the block
        members = _members(self.batches[cells], len(block))
        matches = Matches.stack([self.models[batch](block.take(rows)) for batch, rows in members.items()])
        return matches.take(np.argsort(np.concatenate(list(members.values()))))

    def revised(self, matches: Matches) -> Labeller | None:
        """With new samples that include the stretches of cells which the first ones missed."""
        if self.refit is None or matches.unfamiliar is None or not len(missed := missed_stretches(matches.unfamiliar)):
            return None
        return replace(self, models=self.models | self.refit(missed), refit=None)

    def conclude(self) -> dict[str, Any]:
        return self.record


def _fit(
    index: Index, query: Expression, plain: PlainModel, settings: Settings, seed: int, missed: Positions | None
) -> Models:
    """A model for every batch, or for those with `missed` cells."""
    models: Models = {}
    batches = list(_members(settings.batches, query.n_obs).items())
    with own_threads:
        for batch, cells in with_progress(iter(batches), len(batches), "Learning from batches"):
            extra = np.flatnonzero(np.isin(cells, () if missed is None else missed))
            if missed is None or len(extra):
                models[batch] = _fit_batch(index, query.take(cells), plain, settings, seed, extra)
    return models


def _fit_batch(
    index: Index, batch: Expression, plain: PlainModel, settings: Settings, seed: int, missed: Positions
) -> PlainModel | AdaptedModel:
    draw = partial(draw_sample, batch, size=sample_size(len(index.types)), missed=missed, seed=seed)

    def on_genes(genes: Positions) -> tuple[PlainModel, Sample]:
        reference = SharedReference(index, genes, batch)
        return PlainModel(reference, with_scores=settings.store_scores), draw(reference.conversion)

    def adapted(plain: PlainModel, sample: Sample) -> AdaptedModel | None:
        survey = Survey.of(plain.reference, sample, np.random.default_rng(seed))
        return None if survey is None else AdaptedModel(plain, survey, batch.n_obs, batch.matrix.n_jobs)

    sample = draw(plain.reference.conversion)
    if settings.batches is not None and len(genes := plain.reference.measured_in(sample)) < len(plain.reference.shared):
        plain, sample = on_genes(genes)
    if not settings.adapt or (model := adapted(plain, sample)) is None:
        return plain
    if model.is_misled and len(genes := varying_genes(plain.reference, sample)) >= PANEL_GENES:
        del sample
        other = adapted(*on_genes(genes))
        if other and not other.holds_spots and other.mean_similarity > model.mean_similarity + LEAST_RISE:
            return other
    return model


def _members(batches: Positions | None, n_cells: int) -> dict[int, Positions]:
    """The cells of each batch, ascending."""
    if batches is None:
        return {0: np.arange(n_cells)}
    order = np.argsort(batches, kind="stable")
    present, starts = np.unique(batches[order], return_index=True)
    return dict(zip(present.tolist(), np.split(order, starts[1:]), strict=True))
