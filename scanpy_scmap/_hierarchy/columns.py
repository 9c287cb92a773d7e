"""A tree from several columns of labels, which are seldom tidy."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.labels import Labels, distinct_colors
from scanpy_scmap._messages import listing, logger, warn
from scanpy_scmap._types import Positions

from .tree import Tree

STRAY_SHARE = 0.2
"""Cells under a second parent are strays if they are under this share both of it and of those under the first."""

Lineage = tuple[str, ...]
"""A label at each level, from the top; "" where there is none."""


def tree_of_columns(levels: Sequence[Labels]) -> tuple[Labels, Tree]:
    """Each cell's type, which is its finest label, and the tree. Cells whose labels disagree get no type."""
    kinds = np.zeros(len(levels[0].codes), np.intp)
    for level in levels:
        kinds = pd.factorize(kinds * (len(level.types) + 1) + level.codes + 1)[0]
    firsts, sizes = np.unique(kinds, return_index=True, return_counts=True)[1:]
    found = list(zip(*(np.append(level.types, "")[level.codes[firsts]] for level in levels), strict=True))
    _refuse_finest_first(levels, found, sizes)
    lineages = _tidied(found, sizes)

    # Types follow the order of the finest column.
    order = np.lexsort([level.codes[firsts] % (len(level.types) + 1) for level in levels])
    types = list(dict.fromkeys(lineages[kind] for kind in order if lineages[kind]))
    nodes = dict.fromkeys([*types, *(lineage[:depth] for lineage in types for depth in range(1, len(lineage)))])
    places = {node: place for place, node in enumerate(nodes)} | {(): -1}
    names, parents = _distinct_names(list(nodes)), np.array([places[node[:-1]] for node in nodes])
    tree = Tree(as_text(names), parents, "columns", columns=tuple(level.column for level in levels))

    palettes = [dict(zip(level.types, level.colors, strict=True)) for level in levels]
    colors = [next(own[lineage[-1]] for own in palettes[::-1] if lineage[-1] in own) for lineage in types]
    codes = np.array([places[lineage] for lineage in lineages])[kinds]
    return Labels(levels[-1].column, codes, tree.names[: len(types)], distinct_colors(colors)), tree


def _refuse_finest_first(levels: Sequence[Labels], lineages: list[Lineage], sizes: Positions) -> None:
    for depth in range(1, len(levels)):
        upper, lower = levels[depth - 1 : depth + 1]
        pairs = pd.Series(sizes).groupby([[lineage[i] for lineage in lineages] for i in (depth - 1, depth)]).sum()
        decided = pairs.drop("", level=1, errors="ignore").groupby(level=0).max().sum()
        if len(lower.types) < len(upper.types) and decided > (1 - STRAY_SHARE / 2) * sizes.sum():
            raise ValueError(
                f"Levels go from coarse to fine, but {lower.column!r} ({listing(lower.types, 3)}) groups the labels "
                f"of {upper.column!r} ({listing(upper.types, 3)}). Put it first."
            )


def _tidied(lineages: list[Lineage], sizes: Positions) -> list[Lineage]:
    """Without gaps, and ending at the last label. Strays get an empty lineage."""
    strays: dict[str, int] = {}
    for depth in range(1, len(lineages[0])):
        by_parent: dict[str, Counter[Lineage]] = defaultdict(Counter)
        in_parent: Counter[Lineage] = Counter()
        for lineage, size in zip(lineages, sizes, strict=True):
            if lineage and lineage[depth - 1]:
                by_parent[lineage[depth]][lineage[:depth]] += size
                in_parent[lineage[:depth]] += size
        for kind, lineage in enumerate(lineages):
            if lineage and lineage[depth]:
                parent, known = lineage[:depth], by_parent[lineage[depth]]
                if not parent[-1]:
                    lineages[kind] = _parent_for(lineage[: depth + 1], known) + lineage[depth:]
                elif known[parent] < STRAY_SHARE * min(max(known.values()), in_parent[parent]):
                    strays[f"{lineage[depth]} under {parent[-1]}"], lineages[kind] = known[parent], ()
    if strays:
        warn(
            f"Left out {sum(strays.values()):,} cells whose label lies under another parent than most of its cells "
            f"have: {listing(strays)}. If they are types of their own, give them names of their own."
        )
    lineages = [tuple(filter(None, lineage)) for lineage in lineages]
    # "B" with no finer label, and "B" again at the next level, are one type.
    repeated = {lineage[:depth] for lineage in lineages for depth in range(2, len(lineage) + 1)}
    for kind in range(len(lineages)):
        while (longer := lineages[kind] + lineages[kind][-1:]) in repeated:
            lineages[kind] = longer
    return lineages


def _parent_for(lineage: Lineage, known: Mapping[Lineage, int]) -> Lineage:
    """For a label that lacks one: that of its other cells, or else the nearest label repeated."""
    above = tuple(filter(None, lineage[:-1]))
    if fitting := [parent for parent in known if parent[: len(above)] == above]:
        return max(fitting, key=known.__getitem__)
    return above + (above[-1:] or lineage[-1:]) * (len(lineage) - 1 - len(above))


def _distinct_names(nodes: list[Lineage]) -> list[str]:
    """A label that stands in several places gets its parent's name added."""
    uses = Counter(node[-1] for node in nodes if node[-2:-1] != node[-1:])

    def name_of(node: Lineage) -> str:
        if node[-2:-1] == node[-1:]:
            return name_of(node[:-1])
        return f"{node[-1]} ({name_of(node[:-1])})" if uses[node[-1]] > 1 and len(node) > 1 else node[-1]

    names = [name_of(node) for node in nodes]
    if renamed := [name for name, node in zip(names, nodes, strict=True) if name != node[-1]]:
        logger.info("Labels with several parents are told apart as %s.", listing(dict.fromkeys(renamed)))
    return names
