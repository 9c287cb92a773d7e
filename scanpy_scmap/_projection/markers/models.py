"""Labelling a block of cells: each by itself, or with the help of a survey of its batch."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scanpy_scmap._blocks.rows import Block, Rows
from scanpy_scmap._expression.expression import Conversion
from scanpy_scmap._projection.labelling import CLEAR_LEVELS, CONFIDENCES, SIMILARITIES, Matches
from scanpy_scmap._types import Array, Flags, Floats, Positions

from . import calibration
from .blends import Blends
from .calibration import THRESHOLD, Measures, Tests, confidence_of, log_odds, passing, probability
from .cells import chunks, logged
from .classifier import distinctness, lead, probabilities_of
from .comparison import Comparison, Profiles
from .droplets import depths
from .levels import Levels
from .measures import CELLS_AT_ONCE, Context, joined, measure
from .neighbors import Anchors, choose_anchors
from .products import Panels, logged_with_sums
from .reference import SharedReference
from .studies import judge_sample
from .survey import Survey

LEAST_ODDS = 2
"""A cell is ambiguous unless its likeliest type is this many times as likely as the next."""
LEAST_GROUP_ODDS = 1.2
"""The same for a group of types. From here on it is right more often than not."""
FAINT = 0.4
"""A cell whose call is less distinct than this share of its neighbours' is judged alone."""

_FULL_SEARCH_CELLS = 12_000
_SUREST_CALL = 0.999
_DEEP_COUNTS = 3_000


@dataclass(frozen=True)
class Calls:
    """The classifier's verdict on some cells.

    Arrays of cells x nodes have the nearest type first, and then, with a tree, each level on the way to it.
    """

    probabilities: Floats
    """Cells x types."""
    nearest: Positions
    seconds: Positions
    shares: Floats
    """Cells x nodes: their probabilities."""
    leads: Floats
    """Cells x nodes: their log odds against the next."""
    counts: Floats
    """Zero for a cell without signal."""
    groups: Levels | None
    is_outsider: Flags

    @classmethod
    def of(cls, log_posteriors: Floats, counts: Floats, reference: SharedReference) -> Calls:
        """From cells x types."""
        probabilities, nearest = probabilities_of(log_posteriors), log_posteriors.argmax(axis=1)
        (leads, seconds), groups = lead(log_posteriors, nearest), reference.groups
        own = probabilities[np.arange(len(nearest)), nearest, None], leads[:, None]
        shares, leads = (
            own if groups is None else map(np.hstack, zip(own, groups.shares(probabilities, nearest), strict=True))
        )
        return cls(probabilities, nearest, seconds, shares, leads, counts, groups, reference.is_outsider[nearest])

    def measures(self, which: Positions | slice = slice(None)) -> Measures:
        """The log odds of the `call`, and the `depth` of the cell, up to where more counts add nothing."""
        return {"call": _call(self.shares[which, 0]), "depth": np.log(np.clip(self.counts[which], 1, _DEEP_COUNTS))}

    def confidence(
        self, tests: Tests, measures: Measures, similarity: Floats, which: Positions | slice = slice(None)
    ) -> Floats:
        """Cells x nodes, from their similarities."""
        by_node = {name: values[:, None] for name, values in measures.items()} | {"call": _call(self.shares[which])}
        return confidence_of(tests, by_node, similarity)

    def matches(
        self, similarity: Floats, confidence: Floats, blends: Positions, unfamiliar: Flags, *, with_scores: bool
    ) -> Matches:
        """The results, with those of cells without signal blanked. `blends` has the two types of each blend."""
        has_signal, is_split, is_group = self.counts > 0, blends[0, :, None] >= 0, np.zeros(self.leads.shape, np.bool_)
        if self.groups is not None:
            is_split = np.hstack([is_split, self.groups.split_by(blends, self.nearest)])
            is_group[:, 1:] = self.groups.tree.paths[self.nearest] != self.nearest[:, None]
        nearest, seconds = (np.where(has_signal, types, -1).astype(np.int32) for types in (self.nearest, self.seconds))
        confidence = np.where(is_split, confidence / 2, confidence)
        is_held = np.where(has_signal, ~self.is_outsider, np.nan).astype(np.float32)[:, None]
        similarity, confidence = (p * is_held for p in (similarity, confidence))
        is_clear = ~is_split & (self.leads >= np.log(np.where(is_group, LEAST_GROUP_ODDS, LEAST_ODDS)))

        per_cell: dict[str, Array] = {"runner_up": seconds[:, None]}
        if with_scores:
            scores = self.probabilities * (similarity[:, :1] / self.shares[:, :1])
            per_cell["similarities"] = scores.astype(np.float32)
        if self.groups is not None:
            n_clear = np.cumprod(is_clear[:, 1:], axis=1).sum(axis=1, keepdims=True, dtype=np.int8)
            is_clear = n_clear == self.groups.tree.depths[self.nearest, None]
            per_cell |= {SIMILARITIES: similarity[:, 1:], CONFIDENCES: confidence[:, 1:], CLEAR_LEVELS: n_clear}
        return Matches(
            nearest,
            similarity[:, 0].astype(np.float64),
            has_signal & ~is_clear[:, 0],
            per_cell,
            second=seconds,
            confidence=confidence[:, 0].astype(np.float64),
            unfamiliar=unfamiliar,
        )


