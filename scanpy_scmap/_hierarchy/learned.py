"""A tree from the distances between types."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from scanpy_scmap._types import Floats, Names

from .tree import Tree

LEAST_GAP = 1.3
"""A group's nearest outsiders lie at least this many times as far as its own two halves lie apart."""
WIDEST = 0.7
"""How far apart those halves may lie, as a share of the median distance between types."""

_NAMED_PARTS = 3
_WORD_BREAK = re.compile(r"[\s_]+")


def learned_tree(types: Names, distances: Floats) -> Tree:
    """The groups that stand out in average-linkage clustering."""
    from scipy.cluster.hierarchy import linkage

    pairs = np.maximum(distances + distances.T, 0)[np.triu_indices(len(types), 1)] / 2
    merges, widest = linkage(pairs, "average"), WIDEST * np.median(pairs)
    members, heights = [[own] for own in range(len(types))], [np.inf] * len(types)
    groups = []
    for *halves, height, _ in merges:
        members.append(sorted(members[int(halves[0])] + members[int(halves[1])]))
        heights.append(height)
        groups += [members[half] for half in map(int, halves) if heights[half] <= min(widest, height / LEAST_GAP)]

    words = [_WORD_BREAK.split(name) for name in types]
    tops, parts = types.copy(), {name: [name] for name in types}
    parents: dict[str, str] = {}
    for group in sorted(groups, key=len):
        name = _common_name(words, group)
        own = [name] if name and name not in parts else [part for top in pd.unique(tops[group]) for part in parts[top]]
        name = _listed_name(own)
        while name in parts:
            name += "+"
        parts[name] = own
        parents |= dict.fromkeys(tops[group], name)
        tops[group] = name
    return Tree.of_parents(types, parents, "learned")


def _common_name(words: list[list[str]], group: list[int]) -> str:
    """The words that all the group's names have, if no other name has them, or none other begins with them."""
    common = [word for word in words[group[0]] if all(word in words[member] for member in group)]
    having = [own for own, name in enumerate(words) if set(common).issubset(name)]
    beginning = [own for own, name in enumerate(words) if name[: len(common)] == common]
    return " ".join(common) if group in (having, beginning) else ""


def _listed_name(parts: list[str]) -> str:
    if len(parts) > _NAMED_PARTS:
        return f"{parts[0]}, {parts[-1]} or {len(parts) - 2} more"
    return " or ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
