"""A marker index on the genes that one query, or one batch of it, measures."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.matching import MIN_GENES, GeneMatch
from scanpy_scmap._messages import control
from scanpy_scmap._projection.index import Index
from scanpy_scmap._types import Floats, Positions

from .cells import Sample, by_rows, chunks_of_values, excess_variances
from .classifier import Classifier, choose_markers
from .comparison import PSEUDOCOUNT, Expectations, typical_levels
from .highest import largest, largest_of_each
from .levels import Levels
from .states import marks_a_state

N_HIGH_GENES = 100
GENES_PER_TYPE, MOST_TYPE_GENES = 20, 2_000
LEEWAY = 2.0
"""In standard deviations of a gene within its type, beyond counting noise."""
PANEL_GENES = 15
"""The fewest telling genes from which a panel is labelled."""

_TELLING_EFFECT = 1.5  # between the highest and the lowest type, in standard deviations within types
_SURE_COUNTS, _LEAST_CELLS, _CUT_SHARE = 20, 10, 0.03


class SharedReference:
    """Genes are numbered as in `shared`, which holds their positions in the index."""

    def __init__(self, index: Index, shared: Positions, query: Expression) -> None:
        self.shared, self._index, self.n_jobs = shared, index, query.matrix.n_jobs
        self.levels, self._log_means, self._log_variances = np.empty((3, len(index.types), len(shared)), np.float32)
        self.means, self.variances, self._medians = np.empty((3, len(shared)), np.float32)
        """For each gene, among the types: the mean level, the variance of the mean log, and the median level."""
        list(thread_map(self._read_genes, chunks_of_values(len(shared), len(index.types)), self.n_jobs))
        # Query cells get the total that reference cells have on these genes, so that a panel is on the same scale.
        self.total = float(self.means.sum(dtype=np.float64))
        self.markers = choose_markers(self._log_means, self._log_variances, self.n_jobs)
        if not self.total or not len(self.markers):
            raise ValueError(
                f"The reference's types do not differ on the {len(shared):,} genes that the query shares with it. "
                "Check the reference's labels, and that neither side was cut to genes that the other lacks."
            )
        factors = index.per_gene["marker_factors"][shared[self.markers]]
        on_markers = (table.take(self.markers, axis=1) for table in (self._log_means, self._log_variances))
        self.classifier = Classifier.of(next(on_markers), next(on_markers), factors)
        self._genes, self.tree = index.genes, index.hierarchy
        self.is_outsider = np.isin(np.arange(len(index.types)), index.outsiders)
        self.conversion = query.as_shares(shared, self.total)

    def _read_genes(self, genes: slice) -> None:
        means, log_means, variances = (
            np.ascontiguousarray(self._index.per_gene[f"marker_{name}"].take(self.shared[genes], axis=0).T, np.float32)
            for name in ("means", "log_means", "log_variances")
        )
        self.levels[:, genes] = levels = typical_levels(means, log_means)
        self._log_means[:, genes], self._log_variances[:, genes] = log_means, variances
        self.means[genes], self.variances[genes] = means.mean(axis=0, dtype=np.float64), log_means.var(axis=0)
        ranked = np.sort(levels.T.copy())
        self._medians[genes] = (ranked[:, (len(levels) - 1) // 2] + ranked[:, len(levels) // 2]) / 2

    @cached_property
    def compared(self) -> Positions:
        """The genes on which cells are compared with their type: the markers, each type's own, and the highest."""
        n = max(min(GENES_PER_TYPE, MOST_TYPE_GENES // len(self.levels)), 1)

        def of_types(types: slice) -> Positions:
            return largest_of_each((self.levels[types] + PSEUDOCOUNT) / (self._medians + PSEUDOCOUNT) - 1, n)

        chosen = [
            largest(self.means, N_HIGH_GENES),
            *thread_map(of_types, chunks_of_values(*self.levels.shape), self.n_jobs),
        ]
        return np.concatenate([self.markers, np.setdiff1d(np.concatenate(chosen), self.markers)])

    @cached_property
    def _leeways(self) -> Floats:
        """Types x compared genes: how far the states within a type reach, in logs."""
        moments = (table.take(self.compared, axis=1) for table in (self._log_means, self._log_variances))
        excess = by_rows(_excess_of_each, self.n_jobs, *moments)
        return LEEWAY * np.sqrt(np.maximum(excess, 0))

    @cached_property
    def expected(self) -> Expectations:
        """On the compared genes."""
        return self.expectations(self.compared[:0])

    @cached_property
    def groups(self) -> Levels | None:
        """The tree, if the types have levels."""
        if not self.tree.has_levels:
            return None
        return Levels(self.tree, self.levels * ~marks_a_state(self._genes, self.shared))

    def expectations(self, more_genes: Positions) -> Expectations:
        """On the compared genes, followed by some others."""
        genes, leeways = np.append(self.compared, more_genes), np.pad(self._leeways, ((0, 0), (0, len(more_genes))))
        return Expectations(
            self.levels.take(genes, axis=1), leeways, heeded=~marks_a_state(self._genes, self.shared[genes])
        )

    def measured_in(self, sample: Sample) -> Positions:
        """The shared genes; without those that the sample never shows, if its gene list was evidently cut.

        An outer join fills in zeros for the genes that a study lacks. That shows in genes which every type expresses.
        """
        shown = sample.moments.means > 0
        lowest = np.quantile(self.levels, 0.25, axis=0)
        common = (
            (lowest * np.sum(1 / sample.steps()) > _SURE_COUNTS)
            & (lowest > PSEUDOCOUNT)
            & (len(sample) >= _LEAST_CELLS)
        )
        is_cut = np.count_nonzero(common & ~shown) > max(_CUT_SHARE * np.count_nonzero(common), 2)
        return self.shared[shown] if is_cut and np.count_nonzero(shown) >= PANEL_GENES else self.shared


def _excess_of_each(log_means: Floats, variances: Floats) -> Floats:
    return np.array([excess_variances(*own) for own in zip(log_means, variances, strict=True)], np.float32)


def require_genes(index: Index, match: GeneMatch, min_genes: int | None) -> None:
    """Refuse few genes, unless they tell the types apart."""
    shared = match.found
    if min_genes is not None or not PANEL_GENES <= len(shared) < MIN_GENES:
        match.require(len(shared), min_genes)
        return
    log_means, variances = (index.per_gene[f"marker_{name}"][shared] for name in ("log_means", "log_variances"))
    n_telling = np.count_nonzero(np.ptp(log_means, axis=1) > _TELLING_EFFECT * np.sqrt(variances.mean(axis=1) + 0.1))
    if n_telling < PANEL_GENES:
        raise ValueError(
            f"The query and the reference share {len(shared)} genes, of which only {n_telling} differ clearly between "
            f"the reference's types. So few genes need at least {PANEL_GENES} that do. Measure more markers, or lower "
            f"{control('min_genes')} to label from these."
        )
