"""A tree from the distances between types."""

from __future__ import annotations

import re

import numpy as np

from scanpy_scmap._types import Floats, Names

from .tree import Tree

LEAST_GAP = 1.3
"""A group's nearest outsiders lie at least this many times as far as its own two halves lie apart."""
WIDEST = 0.7
"""How far apart those halves may lie, as a share of the median distance between types."""

_NAMED_MEMBERS = 3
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
    tops, taken = types.copy(), set(types)
    parents: dict[str, str] = {}
    for group in sorted(groups, key=len):
        name = _common_name(words, group)
        name = _listed_name(types[group]) if not name or name in taken else name
        while name in taken:
            name += "+"
        taken.add(name)
        parents |= dict.fromkeys(tops[group], name)
        tops[group] = name
    return Tree.of_parents(types, parents, "learned")


def _common_name(words: list[list[str]], group: list[int]) -> str:
    """The words that all the group's names have, if no other type's name has them all."""
    common = [word for word in words[group[0]] if all(word in words[member] for member in group)]
    return " ".join(common) if sum(set(common).issubset(own) for own in words) == len(group) else ""


def _listed_name(members: Names) -> str:
    if len(members) > _NAMED_MEMBERS:
        return f"{members[0]}, {members[-1]} or {len(members) - 2} more"
    return f"{', '.join(members[:-1])} or {members[-1]}"
