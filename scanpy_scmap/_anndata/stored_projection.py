"""Reading the projection that a query holds."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.labels import UNASSIGNED, categorical, default_colors, more_colors
from scanpy_scmap._hierarchy.tree import Tree
from scanpy_scmap._messages import listing
from scanpy_scmap._projection.labelling import CLEAR_LEVELS, CONFIDENCES, REASONS, SIMILARITIES, Matches
from scanpy_scmap._projection.result import Projection
from scanpy_scmap._types import Array, Flags, Names, Positions, Vector

from .columns import in_memory
from .read import check_anndata
from .renaming import corrected_cells, current_names
from .slots import field_name, loaded, read_record
from .trees import read_tree

COLUMNS = ("label", "similarity", "nearest", "reason", "ambiguous", "confidence", "second", "reference", "level")
NODE, ONTOLOGY_ID = "node", "ontology_id"

_LEVEL_ARRAYS = (SIMILARITIES, CONFIDENCES, CLEAR_LEVELS)


@dataclass(frozen=True)
class StoredProjection:
    """A projection as read from a query, which may have been subset, saved or joined since."""

    key: str
    table: pd.DataFrame
    """Those of `COLUMNS` that it has, one row a cell. Cells outside `mask_obs` have no label."""
    tree: Tree
    """Under its current names, with any that the user has added."""
    colors: Names
    record: dict[str, Any]
    """What `.uns` keeps of it. `anndata.concat` drops that, and leaves this empty."""
    codes: dict[str, Positions]
    """`nearest` and `second`, as positions among the recorded types."""
    names: dict[str, str]
    """The labels that the user has renamed, each with its new name."""
    edited: Flags
    """The cells that the user has given another label."""

    @property
    def types(self) -> Names:
        """All types and groups, with or without cells. `label` has these categories, then `unassigned`."""
        return self.tree.labels

    @property
    def method(self) -> str | None:
        """The kind of index, or `"mixed"`."""
        return self.record.get("params", {}).get("method")

    @property
    def threshold(self) -> float | None:
        """The threshold, unless several references have different ones."""
        return self.record.get("params", {}).get("threshold")

    @property
    def references(self) -> dict[str, str]:
        """For several references: each one's name, and the key of its own projection."""
        return reference_keys(self.key, self.record)

    def cells_by_node(self) -> tuple[Tree, Positions, Positions]:
        """The tree of the labels and `unassigned`; how many cells have each, and how many that or one below it."""
        tree = self.tree.by_label()
        tree = tree.renamed(tree.names, added=as_text([UNASSIGNED]))
        sizes = np.bincount(self.table["label"].array.codes.astype(np.intp) + 1, minlength=len(tree) + 1)[1:]
        return tree, sizes, sizes @ tree.within

    def is_broad(self) -> Flags:
        """The cells whose label is a group, and not their nearest type."""
        labels, nearest = (self.table[name].array.codes for name in ("label", "nearest"))
        groups = self.tree.label_of_node[self.tree.parents[self.tree.parents >= 0]]
        return np.isin(labels, groups) & (labels != nearest)


def read_projection(adata: AnnData, key: str) -> StoredProjection:
    """The labels under `key`, or an error that says how to get some."""
    check_anndata(adata, "query")
    if field_name(key, "label") not in adata.obs.columns:
        raise KeyError(_explain_absence(adata, key))
    record, written = read_projection_record(adata, key), read_record(adata, key, "fields").get("obs")
    ours = set(adata.obs.columns).intersection(adata.obs.columns if written is None else written)
    ours.add(field_name(key, "label"))
    columns = {
        name: in_memory(adata.obs, field_name(key, name)).array for name in COLUMNS if field_name(key, name) in ours
    }
    of_types: dict[str, pd.Categorical[Any]] = {
        name: pd.Categorical(columns[name]) for name in ("label", "nearest", "second") if name in columns
    }
    if "reason" in columns:
        columns["reason"] = _with_categories(columns["reason"], REASONS)

    recorded = as_text(record.get("types", ()))
    found = {name: _among(column, recorded) for name, column in of_types.items() if name != "label"}
    codes: dict[str, Positions] = {name: positions for name, positions in found.items() if positions is not None}
    tree = read_tree(record) or Tree.flat(recorded)
    originals, edited = as_text([*tree.labels, UNASSIGNED]), np.zeros(adata.n_obs, np.bool_)
    current = as_text(record.get("label_names", originals))
    nodes = stored_array(adata, key, NODE) if tree.has_levels else codes.get("nearest")
    if nodes is not None and "reason" in columns:
        given = np.where(columns["reason"].codes >= 0, len(tree.labels), tree.label_of_node[nodes.ravel()])
        current = current_names(of_types["label"], current, given)
        edited = corrected_cells(of_types["label"], current, given)
    names = {old: new for old, new in zip(originals, current, strict=True) if old != new}

    typed, tree, colors = _under_current_names(of_types, codes, tree, record.get("colors", ()), current)
    table = pd.DataFrame(columns | typed, index=adata.obs_names)
    return StoredProjection(key, table, tree, colors, record, codes, names, edited)


