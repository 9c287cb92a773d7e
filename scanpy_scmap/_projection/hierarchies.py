"""Giving an index's types the levels that `hierarchy` asks for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from scanpy_scmap._expression.labels import UNASSIGNED, as_name
from scanpy_scmap._hierarchy.learned import learned_tree
from scanpy_scmap._hierarchy.terms import tree_of_terms, with_ids
from scanpy_scmap._hierarchy.tree import Tree
from scanpy_scmap._messages import control, listing, logger
from scanpy_scmap._projection.markers.levels import type_distances
from scanpy_scmap._types import Names

from .index import Index


def check_hierarchy(hierarchy: object, from_columns: Tree | None = None) -> None:
    """Refuse before the work what `with_hierarchy` cannot use."""
    if hierarchy is None:
        return
    if from_columns is not None and from_columns.has_levels:
        raise ValueError(f"Several columns are levels already. Give one, or leave out {control('hierarchy')}.")
    if not isinstance(hierarchy, Mapping | pd.Series) and str(hierarchy) not in ("ontology", "learned"):
        raise ValueError(f"hierarchy={hierarchy!r} is unknown. Pass 'ontology', 'learned' or a mapping to parents.")


def with_hierarchy(index: Index, hierarchy: Any) -> Index:
    """The index with that tree in place of its own; as it is for None."""
    if hierarchy is None:
        return index
    types, ids = index.types, index.hierarchy.ids
    ids = None if ids is None else ids[: len(types)]
    if not isinstance(hierarchy, str):
        tree = with_ids(Tree.of_parents(types, _parents(hierarchy, types), "mapping"), ids)
    elif hierarchy == "learned":
        tree = with_ids(learned_tree(types, type_distances(index)), ids)
    else:
        tree = tree_of_terms(types, ids)
    groups = tree.names[tree.outline()][pd.Index(tree.outline()).isin(tree.parents)]
    logger.info("The %s types lie in %s groups: %s.", f"{len(types):,}", f"{len(groups):,}", listing(groups))
    return replace(index, tree=tree)


def _parents(mapping: Any, types: Names) -> dict[str, str]:
    parents: dict[str, str] = {}
    for name, parent in mapping.items():
        if not pd.api.types.is_scalar(parent):
            raise TypeError(f"hierarchy maps each name to one parent, but has {name!r}: {parent!r}. Turn it round.")
        if pd.isna(parent) or parent == "":
            continue
        if as_name(parent).lower() == UNASSIGNED:
            raise ValueError(f"The parent of {name!r} cannot be called {parent!r}, which means no label. Rename it.")
        if (other := parents.setdefault(as_name(name), as_name(parent))) != as_name(parent):
            raise ValueError(f"The hierarchy puts {name!r} under both {other!r} and {parent!r}. Keep one.")
    if not parents.keys() & set(types):
        raise ValueError(
            f"The hierarchy gives parents to {listing(parents)}, but to none of the types {listing(types)}."
        )
    return parents
