"""Labelling a block of cells: each by itself, or with the help of a survey of its batch."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scanpy_scmap._blocks.rows import Block, Rows
from scanpy_scmap._expression.expression import Conversion
from scanpy_scmap._projection.labelling import Matches
from scanpy_scmap._types import Array, Flags, Floats, Positions

from . import calibration, kernels
from .blends import Blends
from .calibration import THRESHOLD, confidence_of, log_odds, probability
from .cells import chunks, logged
from .classifier import distinctness, lead, probabilities_of
from .comparison import Comparison, Profiles
from .droplets import depths
from .measures import CELLS_AT_ONCE, Context, Measures, joined, measure
from .neighbors import Anchors, choose_anchors
from .reference import SharedReference
from .studies import judge_sample
from .survey import Survey

LEAST_ODDS = 2
"""A cell is ambiguous unless its likeliest type is this many times as likely as the next."""
FAINT = 0.4
"""A cell whose call is less distinct than this share of its neighbours' is judged alone."""

_VECTOR_WIDTH = 32  # the product's inner loop is fastest on a multiple of this
_FULL_SEARCH_CELLS = 12_000
_SUREST_CALL = 0.999
_DEEP_COUNTS = 3_000


@dataclass(frozen=True)
class Calls:
    """The classifier's verdict on some cells."""

    probabilities: Floats
    """Cells x types."""
    nearest: Positions
    seconds: Positions
    leads: Floats
    """The log odds of the nearest type against the second."""
    counts: Floats
    """Zero for a cell without signal."""

    @classmethod
    def of(cls, log_posteriors: Floats, counts: Floats) -> Calls:
        """From cells x types."""
        nearest = log_posteriors.argmax(axis=1)
        leads, seconds = lead(log_posteriors, nearest)
        return cls(probabilities_of(log_posteriors), nearest, seconds, leads, counts)

    def measures(self, which: Positions | slice = slice(None)) -> Measures:
        """The log odds of the `call`, and the `depth` of the cell, up to where more counts add nothing."""
        best = np.clip(self.probabilities[which].max(axis=1), 1 - _SUREST_CALL, _SUREST_CALL)
        return {"call": log_odds(best), "depth": np.log(np.clip(self.counts[which], 1, _DEEP_COUNTS))}

    def matches(
        self, similarity: Floats, confidence: Floats, blends: Flags, unfamiliar: Flags, *, with_scores: bool
    ) -> Matches:
        """The results, with those of cells without signal blanked."""
        has_signal = self.counts > 0
        per_cell: dict[str, Array] = {}
        nearest, seconds = (np.where(has_signal, types, -1).astype(np.int32) for types in (self.nearest, self.seconds))
        confidence = np.where(blends, confidence / 2, confidence)
        similarity, confidence = (np.where(has_signal, p, np.nan).astype(np.float64) for p in (similarity, confidence))
        if with_scores:
            scores = self.probabilities * (similarity / self.probabilities.max(axis=1))[:, None]
            per_cell["similarities"] = scores.astype(np.float32)
        per_cell["runner_up"] = seconds[:, None]
        ambiguous = has_signal & (blends | (self.leads < np.log(LEAST_ODDS)))
        return Matches(
            nearest, similarity, ambiguous, per_cell, second=seconds, confidence=confidence, unfamiliar=unfamiliar
        )


class PlainModel:
    """Labels each cell by itself."""

    def __init__(self, reference: SharedReference, *, with_scores: bool) -> None:
        self.reference, self.with_scores = reference, with_scores
        self.markers = reference.conversion.narrowed(reference.markers)
        self._weights = calibration.WEIGHTS["alone"]

    def __call__(self, cells: Block) -> Matches:
        levels = self.markers(cells)
        log_likelihoods, calls = self.classify(levels)
        similarity, confidence = self.judge(cells, calls, np.arange(len(cells)))
        blends = self._blends.find(log_likelihoods, levels)
        return calls.matches(similarity, confidence, blends, np.zeros_like(blends), with_scores=self.with_scores)

    def classify(self, levels: Rows) -> tuple[Floats, Calls]:
        """From cells on the markers: their log-likelihoods and calls."""
        log_likelihoods = self.reference.log_likelihoods(logged(levels))
        return log_likelihoods, Calls.of(log_likelihoods, depths(levels, self.reference.total))

    def judge(self, cells: Block, calls: Calls, which: Positions, same_tissue: float = 1) -> tuple[Floats, Floats]:
        """The similarity and confidence of some cells, each on its own evidence."""
        measures = self.measure(cells, calls, which)
        similarity = same_tissue * probability(self._weights["similarity"], measures)
        return similarity, confidence_of(self._weights["confidence"], measures, similarity)

    def measure(self, cells: Block, calls: Calls, which: Positions) -> Measures:
        """Compare some cells with their nearest types."""
        rows, expected, parts = self._compared(cells.take(which)), self.reference.expected, []
        steps, context = self.reference.total / np.maximum(calls.counts[which], 1), Context.without_others(expected)
        for part in chunks(len(which), CELLS_AT_ONCE):
            levels = rows.take(np.arange(part.start, part.stop)).to_dense(np.float32)
            fit = Comparison(Profiles(levels, calls.nearest[which[part]], steps[part]), expected)
            parts.append(measure(fit, calls.seconds[which[part]], context))
        return calls.measures(which) | joined(parts)

    @cached_property
    def _compared(self) -> Conversion:
        return self.reference.conversion.narrowed(self.reference.compared)

    @cached_property
    def _blends(self) -> Blends:
        return Blends(self.reference.levels[:, self.reference.markers], self.reference.classifier)


