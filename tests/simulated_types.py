"""Seeded counts whose types, markers and platform are known."""

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

N_GENES = 2_000
MARKERS_PER_TYPE = 15


def marker_names(number):
    return [f"GENE{gene}" for gene in range(number * MARKERS_PER_TYPE, (number + 1) * MARKERS_PER_TYPE)]


def simulate(sizes, *, seed=0, depth=3_000, platform=0.0, tissue=0):
    """`sizes` maps each type's number to its cells. A type expresses its own markers highly, and no others."""
    rng, common = np.random.default_rng(seed), np.random.default_rng(tissue).lognormal(0, 1.5, N_GENES)
    common[: MARKERS_PER_TYPE * 100] *= np.arange(MARKERS_PER_TYPE * 100) >= MARKERS_PER_TYPE * max(8, max(sizes) + 1)
    numbers = np.repeat(list(sizes), list(sizes.values()))
    is_marker = np.arange(N_GENES) // MARKERS_PER_TYPE == numbers[:, None]
    levels = np.where(is_marker, 20, common + 0.01) * rng.lognormal(0, platform, N_GENES)
    return _counts(rng, depth * levels / levels.sum(axis=1, keepdims=True), [f"type {n}" for n in numbers])


def families(n_cells, *, seed=0, platform=0.0):
    """120 types in 30 families. Siblings share 40 markers, and each has 12 of its own."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(0)
    levels = np.tile(fixed.lognormal(0, 1.5, 5_000), (120, 1))
    for family in np.split(levels, 30):
        family[:, fixed.choice(5_000, 40)] = fixed.lognormal(3, 0.5, 40)
    for own in levels:
        own[fixed.choice(5_000, 12)] = fixed.lognormal(2.7, 0.5, 12)
    levels *= rng.lognormal(0, platform, 5_000)
    numbers = np.repeat(np.arange(120), n_cells)
    return _counts(rng, 3_000 * (levels / levels.sum(axis=1, keepdims=True))[numbers], [f"type {n}" for n in numbers])


def kin(sizes, *, seed=0, depth=3_000):
    """Types such as "A1" and "A2" share the markers of the family "A", and each has a third as many of its own."""
    rng, common = np.random.default_rng(seed), np.random.default_rng(0).lognormal(0, 1.5, N_GENES)
    common[: MARKERS_PER_TYPE * 40] = 0.01
    names = np.repeat(list(sizes), list(sizes.values()))
    levels = np.tile(common, (len(names), 1))
    for own, name in zip(levels, names, strict=True):
        own[[int(gene[4:]) for gene in kin_markers(name[0]) + kin_markers(name)]] = 20
    adata = _counts(rng, depth * levels / levels.sum(axis=1, keepdims=True), names)
    adata.obs["family"] = adata.obs["label"].str[0]
    return adata


def kin_markers(name):
    first = 8 * (ord(name[0]) - ord("A"))
    return (
        marker_names(first) + marker_names(first + 1) if len(name) == 1 else marker_names(first + 1 + int(name[1]))[:10]
    )


def mixtures(first, second, n_cells):
    """Cells that are half of one simulated data set's mean and half of another's."""
    mean = sum(np.asarray(adata.X.mean(axis=0)) for adata in (first, second)) / 2
    return _counts(np.random.default_rng(0), np.repeat(mean, n_cells, axis=0), ["mixed"] * n_cells)


def _counts(rng, means, labels):
    obs = pd.DataFrame({"label": pd.Categorical(labels)}, index=[f"cell{i}" for i in range(len(labels))])
    var = pd.DataFrame(index=[f"GENE{gene}" for gene in range(means.shape[1])])
    return ad.AnnData(sparse.csr_matrix(rng.poisson(means).astype(np.float32)), obs=obs, var=var)
