"""Markers, clusters and plots."""

import io
import tempfile
from functools import partial
from pathlib import Path

import anndata as ad
import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scanpy as sc
from scipy.cluster import hierarchy

import scanpy_scmap as scm
from benchmarks.suites.centroids import indexed
from benchmarks.timing import compare, extra_megabytes, report, seconds
from benchmarks.workload import full_length, log_normalised, umi_counts

mpl.use("agg")


def _compare_markers(name, adata, logs=None):
    ours = partial(scm.tl.auc_markers, adata, "cell_type")
    scanpys = partial(sc.tl.rank_genes_groups, adata if logs is None else logs, "cell_type", method="wilcoxon")
    compare(f"tl.auc_markers, {adata.n_obs:,} cells, {name}", ours, "sc.tl.rank_genes_groups", scanpys, 5)


def bench_markers():
    counts = umi_counts(10_000)
    logs = log_normalised(counts)
    _compare_markers("log CSR", logs)
    _compare_markers("counts CSR", counts, logs)


def bench_full_length_markers():
    _compare_markers("full-length", log_normalised(full_length(10_000), 1e6))


def bench_growth_of_markers():
    for n_cells, n_types in ((1_000, 20), (10_000, 5), (10_000, 500), (100_000, 20)):
        call = partial(scm.tl.auc_markers, umi_counts(n_cells, n_types=n_types), "cell_type")
        report(f"tl.auc_markers, {n_cells:,} cells, {n_types} types", seconds(call), "s")


def bench_disk_markers():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cells.h5ad")
        umi_counts(200_000).write_h5ad(path)
        backed = ad.read_h5ad(path, backed="r")
        call = partial(scm.tl.auc_markers, backed, "cell_type")
        report("tl.auc_markers, 200,000 cells from h5ad", seconds(call, repeats=1), "s")
        report("  extra memory", extra_megabytes(call), "MB", 2000)
        backed.file.close()


def bench_clusters():
    adata = indexed(log_normalised(umi_counts(5_000)))
    values = adata.X[:, adata.var["scmap_feature"].to_numpy()].toarray()
    ours, scipys = partial(scm.tl.cluster_cells, adata, 20), partial(hierarchy.ward, values)
    compare("tl.cluster_cells, 5,000 cells", ours, "scipy's ward", scipys)
    report(
        "tl.cluster_cells, 20,000 cells", seconds(partial(scm.tl.cluster_cells, indexed(umi_counts(20_000)), 20)), "s"
    )


def _time_plot(plot, size, *args, **options):
    """From the call to a saved PNG."""

    def draw():
        figure = plot(*args, **options, show=False).figure
        figure.savefig(io.BytesIO(), format="png")
        plt.close(figure)

    report(f"pl.{plot.__name__}, {size}", seconds(draw, repeats=2), "s")


def _labelled(n_cells, n_types):
    """A reference, and `n_cells` projected cells from 24 samples. They repeat, and carry no matrix."""
    reference = indexed(umi_counts(5_000, n_genes=5_000, n_types=n_types, seed=2))
    query = umi_counts(min(n_cells, 5_000), n_genes=5_000, n_types=n_types)
    scm.tl.project(query, reference)
    scm.tl.project(query, reference, threshold=float(query.obs["scmap_similarity"].quantile(0.1)))
    obs = query.obs.iloc[np.arange(n_cells) % query.n_obs].set_axis(np.arange(n_cells).astype(str))
    samples = np.random.default_rng(0).integers(24, size=n_cells)
    obs = obs.assign(sample=pd.Categorical(samples), condition=pd.Categorical(samples % 2))
    return reference, ad.AnnData(obs=obs, uns=query.uns)


def _time_label_plots(n_cells, n_types):
    (reference, query), size = _labelled(n_cells, n_types), f"{n_cells:,} cells, {n_types} types"
    _time_plot(scm.pl.sankey, size, query, "cell_type")
    _time_plot(scm.pl.confusion, size, query, "cell_type")
    _time_plot(scm.pl.similarity, size, query)
    _time_plot(scm.pl.composition, size, query, "sample", condition="condition")
    _time_plot(scm.pl.centroid_heatmap, f"{n_types} types", reference)
    table = partial(scm.get.composition, query, "sample", condition="condition")
    report(f"get.composition, {size}", seconds(table), "s")


def bench_plots():
    _time_label_plots(1_000, 5)
    _time_label_plots(1_000_000, 40)


def bench_many_types():
    _time_label_plots(1_000_000, 500)


def bench_heatmap():
    for n_cells in (1_000, 100_000):
        _time_plot(scm.pl.expression_heatmap, f"{n_cells:,} cells", indexed(umi_counts(n_cells)), "cell_type")
