"""Test the claims of the scmap paper: `python -m benchmarks.experiments DATA RESULTS [--only PIECE ...]`.

DATA is a folder with the h5ad files that docs/experiments.md lists. Each piece takes under a minute and saves its
table in RESULTS, where a later run finds it. Once all are there, the summaries are printed and the figure is drawn.
"""

import argparse
import logging
import math
import warnings
from functools import cache, partial
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import scanpy_scmap as scm

# Studies that were cut to 2,000 genes or fewer have had their genes selected already, and serve only as queries.
REFERENCES = {
    # reference: (queries of the same tissue and species, queries of another tissue)
    "embryo_deng": (["embryo_goolam"], []),
    "embryo_goolam": (["embryo_deng"], []),
    "embryo_yan": ([], ["pbmc_kang_ctrl", "pancreas_baron"]),
    "lines_celseq2": (["lines_dropseq"], []),
    "lines_dropseq": (["lines_celseq2"], ["pbmc_zheng"]),
    "pancreas_baron": (["pancreas_segerstolpe", "pancreas_xin", "pancreas_muraro"], ["embryo_yan", "lines_celseq2"]),
    "pbmc_3k": (["pbmc_zheng", "pbmc_kang_ctrl"], ["pancreas_segerstolpe"]),
    "pbmc_kang_ctrl": (["pbmc_3k", "pbmc_zheng"], ["lines_dropseq"]),
    "pbmc_zheng": (["pbmc_3k", "pbmc_kang_ctrl"], ["embryo_yan"]),
}
PAIR = ["reference", "query"]
PAIR_MEASURES = [*(("positive", y) for y in ("kappa", "unassigned", "correct")), ("negative", "unassigned")]
ROBUST_COUNTS = [100, 200, 500, 1000]
RIVALS = {
    "classifiers": {"classifiers": ["cells", "markers", "random_forest"], "n_features": ROBUST_COUNTS},
    # In two halves, to keep each piece short.
    "svm_few": {"classifiers": "svm", "n_features": ROBUST_COUNTS[:2]},
    "svm_many": {"classifiers": "svm", "n_features": ROBUST_COUNTS[2:]},
}


@cache
def study(folder, name):
    return ad.read_h5ad(folder / f"{name}.h5ad")


def on_itself(name, folder, **settings):
    results = scm.metrics.self_projection(study(folder, name), "label", n_jobs=1, **settings)
    return results.assign(control="self", reference=name)


def across(name, folder, **settings):
    positive, negative = REFERENCES[name]
    return scm.metrics.cross_projection(
        {other: study(folder, other) for other in (name, *positive, *negative)},
        "label",
        positive=[(name, query) for query in positive],
        negative=[(name, query) for query in negative],
        n_jobs=1,
        **settings,
    )


def at_own_depth(name, folder):
    """Cells scaled to the reference's median total in place of a million, as the authors' tables of UMIs are."""
    settings = {"target_sum": float(np.median(study(folder, name).X.sum(axis=1).A1)), "n_features": ROBUST_COUNTS}
    results = [on_itself(name, folder, **settings), across(name, folder, selectors="dropout", **settings)]
    return pd.concat(results).assign(own_depth=True)


def at_scale(folder):
    """The paper's timing, 40,000 cells on 1,000 genes. The query is one study repeated, which serves only for that."""
    reference, query = study(folder, "pbmc_3k"), study(folder, "pbmc_zheng")
    settings = {"selectors": "dropout", "n_features": 1000, "positive": [("reference", "query")], "n_jobs": 1}
    settings["classifiers"] = ["centroids", "cells", "markers", "svm", "random_forest"]
    scm.metrics.cross_projection({"reference": reference[::8], "query": query[::8]}, "label", **settings)  # warms up
    large = ad.concat([query] * 11, index_unique="-")[:40_000].copy()
    results = scm.metrics.cross_projection({"reference": reference, "query": large}, "label", **settings)
    return results.assign(control="speed")


PIECES = {
    **{f"self.{name}": partial(on_itself, name) for name in REFERENCES},
    **{f"cross.{name}": partial(across, name) for name in REFERENCES},
    **{
        f"{kind}.{name}": partial(across, name, selectors="dropout", **settings)
        for kind, settings in RIVALS.items()
        for name in REFERENCES
    },
    **{f"depth.{name}": partial(at_own_depth, name) for name in REFERENCES},
    "speed": at_scale,
}


