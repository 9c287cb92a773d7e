"""From matches to labels."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._hierarchy.tree import Tree
from scanpy_scmap._types import Names, Positions, Vector

from .index import Transferable
from .labelling import CLEAR_LEVELS, REASONS, SIMILARITIES, Matches
from .markers import THRESHOLD

MIXED = "mixed"
"""The method of a combination of different kinds of index."""


@dataclass(frozen=True)
class Projection:
    """Matches and the labels that follow from them, with what it takes to name them."""

    method: str
    matches: Matches
    threshold: float | None
    """The lowest similarity that is assigned, for one reference."""
    tree: Tree
    colors: Names
    """Of the types."""
    cells: Positions | None
    """The rows of `.obs` that were projected, where not all were."""
    nodes: Positions
    """Each cell's label in the tree, or -1."""
    reasons: NDArray[np.int8]
    """Why each cell is unassigned, as a position in `REASONS`; -1 for assigned cells."""
    by_column: dict[str, tuple[Positions, Vector]] = field(default_factory=dict)
    """For levels that were columns: each cell's node at that level, and the confidence there."""
    transferred: dict[str, Transferable] = field(default_factory=dict)

    @classmethod
    def of(
        cls, method: str, matches: Matches, threshold: float, tree: Tree, colors: Names, cells: Positions | None
    ) -> Projection:
        """Give each cell the lowest node above its nearest type that is unambiguous and reaches the threshold."""
        cutoff = np.nextafter(threshold, np.inf) if method == "cells" else threshold  # as scmap-cell has it
        reasons = matches.reasons(cutoff)
        if not tree.has_levels:
            return cls(
                method, matches, threshold, tree, colors, cells, np.where(reasons < 0, matches.nearest, -1), reasons
            )

        n_similar = (matches.per_cell[SIMILARITIES] >= np.float64(cutoff)).sum(axis=1)
        nodes = tree.ancestors(matches.nearest, np.minimum(n_similar, matches.per_cell[CLEAR_LEVELS][:, 0]))
        reasons[(n_similar > 0) & (matches.nearest >= 0)] = REASONS.index("ambiguous")
        reasons[nodes >= 0] = -1
        by_column = {}
        for level, column in enumerate(tree.columns, 1):
            at_level = tree.ancestors(nodes, level)
            confidence = matches.confidence_at(np.minimum(tree.depths[matches.nearest], level))
            by_column[column] = np.where(tree.stands_at(level)[at_level], at_level, -1), confidence
        return cls(method, matches, threshold, tree, colors, cells, nodes, reasons, by_column)

    @classmethod
    def without_reference(cls, n_cells: int, cells: Positions | None) -> Projection:
        """Every cell is like no type."""
        none, zeros, names = np.full(n_cells, -1, np.int32), np.zeros(n_cells), as_text([])
        matches = Matches(none, zeros, zeros > 0, second=none, confidence=zeros)
        tree = Tree(names, np.empty(0, np.intp), "mapping", ids=names)
        reasons = np.full(n_cells, REASONS.index("low_similarity"), np.int8)
        return cls("markers", matches, THRESHOLD, tree, names, cells, none.astype(np.intp), reasons)

    @property
    def has_labels(self) -> bool:
        """False for neighbours alone."""
        return self.method != "cells" or len(self.colors) > 0

    @property
    def types(self) -> Names:
        """The names of the tree's first nodes."""
        return self.tree.names[: len(self.colors)]
