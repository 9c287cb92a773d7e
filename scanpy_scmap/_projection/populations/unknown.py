"""Populations among the cells that got no type, and what each looks like."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from scanpy_scmap._blocks.rows import Rows, positions_in
from scanpy_scmap._blocks.threads import own_threads
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.genes import Genes
from scanpy_scmap._expression.labels import some_of_each
from scanpy_scmap._projection.markers.blends import LEAST_SHARE, share_of_markers
from scanpy_scmap._projection.markers.cells import TOTAL, Sample, logged
from scanpy_scmap._projection.markers.comparison import PSEUDOCOUNT
from scanpy_scmap._projection.markers.highest import best_genes, largest
from scanpy_scmap._projection.markers.neighbors import Anchors, Embedding
from scanpy_scmap._projection.markers.products import energies_and_lengths, times
from scanpy_scmap._projection.markers.states import marks_a_state
from scanpy_scmap._types import Flags, Floats, Positions

from .clusters import LEAST_DIFFERENCE, Tallies, cluster, join_by_markers
from .summaries import Summaries, are_informative, load_cells

NEW, LOW_DEPTH, MIXTURE, KNOWN = "new type", "low depth", "mixture", "known type"
SAMPLE_CELLS, KNOWN_CELLS, N_FEATURES, N_MARKERS = 2_000, 1_000, 1_000, 20
LOW_SHARE = 0.5
"""A population is shallow if its cells show less than this share of the genes that labelled cells show."""
OWN_GENES, OWN_FOLD, OWN_DETECTION = 3, 4, 0.3
"""A new type has this many genes that are this many times higher than in any labelled type, in this share of cells."""
FRINGE_SHARE = 0.5
"""Cells that are like some labelled types, and fewer than this share of those, are their fringe."""

_LEAST_SAMPLED = 5


@dataclass(frozen=True)
class Population:
    """What a group of unassigned cells looks like."""

    looks_like: str
    depth: float
    """The genes that its cells show, relative to labelled cells."""
    types: Positions
    """For a mixture, its two labels; for a known type, that one."""
    markers: Positions


def find_populations(
    query: Expression, wanted: Flags, is_blank: Flags, labels: Positions, min_cells: int, rng: np.random.Generator
) -> tuple[Positions, list[Population]]:
    """Each cell's population or -1, and the populations, the largest first.

    `labels` has the label of each cell that is neither `wanted` nor unassigned. Blank cells are one population.
    """
    types = np.flatnonzero(np.bincount(labels + 1)[1:] >= _LEAST_SAMPLED)
    known = positions_in(types, int(labels.max()) + 2)[labels]
    n_of_each = max(KNOWN_CELLS // max(len(types), 1), 2 * _LEAST_SAMPLED)
    of_wanted = some_of_each(np.where(wanted, is_blank, -1).astype(np.intp), SAMPLE_CELLS, rng)
    cells = np.union1d(of_wanted, some_of_each(known, n_of_each, rng))
    sample = load_cells(query, cells)
    is_first = _without_copies(sample, np.where(is_blank[cells], -2, known[cells]), rng)
    sample, cells = sample.take(is_first), cells[is_first]
    is_informative = are_informative(query.genes)
    marks_types = is_informative & ~marks_a_state(query.genes) & ~_are_mitochondrial(query.genes)
    features = largest(sample.excess * marks_types, N_FEATURES)
    levels = (rows := sample.on_genes(features)).to_dense(np.float32)

    groups, clustered = np.full(query.n_obs, -1), wanted & ~is_blank & (len(features) > 0)
    if clustered.any():
        with own_threads:
            groups[clustered] = _cluster_all(query, clustered, cells, known[cells], features, rows, rng)
    groups[wanted & ~clustered] = groups.max() + 1
    sizes = np.bincount(groups + 1)[1:]

    members = np.where(groups[cells] >= 0, groups[cells] + len(types), known[cells])
    judge = _Judge(sample, members, np.bincount(known + 1)[1:], features, levels, is_informative, marks_types)
    by_size = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= min_cells)]
    found = {group: own for group in by_size if (own := judge(len(types) + group, sizes[group])) is not None}
    populations = [replace(population, types=types[population.types]) for population in found.values()]
    return positions_in(np.array(list(found), np.intp), len(sizes) + 1)[groups], populations


def _without_copies(sample: Sample, groups: Positions, rng: np.random.Generator) -> Flags:
    """The first of each cell's copies in a group. In resampled data, they would look like a population."""
    weights = rng.random(sample.blocks[0].n_columns, np.float32)
    sums = np.concatenate([rows.to_scipy() @ weights for rows in sample.blocks])
    return ~pd.DataFrame({"group": groups, "sum": sums, "genes": sample.n_genes()}).duplicated().to_numpy()


