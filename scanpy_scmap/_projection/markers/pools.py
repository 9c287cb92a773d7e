"""Pools of similar query cells. A pool's mean is far less noisy than any of its cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scanpy_scmap._types import Floats, Positions

from .cells import Sample, largest, lengths, unit_length
from .directions import main_directions

N_POOLS, MOST_POOLS = 50, 800
N_VARIABLE_GENES = 500

_CELLS_PER_POOL = 10
_DIMENSIONS, _MOST_DIMENSIONS = 30, 80
_KMEANS_ROUNDS = 10
_LEVEL_BINS = 50


def variable_genes(sample: Sample, markers: Positions) -> Positions:
    """Genes beside the markers that vary more than others of their level: unknown types show in these."""
    means, variances = sample.log_moments()
    genes = np.flatnonzero(means)
    if len(genes) < 2:
        return genes[:0]
    means, variances = means[genes], variances[genes]
    ranked = np.sort(means)
    bins = np.searchsorted(ranked[:: max(len(genes) // _LEVEL_BINS, 20)], means, side="right")
    trend = [(means[bins == b].mean(), np.median(variances[bins == b])) for b in np.unique(bins)]
    excess = variances - np.interp(means, *np.transpose(trend))
    excess[np.isin(genes, markers)] = 0
    return genes[largest(excess.astype(np.float32), N_VARIABLE_GENES)]


@dataclass(frozen=True)
class Pools:
    """The centres of k-means, in the query's own principal components."""

    axes: Floats
    """Features x components, for cells of unit length."""
    centres: Floats

    @classmethod
    def find(cls, cells: Floats, n_types: int, rng: np.random.Generator) -> Pools:
        """Pool cells x features, in which about `n_types` types were seen."""
        cell_lengths = lengths(cells)[:, None]
        standard = cells / cell_lengths
        standard -= standard.mean(axis=0)
        variances = np.einsum("ij,ij->j", standard, standard) / len(cells)
        # Scaling lifts the genes of rare populations; the added share keeps it from lifting pure noise as far.
        scales = 1 / np.sqrt(variances + 0.2 * variances.mean() + 1e-12)
        standard *= scales
        directions = main_directions(standard, int(np.clip(n_types, _DIMENSIONS, _MOST_DIMENSIONS)), rng)
        axes = unit_length(directions.T).T * scales[:, None]
        wanted = max(min(len(cells) // _CELLS_PER_POOL, max(N_POOLS, 3 * n_types)), _CELLS_PER_POOL, 3 * n_types // 2)
        places = cells @ axes / cell_lengths
        return cls(axes, _kmeans(places, min(wanted, len(cells), MOST_POOLS), rng))

    def nearest(self, products: Floats, cell_lengths: Floats) -> Positions:
        """Each cell's pool, given its product with `axes`."""
        return _nearest(products / cell_lengths[:, None], self.centres)


def sums_by_pool(values: Floats, pools: Positions, n_pools: int) -> Floats:
    """Pools x columns, from cells x columns."""
    ones = np.ones(len(pools), values.dtype)
    return sparse.csc_array((ones, pools, np.arange(len(pools) + 1)), shape=(n_pools, len(pools))) @ values


def _kmeans(places: Floats, k: int, rng: np.random.Generator) -> Floats:
    from sklearn.cluster import kmeans_plusplus

    # Greedy seeding prefers distant cells, which gives rare populations pools of their own.
    seed = int(rng.integers(2**31))
    centres = kmeans_plusplus(places.astype(np.float64), k, random_state=seed, n_local_trials=8)[0].astype(np.float32)
    for _ in range(_KMEANS_ROUNDS):
        _, pools, sizes = np.unique(_nearest(places, centres), return_inverse=True, return_counts=True)
        centres = sums_by_pool(places, pools, len(sizes)) / sizes[:, None].astype(np.float32)
    return centres


def _nearest(places: Floats, centres: Floats) -> Positions:
    middle = centres.mean(axis=0)  # far from the origin, single precision would blur the distances
    offsets = centres - middle
    return ((places - middle) @ offsets.T - np.vecdot(offsets, offsets) / 2).argmax(axis=1)
