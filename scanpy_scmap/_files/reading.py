"""Any supported file as an AnnData."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from scanpy_scmap._expression.genes import Genes, as_text
from scanpy_scmap._expression.labels import categorical
from scanpy_scmap._messages import control, listing, logger

from .cell_tables import orientation, read_cell_table
from .formats import Format, UnsupportedError, ending, format_of, naming_damage
from .loom import read_loom
from .stores import Streaming, is_by_element, is_compressed, open_store, read_streamed, should_stream
from .ten_x import read_ten_x_hdf5, read_ten_x_matrix

_RNA_MODALITIES = ("rna", "gex", "gene expression", "gene_expression", "mrna", "transcriptomics")
_READERS = {"10x HDF5": read_ten_x_hdf5, "10x matrix": read_ten_x_matrix, "loom": read_loom}


@dataclass(frozen=True)
class OpenFile:
    """The cells of a file."""

    adata: ad.AnnData
    store: Any = None
    """The AnnData's group in the file, from which an output can copy what has not changed."""
    compressed: bool = False
    label_columns: Mapping[str, str] = field(default_factory=dict)
    """The headings of a second file, each with the `.obs` column that it became."""

    def column(self, name: str | None) -> str | None:
        """The `.obs` column that the user means by this name."""
        return None if name is None else self.label_columns.get(name, name)


def read_file(
    path: Path,
    genes_in: str | None = None,
    known_genes: Sequence[Genes] = (),
    labels: pd.DataFrame | None = None,
    *,
    stream: Streaming = "if large",
) -> OpenFile:
    """Read cells. `genes_in`, `known_genes` and `labels` decide which way round a table or a bare matrix lies.

    `stream` says when an AnnData's matrices stay in its file. Unless that is never, the file stays open.
    """
    kind = format_of(path)
    if kind == "table":
        return OpenFile(
            read_cell_table(path, genes_in, known_genes, labels), compressed=ending(path.name).endswith(".gz")
        )
    if kind != "R data":
        _refuse_orientation(path, genes_in)
    # Repeated names are no fault: genes of one name are summed.
    with naming_damage(path.name, kind), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(Variable|Observation) names are not unique")
        if kind in _READERS:
            return OpenFile(_READERS[kind](path), compressed=True)
        if kind != "R data":
            return _read_anndata(path, kind, stream=stream)
        from .r_cells import read_r_file  # its parser is slow to import

        adata, is_bare = read_r_file(path)
        if is_bare and (genes_in or orientation(adata.var, adata.obs, known_genes, labels)) == "columns":
            adata = ad.AnnData(adata.X.T.tocsr(), obs=adata.var, var=adata.obs)
    if not is_bare:
        _refuse_orientation(path, genes_in)
    return OpenFile(adata, compressed=True)


def _refuse_orientation(path: Path, genes_in: str | None) -> None:
    if genes_in is not None:
        raise ValueError(
            f"{path.name} says itself where its genes are. Leave out {control('genes_in')}, which is for tables and "
            "bare matrices."
        )


def _read_anndata(path: Path, kind: Format, *, stream: Streaming) -> OpenFile:
    with ExitStack() as closing:
        root = closing.enter_context(open_store(path))
        store = _rna_modality(root) if kind == "h5mu" else root
        if "obs" not in store or "var" not in store:
            raise ValueError("it holds no AnnData object.")
        if should_stream(store, stream):
            adata = read_streamed(store)
        elif kind == "h5mu":
            adata = ad.io.read_elem(store)
        else:
            adata = _read_whole(path, store)
        if kind == "h5mu":
            _add_shared_columns(adata, ad.io.read_elem(root["obs"]), list(root["mod"]))
        for name, table in {"obs": adata.obs, "var": adata.var, "raw/var": adata.raw and adata.raw.var}.items():
            if table is not None and name in store and store[name].attrs.get("encoding-version") == "0.1.0":
                _mend_seurat_disk(table, store[name].get("__categories", {}))
        compressed = is_compressed(store)
        if stream == "never" or not is_by_element(store):
            return OpenFile(adata, None, compressed)
        closing.pop_all()
        return OpenFile(adata, store, compressed)


def _read_whole(path: Path, store: Any) -> ad.AnnData:
    with warnings.catch_warnings(action="ignore", category=ad.OldFormatWarning):
        return ad.read_zarr(store) if path.is_dir() else ad.read_h5ad(path)


def _mend_seurat_disk(table: pd.DataFrame, levels: Mapping[str, Any]) -> None:
    """SeuratDisk does not link a factor's codes to its levels, and lists the row names as a column."""
    for name in levels:
        if name in table and table[name].dtype.kind in "iuf":
            names = as_text(levels[name].asstr()[()])
            table[name] = categorical(
                np.where(table[name].between(0, len(names) - 1), table[name], -1).astype(int), names
            )
    if "_index" in table:
        table.index = pd.Index(as_text(table.pop("_index")), dtype=object)


def _rna_modality(root: Any) -> Any:
    names = list(root["mod"])
    found = [name for name in names if name.lower() in _RNA_MODALITIES] or names
    if len(found) != 1:
        raise UnsupportedError(
            f"the modalities {listing(names)}", "Name the one with gene expression 'rna', or save it alone as h5ad."
        )
    logger.info("Read the modality %r.", found[0])
    return root["mod"][found[0]]


def _add_shared_columns(adata: ad.AnnData, shared: pd.DataFrame, modalities: list[str]) -> None:
    """Cell types are often kept for all modalities together. Columns named `MODALITY:NAME` are copies."""
    if shared.index.is_unique:
        for name, column in shared.reindex(adata.obs_names).items():
            if name not in adata.obs and name.partition(":")[0] not in modalities:
                adata.obs[name] = column.array