def _are_mitochondrial(genes: Genes) -> Flags:
    """Dying cells of any type are rich in them."""
    return np.array([str(name)[:3].upper() == "MT-" for name in genes.labels.tolist()], np.bool_)


def _cluster_all(
    query: Expression,
    wanted: Flags,
    cells: Positions,
    known: Positions,
    features: Positions,
    rows: Rows,
    rng: np.random.Generator,
) -> Positions:
    """Cluster the wanted cells of the sample. Every other one joins the cluster of the nearest."""
    embedding, levels = Embedding.of(logged(rows), 0, rng, query.matrix.n_jobs), rows.to_dense(np.float32)
    own = np.flatnonzero(wanted[cells])
    of_types = np.array([levels[known == label].mean(axis=0) for label in range(known.max() + 1)])
    clusters = join_by_markers(cluster(embedding.places[own], levels[own]), levels[own], of_types)

    groups = np.full(query.n_obs, -1)
    groups[cells[own]] = clusters
    if len(rest := np.flatnonzero(wanted & (groups < 0))):
        anchors = Anchors(embedding.origin, embedding.places[own], np.ones(len(own)), clusters, int(clusters.max()) + 1)
        conversion = query.as_shares(np.arange(query.n_genes), TOTAL).narrowed(features)
        nearest = partial(_nearest_anchors, anchors, embedding.axes)
        groups[rest] = clusters[np.concatenate(list(query.take(rest).map_rows(conversion, nearest, "Placing cells")))]
    return groups[wanted]


def _nearest_anchors(anchors: Anchors, axes: Floats, levels: Rows) -> Positions:
    logs = logged(levels)
    return anchors.nearest(anchors.places(times(logs, axes), energies_and_lengths(logs)[1]))[0]


class _Judge:
    """Compares a group of the sample with the query's labelled types, which are its first groups."""

    def __init__(
        self,
        sample: Sample,
        groups: Positions,
        type_sizes: Positions,
        features: Positions,
        levels: Floats,
        is_informative: Flags,
        marks_types: Flags,
    ) -> None:
        n_groups, n_genes = int(groups.max()) + 1, sample.n_genes()
        self._summaries, self._tallies = Summaries.of(sample, groups, n_groups), Tallies(levels, groups, n_groups)
        self._types, self._type_sizes, self._features = np.arange(len(type_sizes)), type_sizes, features
        self._depths = np.array([np.median(n_genes[groups == group]) for group in range(n_groups)])
        self._is_informative, self._marks_types = is_informative, marks_types

    def __call__(self, group: int, size: int) -> Population | None:
        """None for the fringe of labelled types."""
        summaries, types = self._summaries, self._types
        others = types if len(types) else np.delete(np.arange(len(self._depths)), group)
        markers = best_genes(summaries.scores(group, others) * self._is_informative, N_MARKERS)
        if not len(types):
            return Population(NEW, np.nan, types, markers)
        depth = float(self._depths[group] / max(np.median(self._depths[types]), 1))
        about = partial(Population, depth=depth, types=types[:0], markers=markers)
        differences = self._tallies.differences(group, types)
        is_own = summaries.levels[group] > OWN_FOLD * (summaries.levels[types].max(axis=0) + PSEUDOCOUNT)
        n_own = np.count_nonzero(is_own & (summaries.detected[group] > OWN_DETECTION) & self._marks_types)
        if n_own >= OWN_GENES and differences.min() > 0:
            return about(NEW)
        if depth < LOW_SHARE:
            return about(LOW_DEPTH)
        if len(pair := self._mixed_types(group)):
            return about(MIXTURE, types=pair)
        if differences.min() >= LEAST_DIFFERENCE:
            return about(NEW)
        if size < FRINGE_SHARE * self._type_sizes[differences < LEAST_DIFFERENCE].sum():
            return None
        return about(KNOWN, types=np.array([differences.argmin()]))

    def _mixed_types(self, group: int) -> Positions:
        """Two of the types that add up to the group, if it shows the markers of both."""
        from scipy.optimize import nnls  # slow to import

        own, levels = (
            self._summaries.levels[group, self._features],
            self._summaries.levels[np.ix_(self._types, self._features)],
        )
        scales = np.sqrt(own + levels.mean(axis=0) + PSEUDOCOUNT)
        weights = nnls((levels / scales).T, own / scales)[0]
        first, rest = weights.argmax(), np.flatnonzero(weights)
        shares = np.minimum(
            share_of_markers(own, levels[first], levels[rest]), share_of_markers(own, levels[rest], levels[first])
        )
        is_mixed = shares > LEAST_SHARE
        return np.array([first, rest[(weights[rest] * is_mixed).argmax()]]) if is_mixed.any() else rest[:0]
