"""Similar cells within a query. The mean of a cell's neighbours is far less noisy than the cell."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._types import Flags, Floats, Positions

from .cells import Sample, chunks, weighted
from .directions import Centred, main_directions
from .highest import highest, largest
from .products import best_products, energies_and_lengths

LEAST_NEIGHBORS, MOST_NEIGHBORS = 18, 32
"""Between these, a neighbourhood is a fifth of the average type."""
N_VARIABLE_GENES = 500
N_ANCHORS, ANCHORS_PER_CALL = 1_000, 30
DIMENSIONS, MOST_DIMENSIONS = 30, 120
REACH = 3.0
"""A neighbour's weight falls by e when its squared distance grows by this many times that of the second nearest."""
FAR = 2.5
"""A cell is outside a neighbourhood if its squared distance is this many times that of the members."""

_GOLDEN_RATIO = (1 + 5**0.5) / 2
_LEAST_SIGNAL = 0.1
_ROUNDING = 1e-7  # or the rounding errors in copies of one cell would be scaled up
_CELLS_AT_ONCE = 128  # their distances stay in the cache


def variable_genes(sample: Sample, markers: Positions) -> Positions:
    """Genes beside the markers that vary more than others of their level: unknown types show in these."""
    excess = sample.excess.copy()
    excess[markers] = 0
    return largest(excess, N_VARIABLE_GENES)


