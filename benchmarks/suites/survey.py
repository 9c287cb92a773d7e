"""Every public function on inputs of every size and kind, as one Markdown table of seconds.

Each input differs from the usual one in one way. The first row, one read of the matrix, is the yardstick.
"""

import io
import time
from functools import partial

import anndata as ad
import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from scipy import sparse

import scanpy_scmap as scm
from benchmarks.timing import extra_megabytes
from benchmarks.workload import UMI_DEPTH, full_length, umi_counts

mpl.use("agg")

N_CELLS = 4_000


def _stored_as(convert):
    adata = umi_counts(N_CELLS)
    return ad.AnnData(convert(adata.X), obs=adata.obs, var=adata.var)


INPUTS = {
    "usual": partial(umi_counts, N_CELLS),
    "400 cells": partial(umi_counts, N_CELLS // 10),
    "40,000 cells": partial(umi_counts, N_CELLS * 10),
    "2,000 genes": partial(umi_counts, N_CELLS, n_genes=2_000, depth=UMI_DEPTH // 10),
    "5 types": partial(umi_counts, N_CELLS, n_types=5),
    "500 types": partial(umi_counts, N_CELLS, n_types=500),
    "dense": partial(_stored_as, sparse.csr_matrix.toarray),
    "CSC": partial(_stored_as, sparse.csc_matrix),
    "full-length": partial(full_length, N_CELLS),
}
MEASURES_MEMORY = ("usual", "40,000 cells")


def _read_once(x):
    return (x.data.max(), x.indices.max()) if sparse.issparse(x) else x.max()


def _drawn(plot, *arguments, **options):
    np.ravel(plot(*arguments, **options, show=False))[0].figure.savefig(io.BytesIO(), format="png")
    plt.close("all")


def _with_tree(adata):
    return scm.tl.index_markers(adata, "cell_type", hierarchy="learned", out=True)


def calls(adata):
    """Each function's name and call, in an order in which each finds what it needs. The cells label themselves."""
    pp, tl, pl, get, groupby = scm.pp, scm.tl, scm.pl, scm.get, "cell_type"
    some_genes = np.arange(adata.n_vars) % 10 == 0  # for the functions that are quadratic in genes, or dense
    yield "one read of the matrix", partial(_read_once, adata.X)
    for method in ("m3drop", "danb"):
        yield f"pp.dropout_features, {method}", partial(pp.dropout_features, adata, method=method)
    for method in ("danb_variance", "gini", "random", "pca", "brennecke"):
        yield f"pp.variable_features, {method}", partial(pp.variable_features, adata, method=method)
    yield "pl.mean_variance", partial(_drawn, pl.mean_variance, adata)
    for method in ("correlation", "consensus"):
        call = partial(pp.variable_features, adata, method=method, mask=some_genes)
        yield f"pp.variable_features, {method}, a tenth of the genes", call
    yield "tl.fit_danb", partial(tl.fit_danb, adata)
    yield "pl.danb_fit", partial(_drawn, pl.danb_fit, adata)
    yield "pp.pearson_residuals, a tenth of the genes", partial(pp.pearson_residuals, adata, mask=some_genes, out=True)
    yield "pp.dropout_features, linear", partial(pp.dropout_features, adata)
    yield "pl.dropout_curve", partial(_drawn, pl.dropout_curve, adata)
    yield "pl.expression_heatmap", partial(_drawn, pl.expression_heatmap, adata, groupby)
    if adata.n_obs <= 20_000:
        yield "tl.cluster_cells", partial(tl.cluster_cells, adata, 20)
    yield "tl.auc_markers", partial(tl.auc_markers, adata, groupby)
    yield "tl.annotate", partial(tl.annotate, adata, adata, groupby)
    for method in ("cells", "centroids", "markers"):
        yield f"tl.index_{method}", partial(getattr(tl, f"index_{method}"), adata, groupby)
        yield f"tl.project, {method}", partial(tl.project, adata, adata, method=method)
    yield "get.index", partial(get.index, adata, method="markers")
    yield "get.centroids", partial(get.centroids, adata)
    yield "get.evidence", partial(get.evidence, adata, "type 0")
    yield "tl.project, markers with levels", partial(tl.annotate, adata, _with_tree(adata), key_added="levels")
    yield "pl.hierarchy", partial(_drawn, pl.hierarchy, adata, key="levels")
    yield "pl.evidence", partial(_drawn, pl.evidence, adata)
    half = scm.tl.index_markers(adata, groupby, mask_obs=adata.obs[groupby].cat.codes % 2 == 0, out=True)
    yield "tl.project, two references", partial(tl.project, adata, {"a": half, "b": _with_tree(adata)}, key_added="two")
    tl.project(adata, half, key_added="half")
    yield "tl.find_unknown, half of the types hidden", partial(tl.find_unknown, adata, key="half")
    yield "get.composition", partial(get.composition, adata, groupby)
    yield "tl.reassign", partial(tl.reassign, adata, threshold=0.6)
    yield "tl.vote", partial(tl.vote, adata, groupby)
    yield "metrics.kappa", partial(scm.metrics.kappa, adata.obs[groupby], adata.obs["scmap_label"])
    one_run = {"selectors": "dropout", "n_features": 500, "n_repeats": 1}
    yield "metrics.self_projection, one run", partial(scm.metrics.self_projection, adata, groupby, **one_run)
    yield "pl.centroid_heatmap", partial(_drawn, pl.centroid_heatmap, adata, method="centroids")
    yield "pl.similarity", partial(_drawn, pl.similarity, adata)
    yield "pl.composition", partial(_drawn, pl.composition, adata)
    for plot in (pl.confusion, pl.sankey):
        yield f"pl.{plot.__name__}", partial(_drawn, plot, adata, groupby)


def _seconds(call):
    """One run, or the best of three if it is quick."""
    times = []
    while len(times) < 3 and sum(times) < 0.3:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def bench_survey():
    for _, call in calls(umi_counts(300, n_genes=2_000, n_types=3)):
        call()  # compiles
    table, memory = {}, {}
    for kind, make in INPUTS.items():
        for name, call in calls(make()):
            table.setdefault(name, {})[kind] = f"{_seconds(call):.3f}"
            if kind in MEASURES_MEMORY:
                memory.setdefault(name, []).append(f"{extra_megabytes(call):.0f}")
    print(f"| Call | {' | '.join(INPUTS)} | extra MB: {'; '.join(MEASURES_MEMORY)} |")
    print("|---" + "|--:" * (len(INPUTS) + 1) + "|")
    for name, times in table.items():
        print(f"| {name} | {' | '.join(times.get(kind, '') for kind in INPUTS)} | {'; '.join(memory[name])} |")