def _under_current_names(
    columns: dict[str, pd.Categorical[Any]], codes: dict[str, Positions], tree: Tree, colors: Names, current: Names
) -> tuple[dict[str, pd.Categorical[Any]], Tree, Names]:
    """The columns of types on one list of categories, the tree that has those for its labels, and their colours."""
    # A type that was merged into the unassigned cells is still the nearest one, under its own name.
    shown = np.where(np.isin(current[:-1], [current[-1], UNASSIGNED]), tree.labels, current[:-1])
    others = [column for name, column in columns.items() if name not in codes]
    types, colors = _types_and_colors(shown, more_colors(colors, len(shown)), others, unassigned=current[-1])
    places = np.append(pd.Index(types).get_indexer(shown), -1)
    recoded = {name: _with_categories(column, types) for name, column in columns.items() if name not in codes}
    recoded |= {name: categorical(places[positions], types) for name, positions in codes.items()}
    labels = _with_categories(columns["label"], [*types, current[-1]])
    recoded["label"] = categorical(labels.codes, [*types, UNASSIGNED])
    return recoded, tree.renamed(shown[tree.label_of_node[:-1]], added=types[len(set(shown)) :]), colors


def ids_column(ids: Names, nodes: Positions) -> pd.Categorical[Any]:
    """The ontology id of each cell's node; missing where it has none."""
    known = pd.Index(sorted(set(ids) - {""}), dtype=object)
    return categorical(np.append(known.get_indexer(ids), -1)[nodes], known)


def read_projection_record(adata: AnnData, key: str) -> dict[str, Any]:
    """The entries of `.uns[key]` that the projection wrote, without the indexes stored under the same key."""
    entries = read_record(adata, key, "fields").get("entries", ())
    return loaded({name: adata.uns[key][name] for name in entries if name in adata.uns[key]})


def reference_keys(key: str, record: dict[str, Any]) -> dict[str, str]:
    """The names of the references that a record combines, each with its key."""
    return {name: field_name(key, name) for name in record.get("params", {}).get("references", ())}


def read_similarities(adata: AnnData, key: str) -> pd.DataFrame:
    """Cells x types, for one reference."""
    types = read_projection_record(adata, key).get("types")
    if (scores := stored_array(adata, key, "similarities")) is None or types is None:
        raise KeyError(
            f"No similarities to each type are stored under the key {key!r}. Project again with store_scores=True."
        )
    return pd.DataFrame(scores.copy(), index=adata.obs_names, columns=pd.Index(types, dtype=object))


def stored_array(adata: AnnData, key: str, name: str) -> Array | None:
    """An array in `.obsm`, if it is from this projection, and not from one before `anndata.concat`."""
    ours = set(adata.obsm).intersection(read_record(adata, key, "fields").get("obsm", ()))
    return np.asarray(adata.obsm[field_name(key, name)]) if field_name(key, name) in ours else None


def read_neighbors(adata: AnnData, key: str) -> tuple[Names, Vector]:
    """The names of each cell's neighbours, None where there is none, and their similarities."""
    record = read_projection_record(adata, key)
    if "neighbors" not in record or field_name(key, "neighbors") not in adata.obsm:
        own_keys = reference_keys(key, record).values()
        remedy = f"Pass one reference's key: {listing(own_keys, 20)}." if own_keys else "Project on tl.index_cells."
        raise KeyError(f"No neighbours are stored under the key {key!r}. {remedy}")
    rows = np.asarray(adata.obsm[field_name(key, "neighbors")])
    places = pd.Index(record["neighbors"]["rows"]).get_indexer(rows.ravel()).reshape(rows.shape)
    names = as_text([*record["neighbors"]["names"], None])[places]
    return names, np.asarray(adata.obsm[field_name(key, "neighbor_similarities")])


