"""From whatever the user passes as a reference, or as several, to indexes."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.cells import transfer_names
from scanpy_scmap._anndata.indexes import held_methods, read_index
from scanpy_scmap._anndata.labels import labelled_cells
from scanpy_scmap._anndata.matrices import matrix_names
from scanpy_scmap._anndata.provenance import about_cells
from scanpy_scmap._anndata.read import InputOptions, check_anndata, read_expression
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._anndata.trees import read_types
from scanpy_scmap._arguments import UNNAMED, by_name, thresholds_by_name
from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.labels import UNASSIGNED, as_name
from scanpy_scmap._files.indexes import methods_in_file, read_index_file
from scanpy_scmap._files.named import is_named, named_index, suggestions
from scanpy_scmap._messages import advising_on_reference, control, listing
from scanpy_scmap._projection.builtin.library import builtin_index
from scanpy_scmap._projection.engine import Reference, about_reference
from scanpy_scmap._projection.hierarchies import check_hierarchy, with_hierarchy
from scanpy_scmap._projection.index import Index
from scanpy_scmap._types import Mask, Names, Seed

from ._indexing import marker_index

type Source = AnnData | str | os.PathLike[str]
type CommonNames = Mapping[str, str] | Mapping[str, Mapping[str, str]]
type Orthologues = Mapping[str, str] | pd.DataFrame | str | os.PathLike[str]


@dataclass(frozen=True)
class Learning:
    """How `annotate` makes an index of labelled cells."""

    groupby: Any
    hierarchy: Any
    options: InputOptions
    mask: Mask | None
    rng: Seed

    def index(self, adata: AnnData, groupby: Any) -> Index:
        """The marker index of these cells."""
        with advising_on_reference():
            expression = read_expression(adata, self.options, role="reference")
            labels, tree = read_types(adata, groupby, expression.cells)
            check_hierarchy(self.hierarchy, tree)
            index = marker_index(adata, *labelled_cells(expression, labels), tree, self.mask, self.rng)
        return replace(index, about=about_cells(adata, index.genes))

    def refuse_unused(self, why: str, **others: Any) -> None:
        """For a call in which no labelled cells are indexed."""
        described = {f"reference_{name}": value for name, value in vars(self.options).items() if name != "n_jobs"}
        options = {"groupby": self.groupby, "mask": self.mask} | described | others
        if given := [name for name, value in options.items() if value is not None]:
            raise ValueError(f"{why}, so {listing(given)} would have no effect. Leave that out.")


def open_indexes(
    reference: Any, *, method: Any, key: Any, threshold: Any, transfer: Any, names: Any
) -> dict[str, Reference]:
    """For `project`: the index that each reference holds, by name."""
    sources = _named(reference)
    methods, transfers = by_name("method", method, list(sources)), by_name("transfer", transfer, list(sources))
    keys = by_name("reference_key", key, list(sources), default=KEY)
    indexes = _for_each(sources, lambda name, source: _open(source, keys[name], methods[name], transfers[name]))
    return _as_references(sources, indexes, keys, threshold, names)


def learn_indexes(reference: Any, learning: Learning, *, threshold: Any, names: Any) -> dict[str, Reference]:
    """For `annotate`: the index that each reference holds, or one made from its cells."""
    sources = _named(reference)
    columns, learned = by_name("groupby", learning.groupby, list(sources)), []

    def index_of(name: str, source: Any) -> Index:
        methods, has_cells = _contents(source)
        if not has_cells or (methods and columns[name] is None):
            index = _open(source, KEY, "markers" if "markers" in methods else None, None)
        else:
            index = learning.index(_cells_of(source, columns[name]), columns[name])
            learned.append(name)
        return with_hierarchy(index, learning.hierarchy) if index.method == "markers" else index

    indexes = _for_each(sources, index_of)
    if not learned:
        learning.refuse_unused("The reference is indexed already")
    if learning.hierarchy is not None and all(index.method != "markers" for index in indexes.values()):
        raise ValueError("hierarchy needs labelled cells or a marker index. The published methods have no levels.")
    return _as_references(sources, indexes, dict.fromkeys(sources, KEY), threshold, names)


def builtin_references(chosen: list[str], hierarchy: Any, threshold: Any) -> dict[str, Reference]:
    """For `annotate` without a reference."""
    sources = {UNNAMED: chosen[0]} if len(chosen) == 1 else {name: name for name in chosen}
    indexes = {name: with_hierarchy(builtin_index(source), hierarchy) for name, source in sources.items()}
    return _as_references(sources, indexes, dict.fromkeys(sources, KEY), threshold, None)


def _named(reference: Any) -> dict[str, Any]:
    if not isinstance(reference, Mapping):
        if isinstance(reference, list | tuple):
            raise TypeError("Several references need names. Pass a mapping, such as {'a': first, 'b': second}.")
        return {UNNAMED: reference}
    if not reference:
        raise ValueError("The mapping of references is empty.")
    for name in reference:
        if not isinstance(name, str) or not name.strip(".") or "/" in name:
            raise ValueError(f"A reference's name becomes part of column names, so {name!r} must be text without '/'.")
    return dict(reference)


def _for_each(sources: Mapping[str, Any], index_of: Callable[[str, Any], Index]) -> dict[str, Index]:
    indexes = {}
    for name, source in sources.items():
        with about_reference(name):
            indexes[name] = index_of(name, source)
            if name != UNNAMED and not len(indexes[name].types):
                raise ValueError("It has no labels to combine. Give tl.index_cells a groupby, or project on it alone.")
    return indexes


def _is_name(source: Any) -> bool:
    """A file comes before a reference of the same name."""
    if not isinstance(source, str) or Path(source).expanduser().exists():
        return False
    if not is_named(source) and not Path(source).suffix and "/" not in source:
        raise FileNotFoundError(f"The reference {source!r} is neither a file nor a name. {suggestions(source)}")
    return is_named(source)


def _contents(source: Any) -> tuple[list[str], bool]:
    """The kinds of index that a reference is known to hold, and whether it may hold cells."""
    if _is_name(source):
        return [], False
    if isinstance(source, str | os.PathLike):
        methods, has_matrix = methods_in_file(source, KEY)
    else:
        check_anndata(source, "reference")
        methods, has_matrix = held_methods(source, KEY), bool(matrix_names(source))
    return methods, has_matrix or not methods


def _open(source: Any, key: str, method: str | None, transfer: Any) -> Index:
    if _is_name(source):
        index = named_index(source)
        if method not in (None, index.method) or key != KEY:
            raise ValueError(f"{source!r} is an index of {index.method}. Leave out method and reference_key.")
    elif isinstance(source, str | os.PathLike):
        index = read_index_file(source, key, method, transfer)
    else:
        check_anndata(source, "reference")
        index = read_index(source, key, method, transfer)
    if transfer_names(transfer) and index.cells is None:
        raise ValueError(f"transfer needs neighbours, which an index of {index.method} lacks. Use tl.index_cells.")
    return index


def _cells_of(source: Any, groupby: Any) -> AnnData:
    if isinstance(source, str | os.PathLike):
        from scanpy_scmap._files.reading import read_file  # its readers are slow to import

        source = read_file(Path(source).expanduser(), stream="never").adata
    if groupby is None:
        raise ValueError(
            "The reference holds no index, so groupby must name its column of cell types. "
            f"Its columns are: {listing(source.obs.columns, 20)}."
        )
    return source


def _as_references(
    sources: Mapping[str, Any], indexes: Mapping[str, Index], keys: Mapping[str, str], threshold: Any, names: Any
) -> dict[str, Reference]:
    thresholds = thresholds_by_name(threshold, {name: index.method for name, index in indexes.items()})
    paths = {name: {"reference": os.fspath(s)} for name, s in sources.items() if isinstance(s, str | os.PathLike)}
    common = {} if names is None else _common_names(names, indexes)
    return {
        name: replace(
            Reference.of(index, thresholds.get(name), reference_key=keys[name], **paths.get(name, {})),
            names=common.get(name),
        )
        for name, index in indexes.items()
    }


def _common_names(names: Any, indexes: Mapping[str, Index]) -> dict[str, Names]:
    """Each reference's nodes under the names of one mapping, or of a mapping for each reference."""
    option = control("names")
    if UNNAMED in indexes:
        raise ValueError(f"{option} joins the types of several references. For one, rename the labels afterwards.")
    if not hasattr(names, "items"):
        raise TypeError(f"names must map names to common ones, but is a {type(names).__name__}.")
    is_by_reference = any(hasattr(value, "items") for _, value in names.items())
    mappings = by_name("names", names, list(indexes), default={}) if is_by_reference else dict.fromkeys(indexes, names)
    common, n_known = {}, 0
    for name, index in indexes.items():
        renamed = {as_name(old): new for old, new in mappings[name].items()}
        if unfit := [
            old for old, new in renamed.items() if not isinstance(new, str) or new.lower() in ("", UNASSIGNED)
        ]:
            raise ValueError(f"In {option}, {listing(unfit)} must get the name of a type.")
        common[name] = as_text([renamed.get(own, own) for own in index.hierarchy.names])
        n_known += len(renamed.keys() & set(index.hierarchy.names))
    if len(names) and not n_known:
        types = dict.fromkeys(own for index in indexes.values() for own in index.types)
        raise KeyError(f"{option} renames none of the references' types, which are {listing(types, 20)}.")
    return common
