"""Whether cells really are of their nearest type, or merely least unlike it.

Two tests are made on the logs of mean levels, and the similarity is the product of their scores:

- *Balance*: the type's markers that a pool keeps, against those it has lost and the genes it has gained.
- *Agreement*: whether the query resembles the reference at all, as it does not when it is of another tissue.
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from scanpy_scmap._types import Floats

from .cells import largest, log1p
from .comparison import PSEUDOCOUNT, Comparison

MARGIN = 0.8
"""How far a gene may deviate without penalty, in standard deviations of all the pool's genes from the reference."""
GAIN_WEIGHT = 0.5
"""A gained gene counts for less than a lost marker: treatments add genes too, but seldom remove markers."""
PRIOR_KEPT, PRIOR_LOST = 30.0, 3.0
"""Prior evidence, for types with weak markers."""
LEAST_BALANCE = 0.35
LEAST_AGREEMENT = 1.125
"""Where each test scores one half."""
LEAST_MIRRORING = 0.4
"""How well the contrasts among failed pools must correlate with the reference's, for them to count as a study."""

_BALANCE_SLOPE, _AGREEMENT_SLOPE = 1.7, 10.0
_NOISE_ALLOWANCE = 0.4  # about what counting noise takes from the agreement, for each share of the variance
_PRIOR_SHARE, _PRIOR_SHARE_WEIGHT = 0.6, 25  # a faint signature says little either way
_AGREEMENT_RANGE = 0.3
_STUDY_CELLS = 10
_DISTANCE_GENES = 1_500  # over all genes, noise would make every pool about as far as any other


def similarity_alone(fit: Comparison) -> Floats:
    """The similarity of each cell, on its own evidence."""
    return _similarity(_balance(fit, fit.drops(corrected=False), 0.0), _agreement(fit))


def similarity_together(fit: Comparison) -> Floats:
    """The similarity of each pool, with a second test for pools that look like a study of their own.

    In a query that joins studies, the one nearer to the reference makes the other's cells look foreign. Unlike an
    unknown type, those fall into several types that differ from each other as the reference's do.
    """
    similarity = _similarity_in_one_study(fit)
    failed = np.flatnonzero(similarity < 0.5)
    if 1 < len(failed) < len(similarity):
        apart = Comparison(fit.pools.take(failed), fit.expected)
        types, sizes = apart.pools.types, apart.pools.sizes
        n_cells = np.bincount(types, sizes)
        mirrored = np.bincount(types, sizes * _contrast_correlations(apart)) >= LEAST_MIRRORING * n_cells
        mirrored &= n_cells >= _STUDY_CELLS
        if mirrored.sum() > 1:
            similarity[failed] = np.maximum(similarity[failed], _similarity_in_one_study(apart) * mirrored[types])
    return similarity


def _similarity_in_one_study(fit: Comparison) -> Floats:
    """With each gene's platform effect estimated from the other pools."""
    pools = fit.pools
    balance = _smoothed(_balance(fit, fit.drops(corrected=True), _gained(fit)), fit)
    # A pool loses its gap to the best pool of its type, since both share the platform effect.
    rivals = pools.witnesses & (pools.types == pools.types[:, None])
    shortfall = np.maximum(np.where(rivals, balance, -np.inf).max(axis=1) - balance, 0)
    # Use the whole query's agreement, which is less noisy, within a range around each pool's own.
    own = _agreement(fit) + _contrast_correlations(fit)
    agreement = np.clip(
        np.full_like(own, np.average(own, weights=pools.sizes)), own - _AGREEMENT_RANGE, own + _AGREEMENT_RANGE
    )
    return _similarity(balance - shortfall, agreement)


def _similarity(balance: Floats, agreement: Floats) -> Floats:
    return expit(_BALANCE_SLOPE * (balance - LEAST_BALANCE)) * expit(_AGREEMENT_SLOPE * (agreement - LEAST_AGREEMENT))


def _balance(fit: Comparison, drops: Floats, gained: Floats | float) -> Floats:
    """The log ratio of evidence for the type to evidence against. Cubes let a few clear genes decide."""
    kept = _cubes(fit.heights - drops) + PRIOR_KEPT * (1 + 2 / fit.pools.sizes)
    return np.log(kept / (_cubes(drops - MARGIN * fit.spreads) + GAIN_WEIGHT * gained + PRIOR_LOST))


def _gained(fit: Comparison) -> Floats | float:
    """The evidence of genes that are above both the type's level and their level elsewhere in the query."""
    witnesses = fit.pools.witnesses
    if not witnesses.any():
        return 0.0
    elsewhere = np.sort(fit.levels[witnesses].T)[:, round(0.2 * (witnesses.sum() - 1))]
    rises = np.minimum(fit.rises(), fit.logs - np.log(elsewhere + fit.floors))
    # A gene that tells the reference's types apart is more likely to mark a new type than a new state.
    levels = fit.expected.levels
    ranges = np.log((levels.max(axis=0) + PSEUDOCOUNT) / (levels.min(axis=0) + PSEUDOCOUNT))
    return _cubes((rises - MARGIN * fit.spreads) * ((1 + ranges) / 2) ** (2 / 3))


def _agreement(fit: Comparison) -> Floats:
    """The share of the signature that is kept, plus the correlation over all genes, allowing for depth."""
    share = np.vecdot(fit.heights - fit.drops(corrected=False), fit.heights) + _PRIOR_SHARE * _PRIOR_SHARE_WEIGHT
    share /= np.vecdot(fit.heights, fit.heights) + _PRIOR_SHARE_WEIGHT
    logs, wanted = (values - values.mean(axis=1, keepdims=True) for values in (fit.logs, fit.log_wanted))
    counting_noise = fit.pools.steps * (fit.wanted / np.square(fit.wanted + fit.floors)).sum(axis=1)
    noise_share = counting_noise / (counting_noise + np.vecdot(wanted, wanted) + 1e-9)
    return share + _cosines(logs, wanted, 1e-9) + _NOISE_ALLOWANCE * noise_share


def _smoothed(values: Floats, fit: Comparison) -> Floats:
    """Averaged over pools that lie close together, so that one population gets one score."""
    shares, places = fit.pools.sizes / fit.pools.sizes.sum(), log1p(fit.levels)
    places -= shares @ places
    places = places[:, largest(shares @ np.square(places), _DISTANCE_GENES)]
    squares = np.vecdot(places, places)
    distances = np.maximum(squares + squares[:, None] - 2 * places @ places.T, 0)
    np.fill_diagonal(distances, 0)
    reach = np.median(np.sort(distances)[:, min(1, len(values) - 1)]) + 1e-6
    weights = np.exp(-distances / reach) * fit.pools.sizes
    return weights @ values / weights.sum(axis=1)


def _contrast_correlations(fit: Comparison) -> Floats:
    """Whether each pool differs from the rest of the query as its type does from theirs. Platforms cancel here."""
    genes = np.unique(fit.expected.signatures[fit.pools.types])
    shares = fit.pools.sizes / fit.pools.sizes.sum()
    logs, wanted = (np.log(levels[:, genes] + PSEUDOCOUNT) for levels in (fit.levels, fit.wanted))
    return _cosines(logs - shares @ logs, wanted - shares @ wanted, 5)


def _cosines(a: Floats, b: Floats, damping: float) -> Floats:
    return np.vecdot(a, b) / np.sqrt((np.vecdot(a, a) + damping) * (np.vecdot(b, b) + damping))


def _cubes(values: Floats) -> Floats:
    """Each row's sum of cubes, over its positive values."""
    positive = np.maximum(values, 0)
    return np.vecdot(positive * positive, positive)
