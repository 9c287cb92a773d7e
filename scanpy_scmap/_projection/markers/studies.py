"""The similarity of a sample's cells, where the sample may join several studies without saying so.

The study that is nearest to the reference makes another's cells look like new populations. Unlike those, a study's
cells are shifted in one direction across several types, and still differ from each other as their types do.
"""

from __future__ import annotations

from itertools import compress

import numpy as np
from scipy import sparse

from scanpy_scmap._types import Flags, Floats, Positions

from .calibration import Measures, Tests, probability
from .cells import evenly, lengths, unit_length
from .measures import measure_neighborhoods
from .survey import Survey

LEAST_SHARED_SHIFT = 0.4
"""The cosine between two calls' shifts from their accepted cells."""
LEAST_CONTRAST = 0.4
"""The `contrast` of a call among the shifted cells."""

_LEAST_CELLS, _PROBES = 10, 32
_DOUBTFUL = 0.7
_SMOOTHING_STEPS, _SMOOTHING_RANGE = 2, 0.25


def judge_sample(survey: Survey, tests: Tests, n_jobs: int | None) -> tuple[Floats, Measures]:
    """Each cell's similarity, and the measures of its neighbourhood."""
    measures = measure_neighborhoods(survey, np.arange(len(survey.calls)), n_jobs)
    similarity = probability(tests, measures)
    if len(shifted := _shifted_cells(survey, similarity < _DOUBTFUL)):
        apart = measure_neighborhoods(survey, shifted, n_jobs)
        again = probability(tests, apart) * (apart["best.contrast"] > LEAST_CONTRAST)
        similarity[shifted] = np.maximum(similarity[shifted], again)
    for _ in range(_SMOOTHING_STEPS):
        similarity = _smoothed(similarity, survey.own_graph)
    return similarity, measures


def _smoothed(similarity: Floats, graph: sparse.csr_array) -> Floats:
    """Steadier within a population. Neighbours with another verdict count little, so that a rare one keeps its own."""
    alike, gaps = graph.copy(), similarity[graph.indices] - np.repeat(similarity, np.diff(graph.indptr))
    alike.data *= np.exp(-np.square(gaps / _SMOOTHING_RANGE))
    return alike @ similarity / alike.sum(axis=1)


def _shifted_cells(survey: Survey, doubtful: Flags) -> Positions:
    """The cells of another study, if the doubtful cells of several calls differ alike from the accepted ones."""
    sides, none = (np.flatnonzero(doubtful), np.flatnonzero(~doubtful)), np.empty(0, np.intp)
    split = np.flatnonzero(np.minimum(*map(survey.sizes, sides)) >= _LEAST_CELLS)
    if len(split) < 2:
        return none
    groups = [[side[survey.calls[side] == call] for call in split] for side in sides]
    logs = np.array([[survey.compare(evenly(cells, _PROBES)).logs.mean(axis=0) for cells in side] for side in groups])
    shifts = unit_length(logs[0] - logs[1])
    shared = (shifts @ shifts.T - 2 * np.eye(len(split))).max(axis=1) > LEAST_SHARED_SHIFT
    # Some of the study's cells passed, and some others failed. Each cell goes with the side that it is nearer to.
    places, members = survey.own_graph @ survey.embedding.places, [none]
    for doubted, accepted in compress(zip(*groups, strict=True), shared):
        cells = np.append(doubted, accepted)
        to_doubted, to_accepted = (lengths(places[cells] - places[side].mean(axis=0)) for side in (doubted, accepted))
        members.append(cells[to_doubted < to_accepted])
    return np.sort(np.concatenate(members))
