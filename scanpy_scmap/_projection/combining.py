"""One label from several references, by the weight of their evidence.

A reference supports the label that it gives, and every label above that. It opposes a label only if it holds that
type itself and says otherwise, so one that lacks a cell's type has no say against it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.labels import distinct_colors
from scanpy_scmap._hierarchy.merging import Merger
from scanpy_scmap._messages import control, listing, warn
from scanpy_scmap._types import Array, Flags, Names, Positions, Vector

from .concordance import counterparts, is_unrelated
from .labelling import REASONS, Matches
from .markers.calibration import expit
from .result import MIXED, Projection

LEAST_LEAD = 1.5
"""A label needs this many times as much evidence for it as against it."""
PUBLISHED = {"centroids": (-4.0, 4.7), "cells": (-1.0, 1.1)}
"""The log odds that a published method's label is right: an intercept, and a weight for the similarity.

`python -m benchmarks.combined` fits them.
"""

_CELLS_AT_ONCE = 50_000
_LISTED_PAIRS = 5


@dataclass(frozen=True)
class Combination:
    """The labels of several references together."""

    projection: Projection
    givers: Positions
    """The reference with the most evidence for each cell's label; -1 for unassigned cells."""
    agreement: Vector
    """The share of the references that assign a cell whose label is its label, or lies above or below that."""


def combine(parts: Mapping[str, Projection], names: Mapping[str, Names]) -> Combination:
    """`names` has, for each reference, the common name of each node. Givers are positions among the sorted keys."""
    ordered = [parts[key] for key in sorted(parts)]
    merger = Merger.of(
        [p.tree for p in ordered], [len(p.types) for p in ordered], [names[key] for key in sorted(parts)]
    )
    panel = _Panel(ordered, merger)
    _warn_of(panel, sorted(parts), merger.tree.names)
    n_cells = len(ordered[0].nodes)
    blocks = [panel.decide(slice(start, start + _CELLS_AT_ONCE)) for start in range(0, n_cells, _CELLS_AT_ONCE)]
    nodes, unopposed = map(np.concatenate, zip(*blocks, strict=True))

    supports, n_assigning = panel.within[panel.labels, nodes], (panel.labels >= 0).sum(axis=0)
    standing = np.where(nodes >= 0, supports, panel.labels >= 0) + np.nan_to_num(panel.confidences, nan=-1)
    chosen = np.where(panel.is_heard[:, None], standing, -2).argmax(axis=0)
    agreement = panel.agree[panel.labels, nodes].sum(axis=0) / np.where(n_assigning, n_assigning, np.nan)

    is_overruled = nodes != _pick(panel.labels, chosen)
    matches = _matches(ordered, merger, chosen, np.where(is_overruled, 0.5, unopposed))
    matches = replace(matches, ambiguous=matches.ambiguous | is_overruled)
    reasons = _pick([part.reasons for part in ordered], chosen)
    reasons[is_overruled & (nodes < 0)] = REASONS.index("ambiguous")

    colors = as_text([None] * merger.n_types)
    for part, places in zip(ordered[::-1], merger.places[::-1], strict=True):
        colors[places[: len(part.colors)]] = part.colors
    by_column = _by_column(ordered, merger, chosen, panel.within, nodes)
    methods = {part.method for part in ordered}
    projection = Projection(
        methods.pop() if len(methods) == 1 else MIXED,
        matches,
        None,
        replace(merger.tree, columns=tuple(by_column)),
        distinct_colors(colors),
        ordered[0].cells,
        nodes,
        reasons,
        by_column,
    )
    return Combination(projection, np.where(nodes >= 0, chosen, -1), agreement)


class _Panel:
    """What each reference says, as references x cells; and what each knows, as references x nodes.

    Tables of nodes have one more row and column, for -1.
    """

    def __init__(self, parts: Sequence[Projection], merger: Merger) -> None:
        self.within = np.pad(merger.within, (0, 1))
        self.agree = self.within | self.within.T
        self._paths = np.pad(merger.tree.paths, ((0, 1), (0, 0)), constant_values=-1)
        self.labels = np.array([places[part.nodes] for part, places in zip(parts, merger.places, strict=True)])
        self.confidences = np.array([confidence_of_labels(part) for part in parts])
        # The published methods can label a whole foreign tissue. The marker method tests for that, so it can judge.
        judges = self.labels[[part.method not in PUBLISHED for part in parts]]
        pairs = zip(parts, self.labels, strict=True)
        self.is_heard = ~np.array([part.method in PUBLISHED and is_unrelated(own, judges) for part, own in pairs])
        self._evidence = np.where((self.labels >= 0) & self.is_heard[:, None], -np.log1p(-self.confidences), 0)
        self._doubts = np.array([_doubt(part) for part in parts])
        types = [places[: len(part.types)] for part, places in zip(parts, merger.places, strict=True)]
        every = np.arange(len(self.within))
        self._has_type = np.array([np.isin(every, own) for own in types])
        self.knows = np.array([np.isin(every, places) for places in merger.places])
        self.knows |= [self.within[:, own].any(axis=1) for own in types]

    def decide(self, cells: slice) -> tuple[Positions, Vector]:
        """Each cell's label, and the share of the evidence on that label which is for it."""
        candidates = np.concatenate([self._paths[labels[cells]].T for labels in self.labels])
        support, opposition = np.zeros(candidates.shape), np.zeros(candidates.shape)
        for i, (labels, evidence) in enumerate(zip(self.labels[:, cells], self._evidence[:, cells], strict=True)):
            support += evidence * self.within[labels, candidates]
            opposition += evidence * (self.knows[i, candidates] & ~self.agree[labels, candidates])
            opposition += self._doubts[i, cells] * self._has_type[i, candidates]
        scores = np.where(support > LEAST_LEAD * opposition, support - opposition, -np.inf)

        # The best label, then the best of those below it, and so on down.
        nodes, shares = np.full(scores.shape[1], -1), np.ones(scores.shape[1])
        while len(going := np.flatnonzero(np.isfinite(scores).any(axis=0))):
            best = scores.argmax(axis=0)[going], going
            nodes[going], shares[going] = candidates[best], support[best] / (support[best] + opposition[best])
            scores[~self.within[candidates, nodes] | (candidates == nodes)] = -np.inf
        return nodes, shares