def refuse_without_reference(stored: StoredProjection) -> None:
    """For what needs the cells' nearest types."""
    if "ranking" in stored.record and not len(stored.record["types"]):
        raise ValueError("No reference fitted these cells, so they have no nearest type. Give tl.annotate one.")


def as_projection(adata: AnnData, stored: StoredProjection, threshold: float | None = None) -> Projection:
    """One reference's labels at this threshold or its own, with the types under their recorded names."""
    table, codes, record = stored.table, stored.codes, stored.record
    refuse_without_reference(stored)
    by_level = {name: stored_array(adata, stored.key, name) for name in _LEVEL_ARRAYS if stored.tree.has_levels}
    is_whole = {"nearest", "similarity", "ambiguous"} <= {*table} and all(x is not None for x in by_level.values())
    if stored.method is None or stored.threshold is None or not is_whole:
        raise ValueError(
            f"The projection under the key {stored.key!r} is incomplete: part of it is gone from .obs or .obsm, or its "
            "record in .uns, which anndata.concat drops without uns_merge. Project again."
        )
    tree, colors = read_tree(record) or Tree.flat(record["types"]), record["colors"]
    if "nearest" not in codes:  # the user has merged the nearest types, whose names are then all there is
        if "tree" in record:
            raise ValueError(f"Types were merged or added in {field_name(stored.key, 'nearest')!r}. Project again.")
        codes = {name: table[name].array.codes for name in ("nearest", "second") if name in table}
        tree, colors = stored.tree, stored.colors
    cells = np.flatnonzero(table["label"].notna() | (codes["nearest"] >= 0))
    matches = Matches(
        codes["nearest"][cells].astype(np.int32),
        table["similarity"].iloc[cells].to_numpy(np.float64),
        table["ambiguous"].iloc[cells].to_numpy(np.bool_),
        {name: values[cells] for name, values in by_level.items() if values is not None},
    )
    if "second" in codes and "confidence" in table:
        second, confidence = codes["second"][cells], table["confidence"].iloc[cells]
        matches = replace(matches, second=second.astype(np.int32), confidence=confidence.to_numpy(np.float64))
    return Projection.of(
        stored.method, matches, stored.threshold if threshold is None else threshold, tree, colors, cells
    )


def _among(column: pd.Categorical[Any], recorded: Names) -> Positions | None:
    """Each cell's position among the recorded types, also after `rename_categories`; None if that cannot be told."""
    positions = pd.Index(recorded, dtype=object).get_indexer([str(name) for name in column.categories])
    if (positions >= 0).all() and len(recorded):
        return np.append(positions, -1)[column.codes]
    in_place = len(positions) == len(recorded) > 0 and ((positions < 0) | (positions == np.arange(len(recorded)))).all()
    return column.codes.astype(np.intp) if in_place else None


def _types_and_colors(
    recorded: Names, colors: Iterable[str], columns: list[pd.Categorical[Any]], unassigned: str
) -> tuple[Names, Names]:
    """The recorded types, then any that the user has added since."""
    found = [str(name) for column in columns for name in column.categories]
    types = [name for name in dict.fromkeys((*recorded, *found)) if name not in (UNASSIGNED, unassigned)]
    known = dict(reversed(list(zip(recorded, colors, strict=True))))
    return as_text(types), as_text([known.get(*pair) for pair in zip(types, default_colors(len(types)), strict=True)])


def _with_categories(column: Any, names: Any) -> pd.Categorical[Any]:
    column = pd.Categorical(column)
    positions = pd.Index(as_text(names), dtype=object).get_indexer([str(name) for name in column.categories])
    return categorical(np.append(positions, -1)[column.codes], names)


def _explain_absence(adata: AnnData, key: str) -> str:
    if field_name(key, "neighbors") in adata.obsm:
        return f"The projection under the key {key!r} has no labels, since tl.index_cells was given no groupby."
    labels = [name.removesuffix("_label") for name in map(str, adata.obs.columns) if name.endswith("_label")]
    keys = [other for other in labels if field_name(other, "nearest") in adata.obs.columns]
    remedy = f"Pass one of these as key: {listing(keys, 20)}." if keys else "Run tl.annotate or tl.project first."
    return f"No projection is stored under the key {key!r}. {remedy}"
