"""Indexes, inside their reference or on their own. Both have the same layout."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._arguments import INDEX_KINDS
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.genes import Genes, as_text, first_rows
from scanpy_scmap._expression.scale import Scale
from scanpy_scmap._messages import listing, warn
from scanpy_scmap._projection.index import Index

from .cells import cells_alone, cells_record, read_cells, write_cells
from .features import flagged_genes
from .integrity import check_record, check_sizes, checksum, damage
from .slots import field_name, read_record, write_per_gene, write_record
from .trees import read_tree, tree_record

FORMAT = 1


def write_index(adata: AnnData, key: str, index: Index, expression: Expression, provenance: Mapping[str, Any]) -> None:
    """Replace the reference's index of this kind. `provenance` holds the call's `params` and `input`."""
    stale = [field_name(key, name) for name in read_record(adata, key, index.method).get("per_gene", ())]
    write_record(adata, key, {"format": FORMAT, index.method: _record(index) | dict(provenance)})
    genes = first_rows(expression.genes.names, index.genes.names)
    write_per_gene(adata, expression, _arrays(key, index), genes=genes, remove=stale)
    if index.cells is not None:
        write_cells(adata, key, index.cells)


def index_as_anndata(key: str, index: Index) -> AnnData:
    """The index alone, ready to be saved."""
    var = pd.DataFrame(index=pd.Index(as_text(index.genes.names), dtype=object))
    no_cells = pd.DataFrame(index=pd.Index([], dtype=object))
    obs, obsm, uns = (no_cells, {}, {}) if index.cells is None else cells_alone(key, index.cells)
    uns[key] = {"format": FORMAT, index.method: _record(index)}
    return AnnData(obs=obs, var=var, obsm=obsm, varm=_arrays(key, index), uns=uns)


def read_index(adata: AnnData, key: str, method: str | None, transfer: Any = None) -> Index:
    """The index of that kind, or the only one. `transfer` names the annotations that a cell index should load."""
    method = _choose_method(adata, key, method)
    record = read_record(adata, key, method)
    check_record(record, method)
    genes = _genes(record)
    per_gene = _read_per_gene(adata, key, genes, record.get("per_gene", ()))
    cells = read_cells(adata, key, record, transfer) if method == "cells" else None
    _warn_if_flags_changed(adata, genes, record.get("params", {}).get("features_key"))
    types, colors = as_text(record["types"]), as_text(record["colors"])
    optional: dict[str, Any] = {
        "tree": read_tree(record),
        "outsiders": tuple(record.get("outsiders", ())),
        "about": record.get("about", {}),
    }
    index = Index(method, genes, types, colors, Scale(**record["scale"]), per_gene, cells, **optional)
    check_sizes(index)
    return index


def held_methods(adata: AnnData, key: str) -> list[str]:
    """The kinds of index under `key`."""
    stored = adata.uns.get(key)
    return [name for name in INDEX_KINDS if isinstance(stored, Mapping) and name in stored]


def check_format(adata: AnnData, key: str) -> None:
    """Refuse an index from a later release."""
    stored = adata.uns.get(key)
    version = np.asarray(stored.get("format", FORMAT) if isinstance(stored, Mapping) else FORMAT)
    if version.ndim or version.dtype.kind not in "iuf":
        raise damage("its format is no number")
    if version > FORMAT:
        raise ValueError(
            f"This index has format {version}, and this release reads up to {FORMAT}. Upgrade scanpy_scmap."
        )


def _choose_method(adata: AnnData, key: str, method: str | None) -> str:
    if method is not None and method not in INDEX_KINDS:
        raise ValueError(f"method={method!r} is unknown. Choose from: {listing(INDEX_KINDS)}.")
    check_format(adata, key)
    held = held_methods(adata, key)
    if not held and (keys := [other for other in adata.uns if _holds_index(adata, other)]):
        raise ValueError(f"The reference holds no index under the key {key!r}. Its indexes are under {listing(keys)}.")
    if method is None and len(held) > 1:
        raise ValueError(f"The reference holds several indexes. Choose one with method: {listing(held)}.")
    if not held or (method is not None and method not in held):
        steps = "pp.dropout_features and tl.index_centroids" if method in (None, "centroids") else f"tl.index_{method}"
        raise ValueError(
            f"The reference holds no {method + ' ' if method else ''}index under the key {key!r}. "
            f"Run {steps} on it first. The query is the first argument, and the reference the second."
        )
    return method or held[0]


def _holds_index(adata: AnnData, key: str) -> bool:
    return bool(held_methods(adata, key)) and "format" in adata.uns[key]


def _record(index: Index) -> dict[str, Any]:
    genes, names = index.genes, as_text(index.genes.names)
    named_by_symbol = genes.symbols is not None and np.array_equal(genes.symbols, names)
    named_by_id = genes.ensembl is not None and np.array_equal(genes.ensembl, names)
    record = {
        "genes": names,
        "named_by_symbol": named_by_symbol,
        "symbols": None if named_by_symbol else genes.symbols,
        "named_by_id": named_by_id,
        "ensembl": None if named_by_id else genes.ensembl,
        "with_copies": as_text(sorted(genes.copied_symbols)) if genes.copied_symbols else None,
        "types": index.types,
        "colors": index.colors,
        "scale": {name: value for name, value in asdict(index.scale).items() if value is not None},
        "per_gene": as_text(list(index.per_gene)),
        "outsiders": np.array(index.outsiders, np.int32) if index.outsiders else None,
        "about": dict(index.about) or None,
        "checksum": checksum(index),
        **tree_record(index.tree, len(index.types)),
        **({} if index.cells is None else cells_record(index.cells)),
    }
    return {name: value for name, value in record.items() if value is not None}


def _genes(record: Mapping[str, Any]) -> Genes:
    symbols = record["genes"] if record["named_by_symbol"] else record.get("symbols")
    ensembl = record["genes"] if record["named_by_id"] else record.get("ensembl")
    names = pd.Index(record["genes"], dtype=object)
    return Genes(names, symbols, ensembl, frozenset(record.get("with_copies", ())))


def _arrays(key: str, index: Index) -> dict[str, Any]:
    return {field_name(key, name): values for name, values in index.per_gene.items()}


def _read_per_gene(adata: AnnData, key: str, genes: Genes, names: Any) -> dict[str, Any]:
    holders = [holder for holder in (adata, adata.raw) if holder is not None]
    holders = [holder for holder in holders if all(field_name(key, name) in holder.varm for name in names)]
    if not holders:
        raise damage(f"its arrays in .varm ({listing(field_name(key, name) for name in names)}) are not all there")
    missing = genes.names
    for holder in holders:
        rows = first_rows(holder.var_names, genes.names)
        if (rows >= 0).all():
            return {name: np.asarray(holder.varm[field_name(key, name)])[rows] for name in names}
        missing = min(missing, genes.names[rows < 0], key=len)
    raise ValueError(
        f"{len(missing):,} of the index's {len(genes):,} genes are no longer in the reference ({listing(missing)}): "
        "genes were cut or renamed after indexing. Index it again, or take get.index first."
    )


def _warn_if_flags_changed(adata: AnnData, genes: Genes, features_key: str | None) -> None:
    flagged = None if features_key is None else flagged_genes(adata, features_key)
    if flagged is not None and set(as_text(flagged)) != set(as_text(genes.names)):
        warn("The flagged genes have changed since the reference was indexed. Index it again to use the new ones.")
