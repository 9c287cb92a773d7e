"""The HDF5 files and the matrix folders of Cell Ranger and STARsolo. Features other than genes are kept."""

from __future__ import annotations

from pathlib import Path

import anndata as ad
import pandas as pd

from scanpy_scmap._messages import logger

from .formats import ten_x_files
from .stores import open_store


def read_ten_x_hdf5(path: Path) -> ad.AnnData:
    """Before version 3, Cell Ranger wrote a matrix for each genome. Those are joined."""
    import scanpy as sc

    with open_store(path) as file:
        genomes = [None] if "matrix" in file else list(file)
    parts = [sc.io.read_10x_h5(path, genome=genome, gex_only=False) for genome in genomes]
    if len(parts) == 1:
        return parts[0]
    return ad.concat(parts, axis="var", join="outer", fill_value=0, label="genome", keys=genomes)


def read_ten_x_matrix(folder: Path) -> ad.AnnData:
    """The matrix in this folder, or in the pipeline's usual place below it."""
    # scanpy's reader wants fixed file names.
    matrix, *tables = ten_x_files(folder)
    genes, cells = (pd.read_csv(path, sep="\t", header=None, dtype=str, na_filter=False) for path in tables)
    x = ad.io.read_mtx(matrix).X.T.tocsr()
    if x.shape != (len(cells), len(genes)):
        raise ValueError(
            f"the matrix has {x.shape[1]:,} genes and {x.shape[0]:,} cells, "
            f"but {len(genes):,} features and {len(cells):,} barcodes are listed."
        )
    var = pd.DataFrame({"gene_ids": genes[0].to_numpy()}, index=genes.get(1, genes[0]).to_numpy())
    if 2 in genes:
        var["feature_types"] = genes[2].to_numpy()
    if matrix.parent != folder:
        logger.info("Read %s.", matrix.relative_to(folder))
    return ad.AnnData(x, obs=pd.DataFrame(index=cells[0].to_numpy()), var=var)
