"""The steps that `annotate` and `project` share."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.cells import transfer_names
from scanpy_scmap._anndata.columns import column_name, is_column_name
from scanpy_scmap._anndata.indexes import read_index
from scanpy_scmap._anndata.labels import read_labels
from scanpy_scmap._anndata.projections import combined_fields, fields_of, fields_table, write_projection
from scanpy_scmap._anndata.read import InputOptions, check_anndata, input_record, read_expression
from scanpy_scmap._anndata.slots import KEY, check_writable, field_name
from scanpy_scmap._arguments import UNNAMED, by_name, thresholds_by_name
from scanpy_scmap._files.indexes import read_index_file
from scanpy_scmap._messages import logger
from scanpy_scmap._projection.checks import warn_if_mostly_unassigned
from scanpy_scmap._projection.engine import Reference, about_reference, project_on
from scanpy_scmap._projection.index import Index
from scanpy_scmap._projection.labelling import Settings
from scanpy_scmap._types import Column


def label_query(
    adata: AnnData,
    references: Mapping[str, Reference],
    options: InputOptions,
    settings: Settings,
    *,
    batch: Column | None,
    key_added: str,
    out: bool,
) -> pd.DataFrame | None:
    """Read the query, label it, and write the results or return them."""
    query = read_expression(adata, options, role="query")
    if not out:
        for key in (key_added, *(field_name(key_added, name) for name in references if name != UNNAMED)):
            check_writable(adata, key)
    batches = None if batch is None else read_labels(adata, batch, query.cells, keep_unassigned=True)

    settings = replace(settings, batches=None if batches is None else batches.codes)
    record = {"params": _params(adata, settings, batch, options.mask_obs), "input": input_record(adata, query, options)}
    parts = project_on(references, query, settings, record)

    if UNNAMED in parts:
        projection, record = parts[UNNAMED]
        fields = [fields_of(key_added, projection, record, adata.n_obs)]
        n_matched, n_genes = len(record["genes"]["matched"]), len(references[UNNAMED].index.genes)
        outcome = f"; {n_matched:,} of the index's {n_genes:,} genes matched."
    else:
        projection, fields = combined_fields(key_added, parts, adata.n_obs)
        outcome = f" with these references:\n{fields[0].record['references'].round(2).to_string()}"
    logger.info("Labelled %s cells from %s%s", f"{query.n_obs:,}", query, outcome)
    if len(projection.types):
        warn_if_mostly_unassigned(projection.reasons, projection.method)
    if out:
        return fields_table(adata, fields)
    write_projection(adata, fields)
    return None


def open_references(reference: Any, *, method: Any, key: Any, threshold: Any, transfer: Any) -> dict[str, Reference]:
    """The index of each reference, by name."""
    sources = _named(reference)
    names = list(sources)
    methods, transfers = by_name("method", method, names), by_name("transfer", transfer, names)
    keys = by_name("reference_key", key, names, default=KEY)
    indexes = {}
    for name, source in sources.items():
        with about_reference(name):
            indexes[name] = _open(source, keys[name], methods[name], transfers[name])
            if name != UNNAMED and not len(indexes[name].types):
                raise ValueError("It has no labels to combine. Give tl.index_cells a groupby, or project on it alone.")
    thresholds = thresholds_by_name(threshold, {name: index.method for name, index in indexes.items()})
    paths = {name: {"reference": os.fspath(s)} for name, s in sources.items() if isinstance(s, str | os.PathLike)}
    return {
        name: Reference.of(index, thresholds.get(name), reference_key=keys[name], **paths.get(name, {}))
        for name, index in indexes.items()
    }


def _named(reference: Any) -> dict[str, Any]:
    if not isinstance(reference, Mapping):
        if isinstance(reference, list | tuple):
            raise TypeError("Several references need names. Pass a mapping, as in {'first': first, 'second': second}.")
        return {UNNAMED: reference}
    if not reference:
        raise ValueError("The mapping of references is empty.")
    for name in reference:
        if not isinstance(name, str) or not name.strip(".") or "/" in name:
            raise ValueError(f"A reference's name becomes part of column names, so {name!r} must be text without '/'.")
    return dict(reference)


def _open(source: Any, key: str, method: str | None, transfer: Any) -> Index:
    if isinstance(source, str | os.PathLike):
        index = read_index_file(source, key, method, transfer)
    else:
        check_anndata(source, "reference")
        index = read_index(source, key, method, transfer)
    if transfer_names(transfer) and index.cells is None:
        raise ValueError(f"transfer needs neighbours, which an index of {index.method} lacks. Use tl.index_cells.")
    return index


def _params(adata: AnnData, settings: Settings, batch: Column | None, mask_obs: object) -> dict[str, Any]:
    """The arguments in a form that can be saved. Arrays and generators are only named as such."""
    params = {name: value for name, value in vars(settings).items() if name != "batches" and value is not None}
    if not isinstance(settings.rng, Integral):
        params["rng"] = type(settings.rng).__name__
    for name, value in (("batch", batch), ("mask_obs", mask_obs)):
        if value is not None:
            is_column = is_column_name(value)
            params[name] = column_name(adata.obs, value, axis="obs", argument=name) if is_column else "array"
    return params
