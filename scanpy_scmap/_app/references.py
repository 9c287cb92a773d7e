"""From any kind of reference to an index."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import partial

from anndata import AnnData

import scanpy_scmap as scm
from scanpy_scmap._anndata.features import selection_alone
from scanpy_scmap._anndata.indexes import held_methods, index_as_anndata, read_index
from scanpy_scmap._anndata.matrices import matrix_names
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._arguments import DROPOUT_SELECTORS
from scanpy_scmap._files.indexes import read_index_file, verified_index
from scanpy_scmap._files.reading import OpenFile
from scanpy_scmap._messages import listing, warn
from scanpy_scmap._projection.hierarchies import with_hierarchy
from scanpy_scmap._projection.index import Index

from .columns import group_columns, holds_numbers
from .inputs import read_data
from .mistakes import InputError, reporting_to
from .request import DEFAULT_METHOD, Indexing, InputFile, ReferenceRequest


@dataclass(frozen=True)
class Prepared:
    """A reference that is ready to label cells."""

    index: AnnData
    features: AnnData | None = None
    """The dropout genes that the index rests on, without the cells."""
    takes_n_top_genes: bool = False
    """Whether those were selected in this job."""


def prepare(reference: ReferenceRequest, indexing: Indexing) -> Prepared:
    """Fetch, read or build the index."""
    source = reference.source
    if source is None or reference.centroid_table:
        with reporting_to(reference.field):
            index = scm.datasets.reference(reference.name) if source is None else _read_centroids(source)
        stored = read_index(index, KEY, _stored_method(index, reference, indexing.method))
        return Prepared(_with_levels(stored, reference, indexing))

    data = read_data(source, reference.field)
    adata = data.adata
    if held_methods(adata, KEY) and not data.label_columns and not (has_cells(adata) and reference.groupby):
        with reporting_to(reference.field):
            _refuse_options(source, "indexed already")
            kind = _stored_method(adata, reference, indexing.method)
            # The values of an index of cells may have stayed on disk.
            stored = (read_index_file if kind == "cells" else partial(verified_index, adata))(source.path, KEY, kind)
        return Prepared(_with_levels(stored, reference, indexing), _features(adata, stored.method))

    method = indexing.method or DEFAULT_METHOD
    _check_levels(method, reference.groupby, indexing)
    columns = [_label_column(data, reference, name) for name in reference.groupby or [None]]
    with reporting_to(reference.field, f"{reference.name}: "):
        index = _build_index(adata, columns if len(columns) > 1 else columns[0], source, indexing)
    return Prepared(index, _features(adata, method), takes_n_top_genes=method != "markers")


def _features(adata: AnnData, method: str) -> AnnData | None:
    return None if method == "markers" else selection_alone(adata, KEY, DROPOUT_SELECTORS)


def check_n_top_genes(indexing: Indexing, references: Iterable[Prepared]) -> None:
    """Refuse a number of genes that would do nothing."""
    if indexing.n_top_genes is not None and not any(reference.takes_n_top_genes for reference in references):
        raise InputError("n-top-genes", "This applies where labelled cells are indexed as centroids or cells.")


def _with_levels(index: Index, reference: ReferenceRequest, indexing: Indexing) -> AnnData:
    _check_levels(index.method, (), indexing)
    with reporting_to("hierarchy", f"{reference.name}: "):
        return index_as_anndata(KEY, with_hierarchy(index, indexing.hierarchy))


def _check_levels(method: str, groupby: Sequence[str], indexing: Indexing) -> None:
    if method != "markers" and (indexing.hierarchy is not None or len(groupby) > 1):
        raise InputError("groupby" if len(groupby) > 1 else "hierarchy", f"The method {method!r} has no levels.")


def _read_centroids(source: InputFile) -> AnnData:
    _refuse_options(source, "a table of centroids", allowed=("scale", "log_base", "gene_symbols"))
    return scm.read_centroids(source.path, **{name: value for name, value in source.options.items() if name != "use"})


def _refuse_options(source: InputFile, kind: str, allowed: Collection[str] = ()) -> None:
    given = source.options | {"labels": source.labels, "genes_in": source.genes_in}
    if unused := [name.replace("_", "-") for name, value in given.items() if value and name not in allowed]:
        raise ValueError(
            f"{source.path.name} is {kind}, on which {listing(unused)} would have no effect. Leave that out."
        )


def has_cells(adata: AnnData) -> bool:
    """Whether the object has a matrix, which a saved index lacks."""
    return bool(matrix_names(adata))


def _build_index(adata: AnnData, groupby: str | list[str], source: InputFile, indexing: Indexing) -> AnnData:
    method = indexing.method or DEFAULT_METHOD
    options = source.options | {"n_jobs": indexing.n_jobs, "out": True}
    if method == "markers":
        options["hierarchy"] = indexing.hierarchy
    else:
        scm.pp.dropout_features(adata, n_top_genes=indexing.n_top_genes, n_jobs=indexing.n_jobs, **source.options)
    return getattr(scm.tl, f"index_{method}")(adata, groupby, **options)


def _stored_method(adata: AnnData, reference: ReferenceRequest, method: str | None) -> str:
    held = held_methods(adata, KEY)
    if method is not None and method not in held:
        raise InputError(
            "method",
            f"{reference.name} is indexed for the method {listing(held)}, not {method!r}. "
            "Choose that method or the default, or give labelled cells as the reference.",
        )
    return method or (DEFAULT_METHOD if DEFAULT_METHOD in held else held[0])


def _label_column(data: OpenFile, reference: ReferenceRequest, wanted: str | None) -> str:
    name, groups = _column_meant(data, reference, wanted), group_columns(data.adata.obs)
    usable = {column.name: column for column in groups if reference.allows_numbers or not column.is_numbers}
    if name is None:
        cause = "needs a column of cell types" if wanted is None else f"has no column {wanted!r}"
    elif not holds_numbers(data.adata.obs[name]):
        return name
    elif reference.allows_numbers:
        warn(f"{name!r} of {reference.name} holds numbers, so the labels are numbers too, and no cell types.")
        return name
    else:
        cause = f"has numbers in {name!r}, not names of cell types"
    if not usable:
        raise InputError(f"{reference.field}-labels", f"{reference.name} {cause}. Add a table of cell names and types.")
    message = f"{reference.name} {cause}. Choose from: {listing(usable, 20)}."
    raise InputError(reference.groupby_field, message, [asdict(column) for column in usable.values()])


def _column_meant(data: OpenFile, reference: ReferenceRequest, name: str | None) -> str | None:
    obs, wanted = data.adata.obs, data.column(name)
    if wanted is not None and wanted in obs.columns:
        return wanted
    if wanted is not None and len(alike := [name for name in obs.columns if name.lower() == wanted.lower()]) == 1:
        return alike[0]
    if len(data.label_columns) != 1:
        return None
    [only] = data.label_columns.values()
    if wanted is not None:  # it may have been meant for another reference
        warn(f"{reference.name} has no column {wanted!r}. Its only labels, {only!r}, are used.")
    return only
