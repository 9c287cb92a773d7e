"""A reference whose types come from different platforms. Many of its markers then tell the platform, not the type.

The query gives that away: its own populations do not differ in those genes.
"""

from __future__ import annotations

import numpy as np

from scanpy_scmap._blocks.rows import Rows, Selection
from scanpy_scmap._types import Positions

from .adaptation import local_priors
from .cells import Sample, on_genes
from .highest import largest
from .products import energies_and_lengths, pooled_by_type
from .reference import SharedReference

LEAST_GAIN, LEAST_CORRELATION = 1.2, 0.22
"""By how much a second opinion must explain the query better than the first, and how well in all."""
LEAST_RISE = 0.1
"""By how much the mean similarity must rise on the varying genes, for them to be used."""
VARYING_SHARE = 0.5
"""A gene is kept if it varies at least this much in the query, relative to the reference's types."""

_SLACK = 0.01  # genes that vary on neither side are kept
_ABSENT_SHARE, _HIGH_LEVEL, _CUT_SHARE = 0.03, 5, 0.1


def varying_genes(reference: SharedReference, sample: Sample) -> Positions:
    """The shared genes, without those in which the reference's types differ and the sample's cells do not."""
    means, is_zero = sample.moments.means, reference.levels == 0
    varies = np.maximum(sample.excess, 0) + _SLACK >= VARYING_SHARE * reference.variances
    # The markers of a type that the sample lacks must stay, or other cells would pass for that type.
    kept = varies | (means < _ABSENT_SHARE * reference.levels.max(axis=0))
    # An outer join fills in zeros for the genes that a platform lacks, the highest among them.
    is_cut = is_zero[:, means > _HIGH_LEVEL].sum(axis=1) > _CUT_SHARE * np.count_nonzero(means > _HIGH_LEVEL)
    return reference.shared[kept & ~(is_zero[is_cut].all(axis=0) & is_cut.any())]


def misleads(reference: SharedReference, sample: Sample, cells: Rows, graph: Rows, calls: Positions) -> bool:
    """Whether the quarter of the markers that vary most in the sample explain it clearly better than all of them.

    `cells` holds the logs of the markers, and `calls` follows from all of them.
    """
    ratios = (sample.excess / (reference.variances + _SLACK))[reference.markers]
    if len(trusted := largest(ratios, len(ratios) // 4)) < 2:
        return False
    logs = on_genes(cells, Selection.of(trusted, cells.n_columns))
    log_likelihoods = reference.classifier.narrowed(trusted).of_cells(logs, sample.n_jobs)
    second_opinion = (log_likelihoods + local_priors(log_likelihoods, graph, sample.n_jobs)).argmax(axis=1)
    if np.array_equal(second_opinion, calls):
        return False

    centroids, scales = reference.classifier.centroids, 1 / energies_and_lengths(cells)[1]
    members = [types[:, None] == np.arange(len(centroids)) for types in (calls, second_opinion)]
    sums = [pooled_by_type(flags, scales, cells) / len(cells) for flags in members]
    middle = sums[0].sum(axis=0)
    first, second = (
        np.vdot(own - np.outer(flags.mean(axis=0), middle), centroids) for own, flags in zip(sums, members, strict=True)
    )
    middle_type = np.bincount(second_opinion, minlength=len(centroids)) @ centroids / len(cells)
    spread = np.sqrt(max(float((1 - middle @ middle) * (1 - middle_type @ middle_type)), 1e-6))
    return bool(second > max(LEAST_GAIN * first, LEAST_CORRELATION * spread))
