"""What every kind of index takes and gives when it labels cells."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._arguments import Flavor, check_choice, check_count
from scanpy_scmap._blocks.rows import Block, offsets
from scanpy_scmap._messages import control
from scanpy_scmap._types import Array, Flags, Names, Positions, Vector

MOST_NEIGHBORS = 1_000
# The options that only one kind of index reads.
_OWN_OPTIONS = {
    "centroids": ("flavor",),
    "cells": ("n_neighbors", "n_agree", "approximate"),
    "markers": ("adapt", "batches"),
}
SIMILARITIES, CONFIDENCES, CLEAR_LEVELS = "level_similarities", "level_confidences", "clear_levels"
"""In `Matches.per_cell`, on the way to the nearest type: cells x levels twice, and how many are unambiguous."""
REASONS = ("low_similarity", "ambiguous", "no_signal")


@dataclass(frozen=True)
class Settings:
    """The options of a projection. Each method reads those that apply to it."""

    flavor: Flavor = "paper"
    min_genes: int | None = None
    store_scores: bool = False
    adapt: bool = True
    batches: Positions | None = None
    """Each query cell's sample, from 0; -1 where it has none."""
    rng: int | np.random.Generator = 0
    n_neighbors: int = 10
    n_agree: int = 3
    approximate: bool = False
    batch: str | None = None
    """The column that `batches` come from."""
    translated: Names | None = None
    """Each query gene's name in the user's table of orthologues, or ""."""

    def __post_init__(self) -> None:
        check_choice("flavor", self.flavor, get_args(Flavor))
        if self.min_genes is not None:
            check_count("min_genes", self.min_genes, least=0)
        for name, value in (("n_neighbors", self.n_neighbors), ("n_agree", self.n_agree)):
            check_count(name, 0 if value is None else value)
            if value > MOST_NEIGHBORS:
                raise ValueError(f"{name}={value:,} is above the limit of {MOST_NEIGHBORS:,}.")
        if self.approximate and self.store_scores:
            raise ValueError("store_scores compares cells with every type, which approximate=True avoids. Choose one.")

    def refuse_unused(self, methods: Collection[str]) -> None:
        """Refuse an option that was set, and that none of these kinds of index would read."""
        for method, names in _OWN_OPTIONS.items():
            for name in () if method in methods else names:
                if not np.array_equal(getattr(self, name), getattr(Settings, name)):
                    option = control("batch" if name == "batches" else name)
                    raise ValueError(
                        f"{option} applies to an index of {method}, not of {' or '.join(methods)}. Leave it out."
                    )

    def applied(self, method: str) -> dict[str, Any]:
        """The options that this kind of index reads, in a form that can be saved."""
        is_random = self.approximate if method == "cells" else method == "markers" and self.adapt
        params = {name: getattr(self, name) for name in ("min_genes", "store_scores", *_OWN_OPTIONS[method])}
        params["rng"] = (self.rng if isinstance(self.rng, Integral) else type(self.rng).__name__) if is_random else None
        params |= {"batch": self.batch} if params.pop("batches", None) is not None else {}
        return {name: value for name, value in params.items() if value is not None}


@dataclass(frozen=True)
class Matches:
    """How cells match an index, before any threshold."""

    nearest: NDArray[np.int32]
    """The nearest type, or -1 for a cell without signal."""
    similarity: Vector
    ambiguous: Flags
    """Whether the cell lies between types."""
    per_cell: dict[str, Array] = field(default_factory=dict)
    """Further results, one row a cell, for `.obsm`. `similarities` is cells x types."""
    detected: Flags | None = None
    """Which of the index's genes any of the cells express, for methods that need it."""
    second: NDArray[np.int32] | None = None
    confidence: Vector | None = None
    """For markers: the runner-up, and the probability that the nearest type is right."""
    unfamiliar: Flags | None = None
    """For markers: whether the cell is unlike those that the method learned from."""

    @classmethod
    def stack(cls, parts: Sequence[Matches]) -> Matches:
        """The results of consecutive blocks, as one."""
        starts = offsets(np.array([len(part.nearest) for part in parts]))
        whole = parts[0].with_room_for(starts[-1])
        for part, start in zip(parts, starts, strict=False):
            whole.put(part, start)
        return whole

    def with_room_for(self, n_cells: int) -> Matches:
        """Results of this kind for so many cells, which `put` fills."""

        def room(values: Array) -> Array:
            return np.empty((n_cells, *values.shape[1:]), values.dtype)

        columns: dict[str, Any] = {name: room(getattr(self, name)) for name in self._columns()}
        per_cell = {name: room(values) for name, values in self.per_cell.items()}
        return Matches(**columns, per_cell=per_cell, detected=None if self.detected is None else self.detected.copy())

    def put(self, part: Matches, start: int) -> None:
        """Fill in the results of the cells from `start` on."""
        cells = slice(start, start + len(part.nearest))
        for name in self._columns():
            getattr(self, name)[cells] = getattr(part, name)
        for name, values in self.per_cell.items():
            values[cells] = part.per_cell[name]
        if self.detected is not None and part.detected is not None:
            self.detected[part.detected] = True

    def take(self, cells: Positions) -> Matches:
        """The results of some cells, in the given order."""
        per_cell = {name: values[cells] for name, values in self.per_cell.items()}
        return replace(self, per_cell=per_cell, **{name: getattr(self, name)[cells] for name in self._columns()})

    def _columns(self) -> list[str]:
        names = ("nearest", "similarity", "ambiguous", "second", "confidence", "unfamiliar")
        return [name for name in names if getattr(self, name) is not None]

    def confidence_at(self, levels: Positions) -> Vector:
        """With a tree: the probability that each cell lies in the nearest type's ancestor at its level."""
        return self.per_cell[CONFIDENCES][np.arange(len(levels)), levels - 1].astype(np.float64)

    def reasons(self, threshold: float) -> NDArray[np.int8]:
        """Why each cell is unassigned, as a position in `REASONS`; -1 for cells that get their nearest type."""
        conditions = {
            "no_signal": self.nearest < 0,
            "low_similarity": self.similarity < threshold,
            "ambiguous": self.ambiguous,
        }
        return np.select(list(conditions.values()), [REASONS.index(name) for name in conditions], -1).astype(np.int8)


class Labeller(ABC):
    """An index made ready for one query. It is sent to workers, so it holds no part of the query's matrix."""

    used: Positions
    """The index's genes that decide the labels."""

    @abstractmethod
    def __call__(self, block: Block, cells: slice) -> Matches:
        """Match one block; `cells` says where it lies in the query."""

    def revised(self, matches: Matches) -> Labeller | None:  # noqa: ARG002
        """A labeller to run instead, if an assumption that it made from a sample fails on the whole query."""
        return None

    def conclude(self) -> dict[str, Any]:
        """Raise or warn about the finished run, and return whatever `.uns` should keep of it."""
        return {}
