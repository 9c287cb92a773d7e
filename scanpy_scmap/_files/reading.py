"""Any supported file as an AnnData."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anndata as ad
import pandas as pd

from scanpy_scmap._expression.genes import Genes

from .cell_tables import read_cell_table
from .formats import format_of, naming_damage, ten_x_files
from .stores import open_store, read_streamed, should_stream


@dataclass(frozen=True)
class OpenFile:
    """The cells of a file."""

    adata: ad.AnnData
    store: Any = None
    """The root group, where the matrices were left on disk."""
    label_columns: tuple[str, ...] = ()
    """The `.obs` columns that came from a second file."""


def read_file(
    path: Path, genes_in: str | None = None, known_genes: Sequence[Genes] = (), labels: pd.DataFrame | None = None
) -> OpenFile:
    """Read cells. The other arguments decide whether a table has its genes in the rows or in the columns."""
    kind = format_of(path)
    if kind == "table":
        return OpenFile(read_cell_table(path, genes_in, known_genes, labels))
    with naming_damage(path.name, kind):
        return _READERS[kind](path)


def _read_anndata(path: Path) -> OpenFile:
    with ExitStack() as closing:
        store = closing.enter_context(open_store(path))
        if "obs" not in store or "var" not in store:
            raise ValueError("it holds no AnnData object.")
        if should_stream(store):
            closing.pop_all()
            return OpenFile(read_streamed(store), store)
        return OpenFile(ad.read_zarr(store) if path.is_dir() else ad.read_h5ad(path))


def _read_ten_x_hdf5(path: Path) -> OpenFile:
    import scanpy as sc

    return OpenFile(sc.read_10x_h5(path))


def _read_ten_x_matrix(folder: Path) -> OpenFile:
    # scanpy's reader wants fixed file names, and before 1.12 refuses STARsolo's unpacked files.
    matrix, *tables = ten_x_files(folder)
    genes, cells = (pd.read_csv(path, sep="\t", header=None, dtype=str, na_filter=False) for path in tables)
    x = ad.io.read_mtx(matrix).X.T.tocsr()
    if x.shape != (len(cells), len(genes)):
        raise ValueError(
            f"the matrix has {x.shape[1]:,} genes and {x.shape[0]:,} cells, "
            f"but {len(genes):,} features and {len(cells):,} barcodes are listed."
        )
    var = pd.DataFrame({"gene_ids": genes[0].to_numpy()}, index=genes.get(1, genes[0]).to_numpy())
    adata = ad.AnnData(x, obs=pd.DataFrame(index=cells[0].to_numpy()), var=var)
    if 2 in genes and not (is_gene := (genes[2] == "Gene Expression").to_numpy()).all():
        adata = adata[:, is_gene].copy()
    return OpenFile(adata)


_READERS = {
    "h5ad": _read_anndata,
    "zarr": _read_anndata,
    "10x HDF5": _read_ten_x_hdf5,
    "10x matrix": _read_ten_x_matrix,
}