def _warn_of(panel: _Panel, keys: list[str], names: Names) -> None:
    """References that are set aside, and labels that seem to be two spellings of one type."""
    if unheard := [key for key, is_heard in zip(keys, panel.is_heard, strict=True) if not is_heard]:
        warn(f"The labels of {listing(unheard)} bear no relation to those of the other references, and are not used.")
    spellings = {
        " and ".join(sorted(map(repr, names[[one, other]])))
        for first, second in combinations(np.flatnonzero(panel.is_heard), 2)
        for one, other in counterparts(panel.labels[first], panel.labels[second])
        if not (panel.agree[one, other] or panel.knows[second, one] or panel.knows[first, other])
    }
    if spellings:
        pairs = "; ".join(sorted(spellings)[:_LISTED_PAIRS])
        more = f"; and {len(spellings) - _LISTED_PAIRS:,} more pairs" * (len(spellings) > _LISTED_PAIRS)
        warn(
            f"The references give these labels to the same cells: {pairs}{more}. "
            f"The cells are split between them. If they mean the same, join them with {control('names')}."
        )


def confidence_of_labels(part: Projection) -> Vector:
    """The probability that each cell's label is right, or its nearest type if it has none."""
    matches = part.matches
    if part.method in PUBLISHED:
        intercept, weight = PUBLISHED[part.method]
        return expit(intercept + weight * matches.similarity)
    if matches.confidence is None:  # labels from release 0.1
        return np.clip(matches.similarity, 0.01, 0.99)
    if not part.tree.has_levels:
        return matches.confidence
    return np.where(part.nodes >= 0, matches.confidence_at(part.tree.depths[part.nodes]), matches.confidence)


def _doubt(part: Projection) -> Vector:
    """The evidence that a cell is of none of the reference's types. A reference that explains few cells has little.

    The published methods give none, since they reject many cells of their own types.
    """
    if part.method in PUBLISHED:
        return np.zeros(len(part.nodes))
    surprise = -np.log(np.clip(2 * np.nan_to_num(part.matches.similarity, nan=1), 0.05, 1))
    return np.mean(part.nodes >= 0) * np.where(part.nodes < 0, surprise, 0)


def _pick(by_reference: Sequence[Array] | Array, chosen: Positions) -> Array:
    return np.asarray(by_reference)[chosen, np.arange(len(chosen))]


def _matches(parts: Sequence[Projection], merger: Merger, chosen: Positions, unopposed: Vector) -> Matches:
    """Each cell's match in its chosen reference. The confidence falls with the evidence of the others against it."""
    own = [part.matches for part in parts]

    def types(by_reference: list[Array]) -> Array:
        return _pick([places[codes] for codes, places in zip(by_reference, merger.places, strict=True)], chosen)

    similarity, ambiguous = _pick([m.similarity for m in own], chosen), _pick([m.ambiguous for m in own], chosen)
    matches = Matches(types([m.nearest for m in own]).astype(np.int32), similarity, ambiguous)
    if all(m.confidence is None for m in own):
        return matches
    seconds = types([np.full(len(chosen), -1) if m.second is None else m.second for m in own])
    confidences = [confidence_of_labels(p) if p.matches.confidence is None else p.matches.confidence for p in parts]
    return replace(matches, second=seconds.astype(np.int32), confidence=_pick(confidences, chosen) * unopposed)


def _by_column(
    parts: Sequence[Projection], merger: Merger, chosen: Positions, within: Flags, nodes: Positions
) -> dict[str, tuple[Positions, Vector]]:
    """For the columns that all references have: the chosen one's call, as far as the combined label goes."""
    found = {}
    for column in (column for column in parts[0].by_column if all(column in part.by_column for part in parts)):
        calls = _pick([places[p.by_column[column][0]] for p, places in zip(parts, merger.places, strict=True)], chosen)
        found[column] = (
            np.where(within[nodes, calls], calls, -1),
            _pick([p.by_column[column][1] for p in parts], chosen),
        )
    return found
