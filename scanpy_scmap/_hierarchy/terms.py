"""Cell Ontology terms for a tree's nodes, and a tree from its types' terms."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial

import numpy as np

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._messages import listing, warn
from scanpy_scmap._types import Names

from .ontology import common_terms, lineage, name_of, narrowest, term_named
from .tree import Tree

# The classes that biologists speak of. The ontology also groups cells by what they do, where they lie or how many
# nuclei they have, and a term can be in several such groups. Where two of these overlap, the earlier one has the types.
_CLASSES = (
    *("CD4-positive, alpha-beta T cell", "CD8-positive, alpha-beta T cell", "T cell", "B cell", "plasma cell"),
    *("natural killer cell", "innate lymphoid cell", "lymphocyte of B lineage", "lymphocyte", "monocyte", "macrophage"),
    *("dendritic cell", "granulocyte", "mononuclear phagocyte", "myeloid leukocyte", "leukocyte"),
    *("erythroid lineage cell", "hematopoietic precursor cell", "hematopoietic cell"),
    *("GABAergic neuron", "glutamatergic neuron", "photoreceptor cell", "neuron"),
    *("astrocyte", "oligodendrocyte", "macroglial cell", "glial cell", "neural cell"),
    *("endothelial cell", "fibroblast", "smooth muscle cell", "mural cell", "cardiac muscle cell", "muscle cell"),
    *("stromal cell", "connective tissue cell", "pancreatic endocrine cell", "endocrine cell", "keratinocyte"),
    *("trophoblast cell", "epithelial cell", "germ cell"),
)


@cache
def _classes() -> list[str]:
    return [term_named(name) for name in _CLASSES]


def tree_of_terms(types: Names, ids: Names | None) -> Tree:
    """Group types by their ids, or else by the terms that their names stand for."""
    named = [term_named(name) for name in types]
    terms = named if ids is None else [own or by_name for own, by_name in zip(ids, named, strict=True)]
    _report_unplaced(types, terms)
    members = defaultdict(set)
    for name, term in zip(types, terms, strict=True):
        for above in lineage(term):
            members[above].add(name)
    # A type that is called by its term is that term's node, with any narrower types below it.
    own = {term: name for name, term, by_name in zip(types, terms, named, strict=True) if term and term == by_name}

    kept: dict[str, set[str]] = {}
    for term in sorted(members, key=partial(_preference, own)):
        group = members[term]
        overlapping = [other for other in kept.values() if not (other <= group or other >= group or not other & group)]
        if term in _classes():
            group, overlapping = group.difference(*overlapping), []
        # Other terms only divide the narrowest classes.
        divides = not lineage(term).isdisjoint(_classes()) and not any(kept.get(c, group) < group for c in _classes())
        is_telling = term in own or (name_of(term) not in types and (term in _classes() or divides))
        if len(group) > 1 and is_telling and not overlapping and group not in kept.values():
            kept[term] = group
    own = {term: name for term, name in own.items() if name in kept.get(term, ())}

    groups = {
        own.get(term, name_of(term)): group for term, group in sorted(kept.items(), key=lambda item: len(item[1]))
    }
    parents = {}
    for name, group in ({name: {name} for name in types} | groups).items():
        if parent := next((other for other, larger in groups.items() if group < larger), None):
            parents[name] = parent
    tree = Tree.of_parents(types, parents, "ontology")
    return replace(tree, ids=as_text([*terms, *map(term_named, tree.names[len(types) :])]))


def with_ids(tree: Tree, of_types: Names | None) -> Tree:
    """With these ids for its types. A group gets the term that it is called by, or one that holds for all in it."""
    if of_types is None:
        return tree
    ids = list(of_types)
    for node in range(len(of_types), len(tree)):
        terms = {term for term in of_types[np.flatnonzero(tree.within[: len(of_types), node])] if term}
        named = term_named(tree.names[node])
        ids.append(named if not terms or any(named in lineage(term) for term in terms) else common_term(terms))
    return replace(tree, ids=as_text(ids))


def common_term(terms: set[str]) -> str:
    """What to call cells of these terms together: the narrowest class, or else the narrowest term."""
    common = common_terms(terms)
    return narrowest(common & terms or common.intersection(_classes()) or common)


def _preference(own: Collection[str], term: str) -> tuple[int, bool, int, str]:
    classes = _classes()
    return classes.index(term) if term in classes else len(classes), term not in own, len(lineage(term)), term


def _report_unplaced(types: Names, terms: list[str]) -> None:
    unplaced = [name for name, term in zip(types, terms, strict=True) if len(lineage(term)) < 2]
    remedy = "Add a column of ids, such as CELLxGENE's cell_type_ontology_term_id, or use the ontology's own names."
    if len(unplaced) == len(types):
        raise ValueError(f"The Cell Ontology knows none of the types ({listing(types)}). {remedy}")
    if unplaced:
        warn(f"The Cell Ontology does not know {listing(unplaced)}, which get no parent. {remedy}")
