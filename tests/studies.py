"""Seeded stand-ins for the real data sets, stored as those are."""

import zlib
from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

N_CELLS, N_GENES, N_TYPES = 200, 3_000, 4
_LENGTHS_KB = np.random.default_rng(1).lognormal(0.7, 0.6, N_GENES)


def _as_rpkm(reads, lengths):
    return np.round(1e6 * reads / reads.sum(axis=1, keepdims=True) / lengths, 3)


def _as_log_tpm(reads, lengths):
    rates = reads / lengths
    return np.log2(1 + 1e6 * rates / rates.sum(axis=1, keepdims=True))


def _corrected_for_collisions(umis, _):
    """Fractional counts, as CEL-Seq's 256 barcodes give."""
    return -256 * np.log1p(-np.minimum(umis, 255) / 256)


_UMIS, _READS = 4_000, 200_000
_STUDIES = {
    "embryo_deng": {"depth": _READS, "naming": "mouse"},
    "embryo_goolam": {"depth": 10 * _READS, "naming": "mouse"},
    "embryo_yan": {"depth": _READS, "stored": _as_rpkm},
    "lines_celseq2": {"depth": 5 * _UMIS, "naming": "ensembl"},
    "lines_dropseq": {"depth": 3 * _UMIS, "naming": "ensembl"},
    "pancreas_baron": {"depth": 2 * _UMIS},
    "pancreas_muraro": {"depth": 5 * _UMIS, "stored": _corrected_for_collisions},
    "pancreas_segerstolpe": {"depth": _READS},
    "pancreas_xin": {"depth": _READS, "stored": _as_log_tpm},
    "pbmc_3k": {"depth": _UMIS},
    "pbmc_kang_ctrl": {"depth": _UMIS // 2},
    "pbmc_kang_stim": {"depth": _UMIS // 2},
    "pbmc_zheng": {"depth": _UMIS},
}


def stand_in(name):
    """A fresh copy. All studies have the same types, each on most of the genes and with a bias of its own."""
    return _simulate(name, **_STUDIES[name]).copy()


@cache
def _simulate(name, depth, naming="human", stored=None):
    biology, rng = np.random.default_rng(0), np.random.default_rng(zlib.crc32(name.encode()))
    levels = biology.lognormal(0, 1.5, N_GENES)
    owners = biology.integers(5 * N_TYPES, size=N_GENES)  # a fifth of the genes mark one type
    types = rng.choice(N_TYPES, N_CELLS, p=rng.dirichlet(np.full(N_TYPES, 8)))
    means = levels * np.where(owners >= N_TYPES, 1, np.where(owners == types[:, None], 8, 0.002))
    means = means * rng.lognormal(0, 0.3, N_GENES) * rng.gamma(2, 1, means.shape)
    genes = np.flatnonzero(rng.random(N_GENES) < 0.9)
    sizes = depth * rng.lognormal(0, 0.3, (N_CELLS, 1))
    x = rng.poisson(sizes * means / means.sum(axis=1, keepdims=True))[:, genes]
    x = x if stored is None else stored(x, _LENGTHS_KB[genes])
    obs = pd.DataFrame({"label": pd.Categorical([f"type {t}" for t in types])}, [f"{name}_{i}" for i in range(N_CELLS)])
    return ad.AnnData(sparse.csr_matrix(x.astype(np.float32)), obs=obs, var=_var(genes, naming))


def _var(genes, naming):
    symbols = [f"{'Gene' if naming == 'mouse' else 'GENE'}{gene}" for gene in genes]
    if naming != "ensembl":
        return pd.DataFrame(index=symbols)
    return pd.DataFrame({"symbol": symbols}, index=[f"ENSG{gene:011d}" for gene in genes])
