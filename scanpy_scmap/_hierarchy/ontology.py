"""The Cell Ontology: its terms by id or name, and what lies above each."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from scanpy_scmap._bundled import bundled_table

TERM_ID = re.compile(r"\s*CL[:_](\d{7})\s*", re.IGNORECASE)
ROOT = "CL:0000000"

_SEPARATORS = re.compile(r"[\s_]+|(?<=\w)-(?=\w)")


@cache
def _terms() -> dict[str, dict[str, str]]:
    return bundled_table("cell_ontology").set_index("id").to_dict()


def current_id(text: str) -> str:
    """An id in its usual spelling, or that of its replacement; "" for other text. Newer ids are taken on trust."""
    if (found := TERM_ID.fullmatch(text)) is None:
        return ""
    return _terms()["replaced_by"].get(f"CL:{found[1]}") or f"CL:{found[1]}"


def name_of(term: str) -> str:
    """The term's name, or its id if it is newer than our copy."""
    return _terms()["name"].get(term, term)


def term_named(name: str) -> str:
    """The term with this id, name or synonym, in any letter case or plural; "" for none or several."""
    return current_id(name) or _terms_by_name().get(_spelling(name), "")


@cache
def lineage(term: str) -> frozenset[str]:
    """The term and all above it; empty for ""."""
    parents = _terms()["parents"].get(term, "").split("|")
    return frozenset({term}).union(*map(lineage, parents)) if term else frozenset()


def common_terms(terms: Iterable[str]) -> frozenset[str]:
    """Those that hold for all of these, but for "cell" itself."""
    return frozenset.intersection(*map(lineage, terms)) - {ROOT}


def narrowest(terms: Iterable[str]) -> str:
    """The one with the most above it; "" of none."""
    return max(sorted(terms), key=lambda term: len(lineage(term)), default="")


@cache
def _terms_by_name() -> dict[str, str]:
    owners = defaultdict(set)
    for term, synonyms in _terms()["synonyms"].items():
        for synonym in synonyms.split("|"):
            owners[_spelling(synonym)].add(term)
    by_name = {_spelling(name): term for term, name in _terms()["name"].items()}
    return {name: terms.pop() for name, terms in owners.items() if len(terms) == 1} | by_name | {"": ""}


def _spelling(name: str) -> str:
    return re.sub(r"(?<=[a-z]{3})s$", "", _SEPARATORS.sub(" ", name.strip().casefold()))
