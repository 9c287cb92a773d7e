"""A marker index on the genes that one query, or one batch of it, measures."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.matching import MIN_GENES, GeneMatch
from scanpy_scmap._messages import control
from scanpy_scmap._projection.index import Index
from scanpy_scmap._types import Floats, Positions

from . import kernels
from .cells import Sample, excess_variances, largest
from .classifier import Classifier, choose_markers
from .comparison import PSEUDOCOUNT, Expectations, typical_levels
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
        means, log_means, variances = (
            np.ascontiguousarray(index.per_gene[f"marker_{name}"][shared].T, np.float32)
            for name in ("means", "log_means", "log_variances")
        )
        self.shared = shared
        # Query cells get the total that reference cells have on these genes, so that a panel is on the same scale.
        self.means = means.mean(axis=0, dtype=np.float64)
        self.total = float(self.means.sum())
        self.levels = typical_levels(means, log_means)
        self.variances = log_means.var(axis=0)
        """Of each gene's mean log, among the types."""
        self.markers = choose_markers(log_means, variances)
        if not self.total or not len(self.markers):
            raise ValueError(
                f"The reference's types do not differ on the {len(shared):,} genes that the query shares with it. "
                "Check the reference's labels, and that neither side was cut to genes that the other lacks."
            )
        factors = index.per_gene["marker_factors"][shared[self.markers]]
        self.classifier = Classifier.of(log_means[:, self.markers], variances[:, self.markers], factors)
        self.compared = self._compared_genes()
        """The markers first."""
        moments = zip(log_means[:, self.compared], variances[:, self.compared], strict=True)
        self._genes, self.tree = index.genes, index.hierarchy
        self.is_outsider = np.isin(np.arange(len(index.types)), index.outsiders)
        self._leeways = (LEEWAY * np.sqrt(np.maximum([excess_variances(*own) for own in moments], 0))).astype(
            np.float32
        )
        """Types x compared genes: how far the states within a type reach, in logs."""
        self.conversion = query.as_shares(shared, self.total)

    def _compared_genes(self) -> Positions:
        """The genes on which cells are compared with their type: the markers, each type's own, and the highest."""
        contrasts = (self.levels + PSEUDOCOUNT) / (np.median(self.levels, axis=0) + PSEUDOCOUNT) - 1
        n = max(min(GENES_PER_TYPE, MOST_TYPE_GENES // len(contrasts)), 1)
        chosen = [largest(self.means.astype(np.float32), N_HIGH_GENES), *(largest(row, n) for row in contrasts)]
        return np.concatenate([self.markers, np.setdiff1d(np.concatenate(chosen), self.markers)])

    @cached_property
    def expected(self) -> Expectations:
        """On the compared genes."""
        return self.expectations(self.compared[:0])

    @cached_property
    def groups(self) -> Levels | None:
        """The tree, if the types have levels."""
        if not self.tree.has_levels:
            return None
        return Levels(self.tree, self.levels * ~marks_a_state(self._genes.take(self.shared)))

    def expectations(self, more_genes: Positions) -> Expectations:
        """On the compared genes, followed by some others."""
        genes, leeways = np.append(self.compared, more_genes), np.pad(self._leeways, ((0, 0), (0, len(more_genes))))
        return Expectations(self.levels[:, genes], leeways, heeded=~marks_a_state(self._genes.take(self.shared[genes])))

    def log_likelihoods(self, logs: Rows) -> Floats:
        """Cells x types, from the cells' log levels on the markers."""
        products, energies, _ = kernels.products(logs.arrays, self.classifier.weights, self.classifier.precisions)
        return self.classifier.log_likelihoods(products, energies)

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
