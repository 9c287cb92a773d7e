"""From matches to labels: for one reference, and for several together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.labels import default_colors
from scanpy_scmap._types import Names, Positions, Vector

from .index import Transferable
from .labelling import Matches

MIXED = "mixed"
"""The method of a combination of different kinds of index."""


@dataclass(frozen=True)
class Projection:
    """Matches and their threshold, with what it takes to name them."""

    method: str
    matches: Matches
    threshold: float | Vector
    """The lowest similarity that is assigned, for all cells or for each."""
    types: Names
    colors: Names
    cells: Positions | None
    """The rows of `.obs` that were projected, where not all were."""
    transferred: dict[str, Transferable] = field(default_factory=dict)

    @cached_property
    def reasons(self) -> NDArray[np.int8]:
        """Why each cell is unassigned, as a position in `REASONS`; -1 for assigned cells."""
        return self.matches.reasons(self.cutoff)

    @property
    def cutoff(self) -> Any:
        """The lowest similarity that is assigned. For scmap-cell, that is just above the threshold."""
        exceeds = self.method == "cells" and np.isscalar(self.threshold)
        return np.nextafter(self.threshold, np.inf) if exceeds else self.threshold


def combine(parts: Sequence[Projection]) -> tuple[Projection, Positions]:
    """One projection that takes each cell from its best part, and which part that is."""
    chosen = _best_parts(parts)
    codes, types = pd.factorize(np.concatenate([part.types for part in parts]))
    colors = np.concatenate([part.colors for part in parts])[np.unique(codes, return_index=True)[1]]
    codes_by_part = np.split(codes, np.cumsum([len(part.types) for part in parts[:-1]], dtype=np.intp))

    n_cells = len(chosen)
    matches = Matches(np.empty(n_cells, np.int32), np.empty(n_cells), np.empty(n_cells, np.bool_))
    seconds, confidence = np.full(n_cells, -1, np.int32), np.full(n_cells, np.nan)
    for i, (part, type_codes) in enumerate(zip(parts, codes_by_part, strict=True)):
        cells = chosen == i
        matches.nearest[cells] = np.append(type_codes, -1)[part.matches.nearest[cells]]
        matches.similarity[cells] = part.matches.similarity[cells]
        matches.ambiguous[cells] = part.matches.ambiguous[cells]
        if part.matches.second is not None and part.matches.confidence is not None:
            seconds[cells] = np.append(type_codes, -1)[part.matches.second[cells]]
            confidence[cells] = part.matches.confidence[cells]
            matches = replace(matches, second=seconds, confidence=confidence)
    methods = {part.method for part in parts}
    method = methods.pop() if len(methods) == 1 else MIXED
    cutoffs = np.array([part.cutoff for part in parts])[chosen]
    return Projection(method, matches, cutoffs, as_text(types), _distinct(colors), parts[0].cells), chosen


def _best_parts(parts: Sequence[Projection]) -> Positions:
    """Rank by assigned, then unassigned, then no signal; within those by the order of kinds, then by similarity.

    So similarities are compared only between indexes of one kind.
    """
    kinds = list(dict.fromkeys(part.method for part in parts))
    n_cells = len(parts[0].reasons)
    chosen, best_rank, best_similarity = np.zeros(n_cells, np.intp), np.full(n_cells, np.inf), np.zeros(n_cells)
    for i, part in enumerate(parts):
        standing = (part.reasons >= 0).astype(np.intp) + (part.matches.nearest < 0)
        rank = standing * len(kinds) + kinds.index(part.method)
        similarity = np.nan_to_num(part.matches.similarity, nan=-np.inf)
        better = (rank < best_rank) | ((rank == best_rank) & (similarity > best_similarity))
        chosen[better], best_rank[better], best_similarity[better] = i, rank[better], similarity[better]
    return chosen


def _distinct(colors: Names) -> Names:
    """References often share a palette: a type whose colour is taken gets an unused one."""
    taken = pd.Index(colors, dtype=object).duplicated()
    spare = default_colors(2 * len(colors))
    colors[taken] = spare[~np.isin(spare, colors)][: taken.sum()]
    return colors