def _call(shares: Floats) -> Floats:
    return log_odds(np.clip(shares, 1 - _SUREST_CALL, _SUREST_CALL))


class PlainModel:
    """Labels each cell by itself."""

    def __init__(self, reference: SharedReference, *, with_scores: bool) -> None:
        self.reference, self.with_scores = reference, with_scores
        self.markers = reference.conversion.narrowed(reference.markers)
        self._of_groups = reference.conversion.narrowed(reference.groups.genes) if reference.groups else self.markers
        self._weights = calibration.WEIGHTS["alone"]

    def __call__(self, cells: Block) -> Matches:
        levels = self.markers(cells)
        log_likelihoods, calls = self.classify(levels)
        similarity, confidence = self.judge(cells, calls, np.arange(len(cells)))
        blends = self._blends.find(log_likelihoods, levels)
        return calls.matches(
            similarity, confidence, blends, np.zeros(len(cells), np.bool_), with_scores=self.with_scores
        )

    def classify(self, levels: Rows) -> tuple[Floats, Calls]:
        """From cells on the markers: their log-likelihoods and calls."""
        log_likelihoods = self.reference.classifier.of_cells(logged(levels))
        return log_likelihoods, Calls.of(log_likelihoods, depths(levels, self.reference.total), self.reference)

    def judge(self, cells: Block, calls: Calls, which: Positions, same_tissue: float = 1) -> tuple[Floats, Floats]:
        """Cells x nodes of similarity and of confidence for some cells, each on its own evidence."""
        measures = self.measure(cells, calls, which)
        similarity = same_tissue * probability(self._weights["similarity"], measures)
        if calls.groups is None:
            similarity = similarity[:, None]
        else:
            profiles = self.on_groups(cells, calls, which)
            similarity = calls.groups.similarity(self._weights["group"], profiles, measures, similarity, same_tissue)
        return similarity, calls.confidence(self._weights["confidence"], measures, similarity, which)

    def on_groups(self, cells: Block, calls: Calls, which: Positions) -> Profiles:
        """Some cells on the genes that tell the tree's groups."""
        levels = self._of_groups(cells.take(which)).to_dense(np.float32)
        return Profiles(levels, calls.nearest[which], self.reference.total / np.maximum(calls.counts[which], 1))

    def measure(self, cells: Block, calls: Calls, which: Positions) -> Measures:
        """Compare some cells with their nearest types."""
        rows, expected, parts = self._compared(cells.take(which)), self.reference.expected, []
        steps, context = self.reference.total / np.maximum(calls.counts[which], 1), Context.without_others(expected)
        for part in chunks(len(which), CELLS_AT_ONCE):
            levels = rows.between(part.start, part.stop).to_dense(np.float32)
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
        self._soup, self._log_priors = survey.soup, survey.log_priors[anchors]
        self._blends = survey.blends
        self._anchors = Anchors(
            survey.embedding.origin,
            survey.embedding.places[anchors],
            survey.radii[anchors],
            survey.calls[anchors],
            len(reference.levels),
        )
        similarity, measures = judge_sample(survey, self._weights["similarity"], n_jobs)
        self._same_tissue = float(passing(self._weights["similarity"]["tissue"], measures)[0])
        self._similarity, self.mean_similarity = similarity[anchors, None], float(similarity.mean())
        if reference.groups is not None and survey.on_groups is not None:
            self._similarity = reference.groups.similarity(
                self._weights["group"],
                survey.neighborhoods(survey.on_groups, anchors),
                {name: values[anchors] for name, values in measures.items()},
                similarity[anchors],
                self._same_tissue,
            )
        self.surprise = survey.surprise
        self.is_misled, self.holds_spots = survey.is_misled, survey.holds_spots
        self._distinctness = (survey.own_graph @ distinctness(survey.log_likelihoods, survey.calls))[anchors]
        self._fits = survey.fits[anchors]

        # One product gives a cell's length along each centroid, and its place among the anchors.
        variable = (0, len(survey.features) - len(reference.markers))
        self._features = reference.conversion.narrowed(survey.features)
        self._both = Panels.of(np.hstack([np.pad(classifier.weights, (variable, (0, 0))), survey.embedding.axes]))
        self._precisions = np.pad(classifier.precisions, variable)

    def __call__(self, cells: Block) -> Matches:
        levels, n_types = self._features(cells), len(self.reference.levels)
        logs, energies, lengths, smallest = logged_with_sums(levels, self._precisions)
        products = self._both.after(logs)
        log_likelihoods = self.reference.classifier.log_likelihoods(products[:, :n_types], energies)
        places = self._anchors.places(products[:, n_types:], lengths)
        nearest, distances = self._anchors.nearest(places)
        counts = self.reference.total / smallest
        counts *= (energies > 0) & ~self._soup.is_empty(levels, counts)
        calls = Calls.of(log_likelihoods + self._log_priors[nearest], counts, self.reference)

        hosts, is_anchor, in_reach = self._anchors.hosts(places, calls.nearest, nearest, distances)
        # The sample's components are blind to a population that it lacks, which shows as a faint match instead.
        is_faint = distinctness(log_likelihoods, calls.nearest) < FAINT * self._distinctness[hosts]
        familiar = is_anchor | (in_reach & ~is_faint)
        similarity = self._similarity[hosts]
        measures = calls.measures() | relative_fit(log_likelihoods, calls.nearest, self._fits[hosts])
        confidence = calls.confidence(self._weights["confidence"], measures, similarity)

        blends = self._blends.find(log_likelihoods, levels, in_spots=self.holds_spots)
        unfamiliar = ~familiar & (counts > 0)
        if len(alone := np.flatnonzero(unfamiliar | ((blends[0] >= 0) & (similarity[:, 0] < THRESHOLD)))):
            similarity[alone], confidence[alone] = self.plain.judge(cells, calls, alone, self._same_tissue)
        return calls.matches(similarity, confidence, blends, unfamiliar, with_scores=self.plain.with_scores)


def relative_fit(log_likelihoods: Floats, calls: Positions, of_neighbors: Floats) -> Measures:
    """How much better than its neighbours a cell is explained by its call."""
    return {"fit": np.log((log_likelihoods[np.arange(len(calls)), calls] + 0.5) / (of_neighbors + 0.5))}
