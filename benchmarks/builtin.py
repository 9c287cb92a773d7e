"""Score `tl.annotate(query)` on studies that no built-in reference was made from: `python -m benchmarks.builtin`.

It needs the studies in `benchmarks.tasks.DATA`, and the scorer beside them. The terms given to their types here are
model-labelled, except for Tabula Muris, whose authors used the ontology's names.
"""

import json
import logging
import re
import runpy
import warnings

import anndata as ad
import pandas as pd

import scanpy_scmap as scm
from benchmarks.tasks import DATA, read
from scanpy_scmap._hierarchy.ontology import name_of, term_named

_BRAIN = {
    "(?i)astro|Bergmann": "astrocyte",
    "OPC|Immature oli|Polydendro": "oligodendrocyte precursor cell",
    "(?i)oligo": "oligodendrocyte",
    "(?i)endo|Vend": "endothelial cell",
    "(?i)macro|microg|Mgl|Pvm": "macrophage",
    r"L\d|Pvalb|Sst|Vip|Lamp5|Ndnf|Int\d|Pyr|Excit|Inhib|Granule|Purkinje|MLI|Golgi": "neuron",
}
# For each study: its column, and the term of the first pattern that a label matches.
_FURTHER = {
    "cortex_zeisel_550": ("label", _BRAIN),
    "cortex_mop": ("label", _BRAIN),
    "cerebellum_kozareva": ("label", _BRAIN),
    "interneurons_tasic": ("label", {"": "neuron"}),
    "interneurons_zeisel": ("label", {"": "neuron"}),
    "preoptic_moffitt": ("label", _BRAIN),
    "preoptic_merfish_1": ("label", {"OD Mature": "oligodendrocyte", **_BRAIN}),
    "marrow_paul_a": ("coarse", {"Ery": "erythroid lineage cell", "GMP|Multi": "hematopoietic precursor cell"}),
    "marrow_triana": (
        "coarse",
        {
            "B Cells": "lymphocyte of B lineage",
            "Monocytes": "monocyte",
            "T Cells": "T cell",
            "(?i)dendritic": "dendritic cell",
            "NK": "natural killer cell",
            "Plasma cells": "plasma cell",
        },
    ),
    "tumour_lung_cosmx": (
        "label",
        {
            "tumor": "unassigned",
            "^T |Treg": "T cell",
            "B-cell": "B cell",
            "plasmablast": "plasma cell",
            "macrophage": "macrophage",
            "fibro": "fibroblast",
            "endothelial": "endothelial cell",
            "mast": "mast cell",
        },
    ),
    **{name: ("label", {"": "unassigned"}) for name in ("lines_celseq2", "embryo_goolam", "embryo_yan")},
}
_TABULA_TISSUES = ("brain", "intestine", "kidney", "liver", "lung", "muscle", "pancreas", "spleen", "thymus")


def tasks():
    """Each one's name, its cells, and the name of each cell's term, or "unassigned"."""
    for task in json.loads((DATA.parent / "tasks_builtin.json").read_text()):
        cells, types = read(task["query"]), task["types"]
        yield task["query"], cells, [types.get(name, types.get("*")) for name in cells.obs[task["column"]]]
    for name, (column, patterns) in _FURTHER.items():
        labels = read(name).obs[column].astype(str)
        yield (
            name,
            read(name),
            [next((term for p, term in patterns.items() if re.search(p, label)), None) for label in labels],
        )
    atlas = read("atlas_tabula_muris")
    for tissue in _TABULA_TISSUES:
        cells = atlas[atlas.obs["tissue"] == tissue]
        yield f"Tabula Muris, {tissue}", cells, [name_of(term_named(label)) or None for label in cells.obs["label"]]


def score(cells, truth, scorer):
    query, truth = ad.AnnData(cells.X.copy(), var=cells.var), pd.Series(truth, dtype=object)
    scm.tl.annotate(query)
    calls, is_known = (
        query.obs["scmap_ontology_id"].astype(object).set_axis(truth.index),
        truth.notna() & (truth != "unassigned"),
    )
    verdicts = pd.Series(
        map(scorer["verdict"], calls[is_known], scorer["IDS"][truth[is_known]], strict=True), dtype=object
    )
    shares = {name: (verdicts == name).mean() for name in ("right", "broad", "wrong")}
    shares["rejected"] = calls[truth == "unassigned"].isna().mean()
    return {"chosen": " + ".join(query.uns["scmap"]["ranking"].query("chosen").index)} | {
        k: 100 * v for k, v in shares.items()
    }


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore")
    scorer = runpy.run_path(str(DATA.parent / "builtin.py"))
    table = pd.DataFrame.from_dict({name: score(cells, truth, scorer) for name, cells, truth in tasks()}, "index")
    print(table.round(1).to_string(na_rep=""))