@dataclass(frozen=True)
class Embedding:
    """The sample's cells in their own principal components."""

    axes: Floats
    """Features x components, for cells of unit length."""
    origin: Floats
    places: Floats
    """Cells x components."""

    @classmethod
    def of(cls, logs: Rows, n_types: int, rng: np.random.Generator, n_jobs: int | None) -> Embedding:
        """From cells x features, in which about `n_types` types were seen."""
        units, shares = weighted(logs, 1 / energies_and_lengths(logs)[1]), np.full(len(logs), 1 / len(logs))
        middle, squares = (
            shares @ replace(units, data=data).to_scipy() for data in (units.data, np.square(units.data))
        )
        variances = np.maximum(squares - middle**2, 0)
        # Scaling lifts the genes of rare populations; the added share keeps it from lifting pure noise as far.
        scales = (1 / np.sqrt(variances + 0.2 * variances.mean() + _ROUNDING * squares.mean() + 1e-12)).astype(
            np.float32
        )
        middle, ones = middle.astype(np.float32), np.ones((len(logs), 1), np.float32)
        scaled = Centred(
            replace(units, data=units.data * scales.take(units.indices)), ones, (middle * scales)[None], n_jobs
        )
        rank = min(int(np.clip(n_types, DIMENSIONS, MOST_DIMENSIONS)), max(logs.n_columns // 2, 1))
        of_cells, lengths, directions = main_directions(scaled, rank + 1, rng)
        # The last component is taken as noise. Those near it change from sample to sample, so they fade out.
        signal = np.maximum(1 - np.square(lengths[-1] / (lengths + 1e-9)), 0)
        kept = np.sqrt(signal[: max(np.count_nonzero(signal > _LEAST_SIGNAL), 1)])
        axes = directions[:, : len(kept)] * kept * scales[:, None]
        return cls(axes, middle @ axes, of_cells[:, : len(kept)] * (lengths[: len(kept)] * kept))

    def neighbors(self, n_types: int, n_jobs: int | None) -> tuple[sparse.csr_array, Floats]:
        """Cells x cells of weights that add up to 1; and each cell's mean squared distance from its neighbours."""
        n_cells = len(self.places)
        k = min(max(n_cells // (5 * n_types), LEAST_NEIGHBORS), MOST_NEIGHBORS, n_cells)
        search = partial(_nearest, self.places, _lifted(self.places), k)
        found = list(thread_map(search, chunks(n_cells, _CELLS_AT_ONCE), n_jobs))
        members, distances = (np.concatenate(parts) for parts in zip(*found, strict=True))
        # The scale is each cell's own, so that a rare population does not borrow from a common one.
        # Its floor is for copies of one cell, which are no neighbourhood.
        farther = distances[:, min(n_cells // 100, members.shape[1] - 1)]
        scales = np.maximum(distances[:, min(2, n_cells - 1), None], 0.3 * np.median(farther) + 1e-6)
        weights = np.exp(-np.clip(distances / scales - 1, 0, 100) / REACH)
        radii = np.vecdot(weights[:, 1:], distances[:, 1:]) / np.maximum(weights[:, 1:].sum(axis=1), 1e-9)
        weights /= weights.sum(axis=1, keepdims=True)
        starts = np.arange(n_cells + 1, dtype=np.int32) * members.shape[1]
        return sparse.csr_array((weights.ravel(), members.ravel(), starts), shape=(n_cells, n_cells)), radii


def among_own_type(graph: sparse.csr_array, calls: Positions) -> sparse.csr_array:
    """The weights of those neighbours that have the cell's own call."""
    own = graph.copy()
    own.data *= calls[own.indices] == np.repeat(calls, np.diff(own.indptr))
    own.data /= np.repeat(own.sum(axis=1), np.diff(own.indptr))
    own.eliminate_zeros()
    return own


def choose_anchors(own_graph: sparse.csr_array, calls: Positions, n_detected: Positions) -> Positions:
    """A share of the cells, and those with few of them for neighbours. Neighbourhoods overlap, so these serve all."""
    share = np.clip(ANCHORS_PER_CALL / np.bincount(calls)[calls], min(N_ANCHORS / len(calls), 1), 1)
    drawn = n_detected * _GOLDEN_RATIO % 1 < share  # as good as random, and the same in any query that holds the cell
    return np.flatnonzero(drawn | (own_graph @ drawn.astype(np.float32) < 0.4 * share))


class Anchors:
    """Some of the sample's cells, as the landmarks by which any cell finds its neighbourhood."""

    def __init__(self, origin: Floats, places: Floats, radii: Floats, calls: Positions, n_types: int) -> None:
        self._order = np.argsort(calls, kind="stable")
        self._starts = np.searchsorted(calls[self._order], np.arange(n_types + 1))
        self._lifted = _lifted(places[self._order]).T.copy()
        self._origin, self._radii, self._calls = origin, radii, calls
        self._lone = radii > FAR * np.median(radii)

    def places(self, products: Floats, lengths: Floats) -> Floats:
        """Where cells lie, given their products with the axes."""
        return products[:, : len(self._origin)] / lengths[:, None] - self._origin

    def nearest(self, places: Floats) -> tuple[Positions, Floats]:
        """Each cell's nearest anchor, and its squared distance."""
        return self._search(places, slice(0, len(self._order)))

    def hosts(
        self, places: Floats, calls: Positions, nearest: Positions, distances: Floats
    ) -> tuple[Positions, Flags, Flags]:
        """Each cell's nearest anchor of its own call; whether it is that anchor; and whether it is in its reach."""
        hosts, distances = nearest.copy(), distances.copy()
        differs = self._calls[nearest] != calls
        for call in np.unique(calls[differs]):
            cells, span = np.flatnonzero(differs & (calls == call)), slice(*self._starts[call : call + 2])
            hosts[cells], distances[cells] = (
                self._search(places[cells], span) if span.stop > span.start else (0, np.inf)
            )
        radii = self._radii[hosts]
        is_anchor = distances < 1e-3 * (radii + 1)
        # A cell that is close to a lone anchor is of a population that the sample barely touched.
        is_rare = self._lone[hosts] & (distances < radii / FAR)
        return hosts, is_anchor, (distances < FAR * radii) & ~is_rare

    def _search(self, places: Floats, among: slice) -> tuple[Positions, Floats]:
        found, closeness = best_products(_with_ones(places), self._lifted[among])
        return self._order[among][found], np.vecdot(places, places) - closeness


def _lifted(places: Floats) -> Floats:
    """Times `_with_ones(x)`, this gives the squared length of x less its squared distance to each place."""
    return np.vstack([2 * places.T, -np.vecdot(places, places)])


def _with_ones(places: Floats) -> Floats:
    return np.hstack([places, np.ones((len(places), 1), np.float32)])


def _nearest(places: Floats, lifted: Floats, k: int, cells: slice) -> tuple[Positions, Floats]:
    """The `k` nearest of all places to some of them, each one itself first, and their squared distances."""
    scores, squares = _with_ones(places[cells]) @ lifted, np.vecdot(places[cells], places[cells])
    np.fill_diagonal(scores[:, cells], np.inf)
    members, closeness = highest(scores, k)
    return members, np.maximum(squares[:, None] - closeness, 0)
