"""Trees of types: from a reference's `.obs`, and in `.uns`."""

from __future__ import annotations

import re
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.labels import Labels
from scanpy_scmap._groups.counts import count_pairs
from scanpy_scmap._hierarchy.columns import tree_of_columns
from scanpy_scmap._hierarchy.ontology import TERM_ID, current_id
from scanpy_scmap._hierarchy.terms import common_term, with_ids
from scanpy_scmap._hierarchy.tree import MOST_LEVELS, Tree
from scanpy_scmap._messages import listing, logger
from scanpy_scmap._types import Names, Positions

from .columns import in_memory
from .integrity import damage
from .labels import read_labels

_ID_COLUMN = re.compile(r"ontology|term|^cl|id$", re.IGNORECASE)
_LEAST_SHARE = 0.1  # of a type's cells; an id that fewer have is a stray


def read_types(adata: AnnData, groupby: object, cells: Positions | None) -> tuple[Labels, Tree | None]:
    """The types in one column or in several, from coarse to fine; and their tree, if they have levels or ids."""
    if not isinstance(groupby, list | tuple | pd.Index):
        labels, tree = read_labels(adata, groupby, cells), None
    else:
        levels = [read_labels(adata, column, cells, report=False) for column in groupby]
        if not 0 < len(levels) == len({level.column for level in levels}) <= MOST_LEVELS:
            raise ValueError(f"groupby needs 1 to {MOST_LEVELS} different columns, but has {listing(groupby)}.")
        labels, tree = tree_of_columns(levels)
        if n_blank := np.count_nonzero(np.all([level.codes < 0 for level in levels], axis=0)):
            logger.info("Left out %s cells without a label in %s.", f"{n_blank:,}", listing(tree.columns))
    ids = _ids_of_types(adata, labels, cells)
    return labels, tree if ids is None else with_ids(tree or Tree.flat(labels.types), ids)


def _ids_of_types(adata: AnnData, labels: Labels, cells: Positions | None) -> Names | None:
    """From the column that CELLxGENE's schema pairs with the labels, or else the finest one of Cell Ontology ids."""
    columns = [name for name in map(str, adata.obs.columns) if _ID_COLUMN.search(name) or name == labels.column]
    found = {name: values for name in columns if _holds_ids(values := in_memory(adata.obs, name))}
    if not found:
        return None
    paired = (labels.column, f"{labels.column}_ontology_term_id")
    column = pd.Categorical(found[max(found, key=lambda name: (name in paired, found[name].nunique()))])
    ids = as_text([current_id(str(value)) for value in column.categories])
    counts = count_pairs(
        labels.codes, column.codes[slice(None) if cells is None else cells], (len(labels.types), len(ids))
    )
    usual = counts * (ids != "") > _LEAST_SHARE * np.bincount(labels.codes + 1)[1:, None]
    return as_text([common_term(set(ids[own])) if own.any() else "" for own in usual])


def _holds_ids(column: pd.Series[Any]) -> bool:
    if column.dtype.kind not in "OUT":
        return False
    some = column.iloc[:: max(len(column) // 1_000, 1)].dropna().unique()
    return 2 * sum(bool(TERM_ID.fullmatch(str(value))) for value in some) >= max(len(some), 1)


def tree_record(tree: Tree | None, n_types: int) -> dict[str, Any]:
    """The entry that holds a tree beside its types, if there is anything to hold."""
    if tree is None or (not tree.has_levels and tree.ids is None):
        return {}
    lists = {"groups": tree.names[n_types:], "ids": () if tree.ids is None else tree.ids, "columns": tree.columns}
    record = {name: as_text(names) for name, names in lists.items() if len(names)}
    return {
        "tree": record | {"parents": tree.parents.astype(np.int32), "source": tree.source, "checksum": _checksum(tree)}
    }


def read_tree(record: Mapping[str, Any]) -> Tree | None:
    """The tree in a record that has `types`."""
    if (stored := record.get("tree")) is None:
        return None
    names, parents = (
        as_text([*record["types"], *stored.get("groups", ())]),
        np.asarray(stored.get("parents", ()), np.intp),
    )
    tree = Tree(names, parents, stored.get("source", ""), stored.get("ids"), tuple(stored.get("columns", ())))
    if len(parents) != len(names) or stored.get("checksum") != _checksum(tree):
        raise damage("its tree of types is not the one that was written")
    return tree


def _checksum(tree: Tree) -> int:
    """Without the names, which users may change."""
    text = "\n".join([tree.source, *(() if tree.ids is None else tree.ids)])
    return zlib.crc32(text.encode() + tree.parents.astype("<i4").tobytes())
