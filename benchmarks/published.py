"""Which library size suits the published tables: `python -m benchmarks.published DATA TABLES`.

DATA is the folder of h5ad files that docs/experiments.md lists, and TABLES holds the published CSV files.
"""

import logging
import sys
import warnings
from pathlib import Path

import anndata as ad
import pandas as pd

import scanpy_scmap as scm

SIZES = {"estimated": None, "1e4": 1e4, "1e6": 1e6}
PANCREAS = ("muraro", "baron-human", "segerstolpe", "xin")
PAIRS = {
    "correct": [
        *((query, table) for query in ("pancreas_segerstolpe", "pancreas_baron") for table in PANCREAS),
        *(("pancreas_muraro", table) for table in PANCREAS[:3]),
        *((query, table) for query in ("embryo_deng", "embryo_goolam") for table in ("deng-rpkms", "goolam")),
    ],
    "unassigned": [(query, table) for query in ("pbmc_3k", "lines_dropseq", "lines_celseq2") for table in PANCREAS],
}


def share(measure, query, table, size):
    labels = scm.tl.project(query, scm.read_centroids(table, target_sum=size), out=True)["scmap_label"].astype(str)
    wanted = query.obs["label"].astype(str) if measure == "correct" else "unassigned"
    return (labels == wanted).mean()


def main(data, tables):
    logging.getLogger("scanpy_scmap").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", scm.ScmapWarning)
    for measure, pairs in PAIRS.items():
        rows = {}
        for name, table in pairs:
            query = ad.read_h5ad(data / f"{name}.h5ad")
            rows[name, table] = [share(measure, query, tables / f"{table}.csv", size) for size in SIZES.values()]
        results = pd.DataFrame(rows, index=list(SIZES)).T
        print(f"\nShare {measure}\n{results.round(3)}\n\nMean\n{results.mean().round(3).to_string()}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
