"""Cells from R's files: Seurat objects, SingleCellExperiments and matrices."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._messages import listing, logger
from scanpy_scmap._types import Names

from .formats import UnsupportedError
from .r_objects import RValue, read_objects

_RNA_ASSAYS = ("RNA", "Spatial", "originalexp", "SCT")
_EXPERIMENT_ASSAYS = ("counts", "umi", "normcounts", "tpm", "cpm", "logcounts")
_EXPORT = "In R, save a SingleCellExperiment, a Seurat object or a dgCMatrix of genes x cells with saveRDS."


def read_r_file(path: Path) -> tuple[AnnData, bool]:
    """The file's cells, and whether they come from a bare matrix, which may lie either way round."""
    objects = read_objects(path)
    if len(objects) == 1 and (only := next(iter(objects.values()))).kind == "list":
        objects = only.members
    containers = {name: value for name, value in objects.items() if value.kind == "Seurat" or value["colData"]}
    matrices = {name: value for name, value in objects.items() if value.is_matrix and value.kind != "data.frame"}
    found = containers or matrices or {name: value for name, value in objects.items() if value.is_matrix}
    if len(found) > 1:
        raise UnsupportedError(f"several data sets, {listing(found)}", "In R, save the one that you want with saveRDS.")
    if not found:
        kinds = list(dict.fromkeys(value.kind for value in objects.values()))
        update = "Update it with UpdateSeuratObject. " if "seurat" in kinds else ""
        raise UnsupportedError(f"only objects of the class {listing(kinds)}", update + _EXPORT)
    [value] = found.values()
    if containers:
        return (_from_seurat if value.kind == "Seurat" else _from_experiment)(value), False
    return _from_matrix(value, objects.values()), True


def read_r_labels(path: Path) -> pd.DataFrame:
    """The file's one vector, factor or data frame as text, after a column of its names if it has any."""
    objects = list(read_objects(path).values())
    if len(objects) != 1 or not (objects[0].kind == "data.frame" or objects[0].column() is not None):
        raise UnsupportedError(
            f"objects of the class {listing(value.kind for value in objects)}",
            "In R, save one named vector, factor or data frame of labels with saveRDS.",
        )
    [value] = objects
    is_frame = value.kind == "data.frame"
    members, names = (value.members, value.dimnames[0]) if is_frame else ({"label": value}, value["names"].text)
    columns = {"": names} if len(names) else {}
    columns |= {name: values for name, member in members.items() if (values := member.column()) is not None}
    table = pd.DataFrame(columns)
    return table.astype(str).astype(object).mask(table.isna(), "")


def _from_matrix(matrix: RValue, others: Iterable[RValue]) -> AnnData:
    """A data frame that was saved beside it, and names all its cells, describes them."""
    adata = _cells_of(matrix)
    for other in others:
        names = other.dimnames[0] if other.kind == "data.frame" else as_text([])
        if len(set(names)) == len(names) > 0 and adata.obs_names.isin(names).all():
            adata.obs = other.table(names).loc[adata.obs_names]
    return adata


def _from_experiment(experiment: RValue) -> AnnData:
    holder = experiment["assays"]
    # Before Bioconductor 3.10, the assays lay in an environment.
    assays = (holder["data"] or holder[".xData"].members.get("data", RValue()))["listData"].members
    name = _preferred(assays, _EXPERIMENT_ASSAYS)
    ranges = experiment["rowRanges"]
    genes = (experiment["NAMES"] or ranges["partitioning"]["NAMES"] or ranges["ranges"]["NAMES"]).text
    adata = _cells_of(assays[name], genes, experiment["colData"]["rownames"].text)
    adata.obs = experiment["colData"].table(as_text(adata.obs_names))
    adata.var = (ranges or experiment)["elementMetadata"].table(as_text(adata.var_names))
    reductions = experiment["int_colData"]["listData"].members.get("reducedDims", experiment["reducedDims"])
    _add_embeddings(adata, reductions["listData"].members)
    logger.info("Read the assay %r of a %s.", name, experiment.kind)
    return adata


