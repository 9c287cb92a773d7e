"""Loom files, as version 3 of the format describes them. anndata's reader would need loompy."""

from __future__ import annotations

import html
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from scanpy_scmap._blocks.progress import with_progress
from scanpy_scmap._expression.labels import categorical

from .stores import open_store

_CELL_NAMES = ("CellID", "obs_names", "cell_names", "cell_id", "Barcode")
_GENE_NAMES = ("Gene", "var_names", "gene_names", "gene_name", "Accession")
_VALUES_AT_ONCE = 2**24


def read_loom(path: Path) -> AnnData:
    """The main matrix and the layers as sparse cells x genes, with the attributes of both."""
    with open_store(path) as file:
        if "matrix" not in file or not hasattr(file["matrix"], "shape"):
            raise ValueError("it has no main matrix.")
        n_genes, n_cells = file["matrix"].shape
        obs, obsm = _attributes(file["col_attrs"], _CELL_NAMES, n_cells)
        var, varm = _attributes(file["row_attrs"], _GENE_NAMES, n_genes)
        layers = {name: _by_cell(layer) for name, layer in file.get("layers", {}).items() if name != "scale.data"}
        return AnnData(_by_cell(file["matrix"]), obs=obs, var=var, obsm=obsm, varm=varm, layers=layers)


def _by_cell(matrix: Any) -> sparse.csr_matrix:
    chunk = matrix.chunks[1] if matrix.chunks else 1
    step = max(_VALUES_AT_ONCE // max(matrix.shape[0], 1) // chunk, 1) * chunk
    starts = range(0, matrix.shape[1], step)
    blocks = (sparse.csr_matrix(matrix[:, start : start + step], dtype=np.float32).T.tocsr() for start in starts)
    return sparse.vstack(list(with_progress(blocks, len(starts), "Reading cells")), format="csr")


def _attributes(group: Any, naming: tuple[str, ...], n: int) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The vectors as a table, indexed by the first of `naming` that is there; and the matrices of numbers."""
    plain = {name: values for name, values in group.items() if not values.dtype.names}
    columns = {name: _column(values) for name, values in plain.items() if values.ndim == 1}
    names = next((columns.pop(name) for name in naming if name in columns), range(n))
    table = pd.DataFrame(columns, index=pd.Index(map(str, names), dtype=object))
    return table, {
        name: values[()] for name, values in plain.items() if values.ndim == 2 and values.dtype.kind in "iuf"
    }


def _column(values: Any) -> Any:
    if values.dtype.kind not in "SO":
        return values[()]
    codes, names = pd.factorize(values.asstr("utf-8", "replace")[()], sort=True)
    # Version 2 writes other characters than ASCII as XML entities.
    merged, names = pd.factorize(np.array([html.unescape(name) for name in names], object))
    return categorical(merged[codes], names)
