"""Cell-to-cell search, several references and saved indexes."""

import tempfile
from functools import partial
from pathlib import Path

import anndata as ad
import numpy as np

import scanpy_scmap as scm
from benchmarks.timing import compare, extra_megabytes, report, seconds
from benchmarks.workload import log_normalised, umi_counts

N_NEIGHBORS = 10


def distinct_cells(n_cells, genes):
    """The workload repeats its cells beyond 10,000, which would flatter an approximate search."""
    parts = [log_normalised(umi_counts(10_000, seed=10 + i))[:, genes].copy() for i in range(n_cells // 10_000)]
    return ad.concat(parts, index_unique="-")


def workload(n_reference, n_query):
    """A query, and a cell index on 500 features."""
    first = log_normalised(umi_counts(5_000, seed=2))
    scm.pp.dropout_features(first)
    genes = first.var_names[first.var["scmap_feature"]]
    reference = distinct_cells(n_reference, genes)
    index = scm.tl.index_cells(reference, "cell_type", mask=genes, log_base=np.e, target_sum=1e4, out=True)
    return log_normalised(umi_counts(n_query)), index


def unit_rows(x):
    x = x.toarray()
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def products(queries, cells):
    """The matrix products alone, on dense unit rows that are ready, into a buffer that is ready."""
    scores = np.empty((2_000, 5_000), np.float32)
    for i in range(0, len(queries), 2_000):
        for j in range(0, len(cells), 5_000):
            np.matmul(queries[i : i + 2_000], cells[j : j + 5_000].T, out=scores)


def scikit_learn(queries, cells):
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=N_NEIGHBORS, metric="cosine", algorithm="brute").fit(cells).kneighbors(queries)


def faiss_flat(queries, cells):
    import faiss

    index = faiss.IndexFlatIP(cells.shape[1])
    index.add(cells)
    return index.search(queries, N_NEIGHBORS)


def bench_exact():
    query, index = workload(20_000, 10_000)
    dense = unit_rows(query[:, index.var_names].X), unit_rows(index.obsm["scmap_cells"])
    job, ours = "tl.project, 10,000 on 20,000 cells", partial(scm.tl.project, query, index)
    compare(job, ours, "its matrix products alone", partial(products, *dense), 1 / 1.3)
    compare(job, ours, "scikit-learn, brute-force cosine", partial(scikit_learn, *dense), 1)
    compare(job, ours, "faiss, flat index", partial(faiss_flat, *dense), 1)
    report(f"{job}, extra memory", extra_megabytes(ours), "MB", 200)


def bench_approximate():
    query, index = workload(100_000, 10_000)
    exact = partial(scm.tl.project, query, index, key_added="exact")
    ours = partial(scm.tl.project, query, index, approximate=True)
    compare("approximate=True, 10,000 on 100,000 cells", ours, "the exact search", exact, 1)
    found = (query.obsm["scmap_neighbors"][:, :, None] == query.obsm["exact_neighbors"][:, None, :]).any(axis=2)
    report("approximate=True, neighbours missed of 10", 100 * (1 - found.mean()), "%", 5)


def bench_references():
    references = {f"r{seed}": log_normalised(umi_counts(2_000, seed=seed)) for seed in range(2, 7)}
    for reference in references.values():
        scm.pp.dropout_features(reference)
        scm.tl.index_centroids(reference, "cell_type")
    small = log_normalised(umi_counts(100))
    report(
        "tl.project, 100 cells on centroids", 1e3 * seconds(partial(scm.tl.project, small, references["r2"])), "ms", 20
    )
    with tempfile.TemporaryDirectory() as folder:
        scm.get.index(references["r2"]).write_h5ad(Path(folder, "index.h5ad"))
        report("a saved index of 500 genes and 20 types", Path(folder, "index.h5ad").stat().st_size / 1e3, "kB", 200)
        log_normalised(umi_counts(20_000)).write_h5ad(Path(folder, "query.h5ad"))
        query = ad.read_h5ad(Path(folder, "query.h5ad"), backed="r")
        compare(
            "tl.project, 20,000 cells on disk, 5 references",
            partial(scm.tl.project, query, references),
            "one call a reference",
            lambda: [scm.tl.project(query, reference) for reference in references.values()],
            1,
        )
        query.file.close()
