"""Which columns of the cells hold groups, and which of those are likely to be cell types or clusters."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._expression.labels import as_name

_CLUSTER_WORDS = ("leiden", "louvain", "cluster")
# More distinct values than these are names or measurements, not groups to offer.
_MOST_GROUPS, _MOST_NUMBERED = 2_000, 200
_EXAMPLES, _EXAMPLE_LETTERS = 10, 40
_TYPE_HEADINGS = {
    r"cell.?(type|class|ontology.?class)": 3,
    r"annot|labels?($|[^a-z])|subclass|^(sub)?types?$|^class$|^(active.)?ident(ity|s)?$": 2,
}
_OTHER_HEADING = re.compile(rf"^{KEY}_|(^|[^a-z])id$|predict|genotype|sample|donor|batch|tissue|disease", re.IGNORECASE)
_TYPE_NAME = re.compile(r"cells?$|cyte|blast|phage|neuron|glia|thelial|\b(CD\d+|NK|[BT]|p?DC)\b", re.IGNORECASE)
_ONTOLOGY_ID = re.compile(r"[A-Za-z]+[:_]\d{7}")


@dataclass(frozen=True)
class GroupColumn:
    """A column of `.obs` that divides the cells."""

    name: str
    n_labels: int
    examples: list[str]
    """The commonest labels."""
    is_numbers: bool


def group_columns(obs: pd.DataFrame) -> list[GroupColumn]:
    """The columns that could hold cell types or clusters."""
    described = (_describe(str(name), obs[name]) for name in obs.columns)
    return [column for column in described if column is not None]


def _describe(name: str, column: pd.Series[Any]) -> GroupColumn | None:
    counts = column.value_counts()
    labels = pd.Series([as_name(label) for label in counts.index[counts > 0][: _MOST_GROUPS + 1]], dtype=object)
    if not 0 < len(labels) <= _MOST_GROUPS:
        return None
    is_numbers = holds_numbers(labels)
    if is_numbers and (
        len(labels) > min(_MOST_NUMBERED, len(column) / 2) or (column.dtype.kind == "f" and (column % 1).any())
    ):
        return None
    return GroupColumn(name, len(labels), [label[:_EXAMPLE_LETTERS] for label in labels[:_EXAMPLES]], is_numbers)


def holds_numbers(column: pd.Series[Any]) -> bool:
    """Whether all its values are numbers, also as text."""
    values = pd.Series(column.dropna().unique(), dtype=object).astype(str)
    return len(values) > 0 and bool(pd.to_numeric(values, errors="coerce").notna().all())


def likely_clusters(columns: Iterable[GroupColumn]) -> str | None:
    """The column whose name suggests clusters, if any."""
    own = [column.name for column in columns if not column.name.startswith(f"{KEY}_")]
    return next((name for word in _CLUSTER_WORDS for name in own if word in name.lower()), None)


def likely_types(columns: Sequence[GroupColumn]) -> str | None:
    """The column whose name and labels suggest cell types most, if any does."""
    best = max(columns, key=_likeness_to_types, default=None)
    return best.name if best is not None and _likeness_to_types(best) >= 1 else None


def _likeness_to_types(column: GroupColumn) -> float:
    if column.is_numbers or column.n_labels < 2 or _ONTOLOGY_ID.fullmatch(column.examples[0]):
        return 0
    by_name = max((n for pattern, n in _TYPE_HEADINGS.items() if re.search(pattern, column.name.lower())), default=0)
    by_labels = 3 * sum(bool(_TYPE_NAME.search(label)) for label in column.examples) / len(column.examples)
    return (by_name + by_labels) / (4 if _OTHER_HEADING.search(column.name) else 1)
