from __future__ import annotations

import os
from pathlib import Path
from typing import Literal

from anndata import AnnData

from scanpy_scmap._arguments import ORIENTATIONS, check_choice
from scanpy_scmap._files.cell_tables import OrientationError, attach_labels
from scanpy_scmap._files.reading import read_file
from scanpy_scmap._files.tables import read_text


def read(
    path: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | None = None,
    genes_in: Literal["rows", "columns"] | None = None,
) -> AnnData:
    r"""Read any supported file into memory, as the command and the web page read it.

    It takes h5ad, zarr, h5mu, loom, 10x HDF5, a 10x or STARsolo folder, a CSV or TSV table, and .rds or .RData
    with a Seurat object, a SingleCellExperiment or a matrix. R is not needed. :doc:`/files` says what is kept of each.

    Parameters
    ----------
    path
        The file or folder.
    labels
        A CSV or TSV table of cell names and their types, whose columns are added to `.obs`.
    genes_in
        Where a table or a bare R matrix has its genes, if its names do not show that.

    Returns
    -------
    Cells x genes.

    Examples
    --------
    >>> import tempfile, pathlib, scanpy_scmap as scm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "counts.csv")
    ...     _ = path.write_text("gene,cell 1,cell 2\nACTB,3,5\nCD3D,0,2\nLYZ,7,0\n")
    ...     scm.read(path).shape
    (2, 3)
    >>> scm.tl.annotate(query, scm.read("atlas.rds"), "cell_type")  # doctest: +SKIP
    """
    if genes_in is not None:
        check_choice("genes_in", genes_in, ORIENTATIONS)
    table = None if labels is None else read_text(labels)
    try:
        adata = read_file(Path(path).expanduser(), genes_in, labels=table, stream="never").adata
    except OrientationError as error:
        raise ValueError(f"{error} Pass genes_in='rows' or 'columns'.") from None
    if table is not None:
        attach_labels(adata, table)
    return adata
