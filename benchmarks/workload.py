"""Real blood cells, and simulated experiments for scaling: 20,000 genes and 20 types unless stated."""

import anndata as ad
import numba
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.tasks import DATA

N_GENES = 20_000
N_TYPES = 20
UMI_DEPTH = 3_800  # about 2,000 detected genes a cell
_DISTINCT_CELLS = 10_000


def real_counts(study, copies=1):
    """A study's labelled cells as CSR float32, so many times over, with their types in `.obs["cell_type"]`."""
    stored = ad.read_h5ad(DATA / f"{study}.h5ad")
    stored = stored[stored.obs["label"].notna()]
    x = sparse.vstack([sparse.csr_matrix(stored.X, dtype=np.float32)] * copies, format="csr")
    types = stored.obs["label"].array[np.tile(np.arange(stored.n_obs), copies)]
    obs = pd.DataFrame({"cell_type": types}, index=[f"cell{i}" for i in range(len(types))])
    return ad.AnnData(x, obs=obs, var=stored.var[[]].copy())


def blood(copies=15):
    """The query: 2,638 cells, by default fifteen times over, logged."""
    return log_normalised(real_counts("pbmc_3k", copies))


def blood_reference():
    """2,000 cells of another study, logged."""
    cells = real_counts("pbmc_zheng")
    return log_normalised(cells[np.sort(np.random.default_rng(0).permutation(cells.n_obs)[:2_000])])


def type_profiles(n_genes=N_GENES, n_types=N_TYPES):
    """Each type's share of its counts by gene: a common profile, with 3% of the genes changed."""
    rng = np.random.default_rng(0)
    changed = rng.random((n_types, n_genes)) < 0.03
    profiles = rng.lognormal(0, 1.9, n_genes) * np.exp(changed * rng.normal(1, 1.5, changed.shape))
    return profiles / profiles.sum(axis=1, keepdims=True)


def umi_counts(n_cells, *, n_genes=N_GENES, n_types=N_TYPES, depth=UMI_DEPTH, seed=1):
    """UMI counts as CSR float32, with each cell's type in `.obs["cell_type"]`."""
    rng = np.random.default_rng(seed)
    n_distinct = min(n_cells, _DISTINCT_CELLS)
    types = rng.permutation(n_distinct) % n_types
    depths = (depth * rng.lognormal(0, 0.3, n_distinct)).astype(np.int64)
    cumulative = type_profiles(n_genes, n_types).cumsum(axis=1)
    parts = np.array_split(np.arange(n_distinct), max(n_distinct // 1000, 1))
    x = sparse.vstack([_as_csr(*_draw(cumulative, types[p], depths[p], rng), n_genes) for p in parts], format="csr")
    # Beyond that, cells repeat: drawing them all would take longer than the benchmarks.
    cells = np.arange(n_cells) % n_distinct
    names = [f"type {t}" for t in range(n_types)]
    return ad.AnnData(
        x if n_cells == n_distinct else x[cells],
        obs=pd.DataFrame(
            {"cell_type": pd.Categorical.from_codes(types[cells], names)}, index=[f"cell{i}" for i in range(n_cells)]
        ),
        var=pd.DataFrame(index=[f"GENE{i}" for i in range(n_genes)]),
    )


def full_length(n_cells, *, seed=1, **shape):
    """Read counts with few ties: about 5,000 detected genes a cell, each molecule amplified at random."""
    adata = umi_counts(n_cells, depth=23_000, seed=seed, **shape)
    amplification = np.random.default_rng(seed).lognormal(5, 1, 1_000_003).astype(np.float32)
    adata.X.data = np.ceil(adata.X.data * np.resize(amplification, adata.X.nnz))
    return adata


def log_normalised(adata, target_sum=1e4):
    """A copy as scanpy's `normalize_total` and `log1p` leave it."""
    x = adata.X.copy()
    x.data *= np.repeat((target_sum / np.asarray(x.sum(axis=1)).ravel()).astype(np.float32), np.diff(x.indptr))
    np.log1p(x.data, out=x.data)
    return ad.AnnData(x, obs=adata.obs.copy(), var=adata.var.copy())


def _as_csr(data, indices, indptr, n_genes):
    return sparse.csr_matrix((data, indices, indptr), shape=(len(indptr) - 1, n_genes))


@numba.njit(cache=True)
def _draw(cumulative, types, depths, rng):
    """Multinomial counts, by walking sorted uniform draws along the cumulative profile."""
    data, indices = np.zeros(depths.sum(), np.float32), np.empty(depths.sum(), np.int32)
    indptr, n = np.zeros(len(types) + 1, np.int32), 0
    for cell in range(len(types)):
        steps = rng.standard_exponential(depths[cell] + 1).cumsum()
        profile, gene, last = cumulative[types[cell]], 0, -1
        for draw in steps[:-1] / steps[-1]:
            while gene < len(profile) - 1 and profile[gene] < draw:
                gene += 1
            if gene != last:
                indices[n], last, n = gene, gene, n + 1
            data[n - 1] += 1
        indptr[cell + 1] = n
    return data[:n].copy(), indices[:n].copy(), indptr
