"""A tree of cell types."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._messages import listing
from scanpy_scmap._types import Array, Flags, Names, Positions

MOST_LEVELS = 30


@dataclass(frozen=True)
class Tree:
    """The first nodes are a reference's types, in their order; the others are groups. A type may have children.

    A node may have its parent's name, as where two columns give some cells the same label. Other names differ.
    """

    names: Names
    parents: Positions
    """-1 at the top."""
    source: str = ""
    """Where the levels come from; empty for a flat list of types."""
    ids: Names | None = None
    """Each node's Cell Ontology id, or "" for none."""
    columns: tuple[str, ...] = ()
    """The name of each level, if they were columns."""

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def flat(cls, names: Names) -> Tree:
        """Types without groups."""
        return cls(names, np.full(len(names), -1))

    @classmethod
    def of_parents(cls, types: Names, parents: Mapping[str, str], source: str) -> Tree:
        """The types and their ancestors, given the parent of each name that has one."""
        places = {name: place for place, name in enumerate(types)}
        for name in types:
            lineage = [name]
            while (parent := parents.get(lineage[-1], lineage[-1])) != lineage[-1]:
                if parent in lineage:
                    circle = lineage[lineage.index(parent) :]
                    raise ValueError(f"In the hierarchy, {listing(circle)} are each other's parents. Free one of them.")
                lineage.append(parent)
                places.setdefault(parent, len(places))
            if len(lineage) > MOST_LEVELS:
                raise ValueError(f"{name!r} lies {len(lineage)} levels deep. A hierarchy has at most {MOST_LEVELS}.")
        above = [-1 if parents.get(name, name) == name else places[parents[name]] for name in places]
        return cls(as_text(list(places)), np.array(above, np.intp), source)

    @property
    def has_levels(self) -> bool:
        return bool(self.source)

    @cached_property
    def paths(self) -> Positions:
        """Nodes x levels: the way from the top to each node, then -1."""
        upwards = [np.arange(len(self))]
        while (above := np.append(self.parents, -1)[upwards[-1]]).max(initial=-1) >= 0:
            upwards.append(above)
        steps = np.column_stack([*upwards, above])
        backwards = (steps >= 0).sum(axis=1)[:, None] - 1 - np.arange(len(upwards))
        return np.take_along_axis(steps, np.maximum(backwards, -1), axis=1)

    @cached_property
    def depths(self) -> Positions:
        """Each node's level, from 1."""
        return (self.paths >= 0).sum(axis=1)

    @cached_property
    def within(self) -> Flags:
        """Nodes x nodes: whether the first is the second, or lies below it."""
        table = np.zeros((len(self), len(self) + 1), np.bool_)
        np.put_along_axis(table, self.paths, True, axis=1)
        return table[:, :-1]

    @cached_property
    def labels(self) -> Names:
        """The distinct names, which begin with the types'."""
        return as_text(pd.unique(self.names))

    @cached_property
    def label_of_node(self) -> Positions:
        """Positions in `labels`, with one more entry that takes -1 to -1."""
        return np.append(pd.Index(self.labels, dtype=object).get_indexer(self.names), -1)

    @cached_property
    def node_of_label(self) -> Positions:
        """The highest node of each name."""
        by_depth = np.argsort(self.depths, kind="stable")
        return by_depth[np.unique(self.label_of_node[by_depth], return_index=True)[1]]

    def renamed(self, names: Names, *, added: Names) -> Tree:
        """With these names for its nodes, and some more nodes at the top."""
        parents = np.pad(self.parents, (0, len(added)), constant_values=-1)
        ids = None if self.ids is None else as_text([*self.ids, *[""] * len(added)])
        return replace(self, names=as_text([*names, *added]), parents=parents, ids=ids)

    def by_label(self) -> Tree:
        """With one node for each name."""
        nodes = self.node_of_label
        ids = None if self.ids is None else self.ids[nodes]
        return Tree(self.labels, self.label_of_node[self.parents[nodes]], self.source, ids)

    def ancestors(self, nodes: Array, levels: Positions | int) -> Positions:
        """Each node's ancestor at that level, or the node itself if it lies higher. Node -1 and level 0 give -1."""
        found = self.paths[nodes, np.minimum(levels, self.depths[nodes]) - 1]
        return np.where((nodes >= 0) & np.greater(levels, 0), found, -1)

    def labels_at(self, level: int) -> Positions:
        """For each label, that of its ancestor at this level, or itself if it lies higher."""
        return self.label_of_node[self.ancestors(self.node_of_label, level)]

    def stands_at(self, level: int) -> Flags:
        """Which nodes are calls at this level: its own, and those above it that have nothing below them."""
        return (self.depths == level) | ((self.depths < level) & ~np.isin(np.arange(len(self)), self.parents))

    def outline(self, ranks: Array | None = None) -> Positions:
        """The nodes in reading order, each followed by all below it. Siblings go by `ranks` or their first types."""
        firsts: Any = self.within.argmax(axis=0) if self.within.size else []
        places = np.argsort(np.lexsort((firsts,) if ranks is None else (firsts, ranks)))
        return np.lexsort(np.append(places, -1)[self.paths].T[::-1])