class AdaptedModel:
    """Labels each cell with the help of the neighbourhood that it falls into. It keeps none of the sample's levels."""

    def __init__(self, plain: PlainModel, survey: Survey, n_cells: int, n_jobs: int | None) -> None:
        reference, classifier = plain.reference, survey.classifier
        # Searching the whole sample is a little steadier, and in a large batch would cost more than reading it.
        anchors = np.arange(len(survey.calls))
        if n_cells > _FULL_SEARCH_CELLS:
            anchors = choose_anchors(survey.own_graph, survey.calls, survey.n_detected)
        self.plain, self.reference = plain, reference
        self._weights = calibration.WEIGHTS["together"]
        self._features = reference.conversion.narrowed(survey.features)
        self._soup, self._log_priors = survey.soup, survey.log_priors[anchors]
        self._blends = survey.blends
        self._anchors = Anchors(
            survey.embedding.origin,
            survey.embedding.places[anchors],
            survey.radii[anchors],
            survey.calls[anchors],
            len(reference.levels),
        )
        similarity, self._same_tissue = judge_sample(survey, self._weights["similarity"], n_jobs)
        self._similarity, self.mean_similarity = similarity[anchors], float(similarity.mean())
        self.surprise = survey.surprise
        self.is_misled, self.holds_spots = survey.is_misled, survey.holds_spots
        self._distinctness = (survey.own_graph @ distinctness(survey.log_likelihoods, survey.calls))[anchors]
        self._fits = survey.fits[anchors]

        # One product gives a cell's length along each centroid, and its place among the anchors.
        n_variable = len(survey.features) - len(reference.markers)
        both = np.hstack([np.pad(classifier.weights, ((0, n_variable), (0, 0))), survey.embedding.axes])
        self._both = np.ascontiguousarray(np.pad(both, ((0, 0), (0, -both.shape[1] % _VECTOR_WIDTH))), np.float32)
        self._precisions = np.pad(classifier.precisions, (0, n_variable))

    def __call__(self, cells: Block) -> Matches:
        levels, n_types = self._features(cells), len(self.reference.levels)
        products, energies, lengths = kernels.products(logged(levels).arrays, self._both, self._precisions)
        log_likelihoods = self.reference.classifier.log_likelihoods(products[:, :n_types], energies)
        places = self._anchors.places(products[:, n_types:], lengths)
        nearest, distances = self._anchors.nearest(places)
        counts = depths(levels, self.reference.total)
        counts *= (energies > 0) & ~self._soup.is_empty(levels, counts)
        calls = Calls.of(log_likelihoods + self._log_priors[nearest], counts)

        hosts, is_anchor, in_reach = self._anchors.hosts(places, calls.nearest, nearest, distances)
        # The sample's components are blind to a population that it lacks, which shows as a faint match instead.
        is_faint = distinctness(log_likelihoods, calls.nearest) < FAINT * self._distinctness[hosts]
        familiar = is_anchor | (in_reach & ~is_faint)
        similarity = self._similarity[hosts]
        measures = calls.measures() | relative_fit(log_likelihoods, calls.nearest, self._fits[hosts])
        confidence = confidence_of(self._weights["confidence"], measures, similarity)

        blends = self._blends.find(log_likelihoods, levels, in_spots=self.holds_spots)
        unfamiliar = ~familiar & (counts > 0)
        if len(alone := np.flatnonzero(unfamiliar | (blends & (similarity < THRESHOLD)))):
            similarity[alone], confidence[alone] = self.plain.judge(cells, calls, alone, self._same_tissue)
        return calls.matches(similarity, confidence, blends, unfamiliar, with_scores=self.plain.with_scores)


def relative_fit(log_likelihoods: Floats, calls: Positions, of_neighbors: Floats) -> Measures:
    """How much better than its neighbours a cell is explained by its call."""
    return {"fit": np.log((log_likelihoods[np.arange(len(calls)), calls] + 0.5) / (of_neighbors + 0.5))}
