"""The index of a reference."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._expression.genes import Genes
from scanpy_scmap._expression.scale import Scale
from scanpy_scmap._hierarchy.tree import Tree
from scanpy_scmap._types import Array, Names, Positions


@dataclass(frozen=True)
class Transferable:
    """A column or an embedding, with one row for each cell."""

    values: Array
    """Floats, or positions in `categories` with -1 for a missing value."""
    categories: Array | None = None
    colors: Names | None = None


@dataclass(frozen=True)
class IndexedCells:
    """The reference cells that a cell index keeps."""

    values: Any
    """Their log values, as a float32 CSR matrix of cells x the index's genes."""
    codes: NDArray[np.int32]
    """Their types; all 0 in an index without types."""
    names: Names
    rows: Positions
    """Their rows in `.obs` of the object that holds the index."""
    annotations: dict[str, Transferable] = field(default_factory=dict)
    """What to transfer to a query."""


@dataclass(frozen=True)
class Index:
    """Plain arrays and values, so that every kind is stored in the same way."""

    method: str
    genes: Genes
    types: Names
    colors: Names
    scale: Scale
    """The scale of the indexed values."""
    per_gene: dict[str, Array]
    """Float arrays with one row for each gene."""
    cells: IndexedCells | None = None
    tree: Tree | None = None
    """Where the types have levels or ontology ids."""
    outsiders: tuple[int, ...] = ()
    """For markers: types that only stand for cells which the reference lacks, and are never assigned."""
    about: Mapping[str, str] = field(default_factory=dict)
    """What is known of its `source`, `citation`, `licence`, `species` and `tissue`, and the `version` that built it."""

    @property
    def hierarchy(self) -> Tree:
        """The tree, or the types as a flat one."""
        return Tree.flat(self.types) if self.tree is None else self.tree