def collected(files):
    """All results. Where every centroid is constant no cell gets a label, and the means must not lose that."""
    results = pd.concat(map(pd.read_csv, files), ignore_index=True)
    unable = results["error"].fillna("").str.startswith("No cell can be labelled")
    results.loc[unable, "unassigned"] = 1.0
    results.loc[unable, "correct"] = (results["control"] == "negative").astype(float)
    return results.assign(own_depth=results["own_depth"].notna(), error=results["error"].mask(unable))


def published_method(results):
    held_out = results.query("control == 'self'")
    for measure in ("kappa", "unassigned", "correct"):
        yield f"Self-projection: mean {measure}", held_out.pivot_table(measure, "selector", "n_features")
        in_range = held_out[held_out["n_features"].isin(ROBUST_COUNTS)]
        yield f"Self-projection, 100 to 1,000 genes: {measure}", by(in_range, measure, "reference", "selector")
        dropout = held_out.query("selector == 'dropout'")
        yield f"Self-projection, dropout genes: {measure}", by(dropout, measure, "reference", "n_features")
    for control, measure in PAIR_MEASURES:
        rows = results[(results["control"] == control) & (results["selector"] == "dropout")]
        yield f"Dropout genes, {control} pairs: {measure}", by(rows, measure, PAIR, "n_features")


def summaries(results):
    for own_depth, rows in results.query("classifier == 'centroids'").groupby("own_depth"):
        for title, table in published_method(rows):
            yield f"{title} ({'own depth' if own_depth else 'per million'})", table
    usual = results.query("not own_depth and ((selector == 'dropout' and n_features == 500) or selector == 'none')")
    for control, measure in PAIR_MEASURES:
        rows = usual[usual["control"] == control]
        yield f"500 dropout genes, {control} pairs: {measure}", by(rows, measure, PAIR, "classifier")
    yield "40,000 cells, one thread", results.query("control == 'speed'").set_index("classifier").filter(like="seconds")
    yield "Rows without a result", results.dropna(subset="error").value_counts(["selector", "n_features"])


def by(rows, measure, index, columns):
    table = rows.groupby([*np.atleast_1d(index), columns])[measure].mean().unstack()
    return pd.concat([table.set_axis(table.index.to_flat_index()), table.mean().to_frame("mean").T])


def draw(results, path):
    held_out = results.query("control == 'self'")
    pairs = results.query("control in ('positive', 'negative') and selector in ('dropout', 'none')")
    pairs = pairs[pairs["classifier"].eq("markers") | (pairs["n_features"] < math.inf)]
    figure, axes = plt.subplots(2, 3, figsize=(11, 6), layout="constrained")
    panels = [("Self-projection", held_out, y, None) for y in ("kappa", "unassigned", "correct")]
    panels += [("Positive controls", pairs, y, "positive") for y in ("kappa", "unassigned")]
    panels += [("Negative controls", pairs, "unassigned", "negative")]
    for ax, (title, rows, y, control) in zip(axes.flat, panels, strict=True):
        scm.pl.kappa(rows, y, control=control, spread=False, legend=ax in axes[:, -1], ax=ax)
        ax.set_title(title, fontsize=10, loc="left")
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--only", nargs="+", choices=PIECES, metavar="PIECE", help=", ".join(PIECES))
    arguments = parser.parse_args()
    logging.getLogger("scanpy_scmap").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", scm.ScmapWarning)

    arguments.results.mkdir(parents=True, exist_ok=True)
    files = {piece: arguments.results / f"{piece}.csv" for piece in PIECES}
    for piece in arguments.only or [piece for piece, file in files.items() if not file.exists()]:
        print(f"Running {piece}", flush=True)
        PIECES[piece](arguments.data).to_csv(files[piece], index=False)
    if not arguments.only:
        results = collected(files.values())
        for title, table in summaries(results):
            print(f"\n{title}\n{table.round(2).to_string()}")
        draw(results.query("not own_depth"), arguments.results / "experiments.png")


if __name__ == "__main__":
    main()
