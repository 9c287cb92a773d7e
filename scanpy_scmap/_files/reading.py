"""Any supported file as an AnnData."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import anndata as ad
import pandas as pd

from scanpy_scmap._app.mistakes import blaming, reading

from .cell_tables import attach_labels, read_cell_table
from .formats import format_of, ten_x_files
from .stores import open_store, read_streamed, should_stream
from .tables import read_text

if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path

    from scanpy_scmap._app.request import Source
    from scanpy_scmap._expression.genes import Genes

# More distinct values than this are names or measurements, not groups to offer.
_MOST_GROUPS = 2_000


@dataclass(frozen=True)
class Data:
    """Cells as read."""

    adata: ad.AnnData
    store: Any = None
    """The open file, where the matrices were left in it."""
    label_columns: tuple[str, ...] = ()
    """The `.obs` columns that came from a second file."""


def read_data(source: Source, field: str, known_genes: Sequence[Genes] = ()) -> Data:
    """Read cells and their labels. `known_genes` settle a table's orientation, and errors point to `field`."""
    with blaming(field):
        kind = format_of(source.path)
    with blaming(f"{field}-labels"):
        labels = None if source.labels is None else read_text(source.labels)

    if kind == "table":
        with blaming(field):
            data = Data(read_cell_table(source, field, known_genes, labels))
    else:
        with reading(field, source.path.name, kind):
            data = _READERS[kind](source.path)
    if labels is None:
        return data
    with blaming(f"{field}-labels"):
        return Data(data.adata, data.store, attach_labels(data.adata, labels))


def group_columns(obs: pd.DataFrame) -> list[str]:
    """The columns that could hold cell types or clusters."""

    def holds_groups(column: pd.Series[Any]) -> bool:
        values = column.dropna().unique()
        is_measured = column.dtype.kind in "fiu" and (len(values) > min(200, len(column) / 2) or (values % 1).any())
        return 0 < len(values) <= _MOST_GROUPS and not is_measured

    return [str(name) for name in obs.columns if holds_groups(obs[name])]


def _read_anndata(path: Path) -> Data:
    store = open_store(path)
    if "obs" not in store or "var" not in store:
        raise ValueError("it holds no AnnData object.")
    if should_stream(store):
        return Data(read_streamed(store), store)
    return Data(ad.read_zarr(store) if path.is_dir() else ad.read_h5ad(path))


def _read_ten_x_hdf5(path: Path) -> Data:
    import scanpy as sc

    return Data(sc.read_10x_h5(path))


def _read_ten_x_matrix(folder: Path) -> Data:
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
    return Data(adata)


_READERS = {
    "h5ad": _read_anndata,
    "zarr": _read_anndata,
    "10x HDF5": _read_ten_x_hdf5,
    "10x matrix": _read_ten_x_matrix,
}
