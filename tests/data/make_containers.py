"""Writes `cells.h5mu` and `cells.loom` with mudata and loompy. They hold the counts of the R files."""

from pathlib import Path

import anndata as ad
import loompy
import mudata
import numpy as np
import pandas as pd
from scipy import sparse

HERE = Path(__file__).parent

counts = np.outer(range(1, 9), range(1, 7)).astype(np.float32) % 7
genes, cells = ["ACTB", "CD3D", "MS4A1", "NA", "HLA-DRA", "LYZ"], [f"cell{n}" for n in range(1, 9)]
types = ["T", "B", "T", "B", "\u03b2", "B", "T", "B"]

rna = ad.AnnData(sparse.csr_matrix(counts), pd.DataFrame({"donor": [*"abababab"]}, cells), pd.DataFrame(index=genes))
protein = ad.AnnData(np.ones((9, 1)), pd.DataFrame(index=["cell0", *cells]), pd.DataFrame(index=["CD4"]))
both = mudata.MuData({"prot": protein, "rna": rna})
both.obs["type"] = pd.Series(["none", *types], ["cell0", *cells])
both.write(HERE / "cells.h5mu", compression="gzip")

about_cells = {"CellID": np.array(cells), "type": np.array(types), "umap": np.ones((8, 2))}
loompy.create(
    str(HERE / "cells.loom"), {"": counts.T, "spliced": counts.T // 2}, {"Gene": np.array(genes)}, about_cells
)
