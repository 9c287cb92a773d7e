"""The trees of several references as one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._types import Flags, Names, Positions

from .ontology import lineage, name_of, term_named
from .tree import Tree


@dataclass(frozen=True)
class Merger:
    """Names that mean the same are one node. Those that are a type in any reference come first."""

    tree: Tree
    n_types: int
    within: Flags
    """As the tree's, and also for the parents that a tree has no room for."""
    places: list[Positions]
    """For each reference, the node of each of its own, with one more entry that takes -1 to -1."""

    @classmethod
    def of(cls, trees: Sequence[Tree], n_types: Sequence[int], names: Sequence[Names]) -> Merger:
        """Join the trees by their nodes' `names`, and by what the Cell Ontology says of those or of their ids."""
        codes, distinct = pd.factorize(np.concatenate(names))
        by_tree = [codes[start:stop] for start, stop in pairwise(np.cumsum([0, *map(len, trees)]))]
        ids = np.concatenate([as_text([""] * len(tree)) if tree.ids is None else tree.ids for tree in trees])
        within = _closure(len(distinct), trees, by_tree, names)

        # Of several names for one thing, the user's own choice stands, and else the ontology's.
        is_chosen = (
            np.bincount(codes, np.concatenate([own != tree.names for own, tree in zip(names, trees, strict=True)])) > 0
        )
        ranks = 1 + 2 * is_chosen + np.array([name == name_of(term_named(name)) for name in distinct])
        standing = ((within & within.T) * ranks).argmax(axis=1)
        types = pd.unique(standing[np.concatenate([own[:n] for own, n in zip(by_tree, n_types, strict=True)])])
        kept = pd.unique(np.concatenate([types, standing]))
        place_of_name = pd.Index(kept).get_indexer(standing)

        within = within[np.ix_(kept, kept)]
        sizes = np.where(within & ~within.T, within.sum(axis=0), len(kept) + 1)
        parents = np.where(sizes.min(axis=1) <= len(kept), sizes.argmin(axis=1), -1)
        merged_ids = as_text([""] * len(kept))
        merged_ids[place_of_name[codes[ids != ""]][::-1]] = ids[ids != ""][::-1]
        has_levels = (parents >= 0).any() or any(tree.has_levels for tree in trees)
        source, has_ids = "references" if has_levels else "", any(tree.ids is not None for tree in trees)
        tree = Tree(as_text(distinct[kept]), parents, source, merged_ids if has_ids else None)
        return cls(tree, len(types), within, [np.append(place_of_name[own], -1) for own in by_tree])


def _closure(n_names: int, trees: Sequence[Tree], codes: Sequence[Positions], names: Sequence[Names]) -> Flags:
    """Names x names: whether anything says that the first is a kind of the second, directly or not."""
    pairs, bounds, meant_by = [(code, code) for code in range(n_names)], [], defaultdict(set)
    for tree, own_codes, own_names in zip(trees, codes, names, strict=True):
        pairs += [(own_codes[node], own_codes[parent]) for node, parent in enumerate(tree.parents) if parent >= 0]
        for code, (bound, meaning) in zip(own_codes, _terms(tree, own_names), strict=True):
            bounds.append((code, bound))
            meant_by[meaning].add(code)
    pairs += [(code, above) for code, bound in bounds for term in lineage(bound) for above in meant_by.get(term, ())]
    edges = sparse.csr_matrix((np.ones(len(pairs)), tuple(np.array(pairs, np.int32).T)), (n_names, n_names))
    return np.isfinite(sparse.csgraph.shortest_path(edges, "D", unweighted=True))


def _terms(tree: Tree, names: Names) -> list[tuple[str, str]]:
    """For each node, a term that holds for its cells, and the same if the node means no less than that term.

    Ids are often coarser than labels: two kinds of T cell may both have the id of "T cell", and neither is that.
    """
    named = [term_named(name) for name in names]
    bounds = named if tree.ids is None else [own or by_name for own, by_name in zip(tree.ids, named, strict=True)]
    below: dict[str, list[int]] = {}
    for node, bound in enumerate(bounds):
        for term in lineage(bound):
            below.setdefault(term, []).append(node)
    return [
        (bound, bound if bound and (bound == named[node] or tree.within[below[bound], node].all()) else "")
        for node, bound in enumerate(bounds)
    ]