def _from_seurat(seurat: RValue) -> AnnData:
    assays = seurat["assays"].members
    name = _preferred(assays, (*_RNA_ASSAYS, *seurat["active.assay"].text))
    layer, adata = (_from_layers if assays[name]["layers"] else _from_slots)(assays[name])
    cells = seurat["meta.data"].dimnames[0]
    obs = seurat["meta.data"].table(cells)
    # Cell types are often kept nowhere else.
    if "ident" not in obs and len(identities := seurat["active.ident"]["names"].text):
        obs["ident"] = pd.Series(seurat["active.ident"].column(), identities)
    adata = adata if np.array_equal(adata.obs_names, cells) else adata[cells[obs.index.isin(adata.obs_names)]].copy()
    adata.obs = obs.loc[adata.obs_names]
    _add_embeddings(adata, {key: value["cell.embeddings"] for key, value in seurat["reductions"].members.items()})
    logger.info("Read the %s of the assay %r of a Seurat object.", layer, name)
    return adata


def _from_slots(assay: RValue) -> tuple[str, AnnData]:
    """Seurat 3 and 4."""
    layer = "counts" if len(assay["counts"].dimnames[0]) else "data"
    adata = _cells_of(assay[layer])
    adata.var = assay["meta.features"].table(as_text(adata.var_names))
    return layer, adata


def _from_layers(assay: RValue) -> tuple[str, AnnData]:
    """Seurat 5, whose layers may each hold some of the cells and some of the genes."""
    layers = assay["layers"].members
    by_kind = {
        kind: [n for n in layers if re.fullmatch(rf"{kind}(\..+)?", n, re.DOTALL)] for kind in ("counts", "data")
    }
    if not (kind := next((kind for kind, names in by_kind.items() if names), None)):
        raise UnsupportedError(f"a Seurat assay with only the layers {listing(layers)}", "Keep its counts or data in.")
    genes, cells = (assay[side].dimnames[0] for side in ("features", "cells"))
    has_gene, has_cell = (
        dict(zip(assay[side].dimnames[1], assay[side].dense() > 0, strict=True)) for side in ("features", "cells")
    )
    parts, rows, taken = [], [], np.zeros(len(cells), np.bool_)
    for name in by_kind[kind]:
        x, is_new = _in_memory(layers[name]).matrix(), ~taken[has_cell[name]]
        indices = np.flatnonzero(has_gene[name]).astype(x.indices.dtype)[x.indices]
        x = sparse.csr_matrix((x.data, indices, x.indptr), (x.shape[0], len(genes)))
        parts.append(x if is_new.all() else x[is_new])
        rows.append(cells[has_cell[name] & ~taken])
        taken |= has_cell[name]
    obs = pd.DataFrame(index=pd.Index(np.concatenate(rows), dtype=object))
    return kind, AnnData(sparse.vstack(parts, format="csr"), obs=obs, var=assay["meta.data"].table(genes))


def _preferred(assays: dict[str, RValue], names: Iterable[str]) -> str:
    if not assays:
        raise UnsupportedError("an object without an assay", _EXPORT)
    return next(name for name in (*names, *assays) if name in assays)


def _cells_of(matrix: RValue, *names: Names) -> AnnData:
    """From genes x cells, whose own names count only where the `names` of the genes and the cells are not given."""
    matrix = _in_memory(matrix)
    x = matrix.matrix()
    pairs = zip(names or matrix.dimnames, matrix.dimnames, x.shape[::-1], strict=True)
    var, obs = (
        pd.DataFrame(index=pd.Index(map(str, given if len(given) else own if len(own) else range(n)), dtype=object))
        for given, own, n in pairs
    )
    return AnnData(x, obs=obs, var=var)


def _in_memory(matrix: RValue) -> RValue:
    while matrix.kind in ("DelayedMatrix", "DelayedSetDimnames"):  # neither changes a value
        matrix = matrix["seed"]
    if not matrix.is_matrix:
        raise UnsupportedError(
            f"a matrix of the class {matrix.kind!r}, whose values lie in another file or can be read only by R",
            "In R, replace it with as(x, 'dgCMatrix') and save the object again, or export it as h5ad.",
        )
    return matrix


def _add_embeddings(adata: AnnData, embeddings: dict[str, RValue]) -> None:
    for name, embedding in embeddings.items():
        if embedding.kind == "matrix" and embedding["dim"].numbers[0] == adata.n_obs:
            adata.obsm[f"X_{name.lower().replace('/', '_')}"] = np.ascontiguousarray(embedding.dense().T)
