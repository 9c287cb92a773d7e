"""What all methods share: one pass over the query, and the step from similarities to labels."""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from scanpy_scmap._expression.matching import MIN_GENES

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import NDArray

    from scanpy_scmap._blocks.dense import Block
    from scanpy_scmap._expression.expression import Expression
    from scanpy_scmap._expression.matching import GeneMatch

    from .index import Index

Flavor = Literal["paper", "bioconductor"]

REASONS = ("low_similarity", "ambiguous", "no_signal")


@dataclass(frozen=True)
class Settings:
    """The options of a projection. Each method reads those that apply to it."""

    flavor: Flavor = "paper"
    min_genes: int = MIN_GENES
    store_scores: bool = False
    adapt: bool = True
    batches: NDArray[np.intp] | None = None
    """Each query cell's sample, from 0; -1 where it has none."""
    rng: int | np.random.Generator = 0
    n_neighbors: int = 10
    n_agree: int = 3
    approximate: bool = False


@dataclass(frozen=True)
class Matches:
    """How cells match an index, before any threshold."""

    nearest: NDArray[np.int32]
    """The nearest type, or -1 for a cell without signal."""
    similarity: NDArray[np.float64]
    ambiguous: NDArray[np.bool_]
    """Whether the cell lies between types."""
    per_cell: dict[str, NDArray[Any]] = field(default_factory=dict)
    """Further results, one row a cell, for `.obsm`. `similarities` is cells x types."""
    detected: NDArray[np.bool_] | None = None
    """Which of the index's genes any of the cells express, for methods that care."""

    @classmethod
    def stack(cls, parts: Sequence[Matches]) -> Matches:
        """The results of consecutive blocks, as one."""
        detected = [part.detected for part in parts if part.detected is not None]
        return cls(
            np.concatenate([part.nearest for part in parts]),
            np.concatenate([part.similarity for part in parts]),
            np.concatenate([part.ambiguous for part in parts]),
            {name: np.concatenate([part.per_cell[name] for part in parts]) for name in parts[0].per_cell},
            np.any(detected, axis=0) if detected else None,
        )

    def reasons(self, threshold: float | NDArray[np.float64]) -> NDArray[np.int8]:
        """Why each cell is unassigned, as a position in `REASONS`; -1 for cells that get their nearest type."""
        conditions = {
            "no_signal": self.nearest < 0,
            "low_similarity": self.similarity < threshold,
            "ambiguous": self.ambiguous,
        }
        return np.select(list(conditions.values()), [REASONS.index(name) for name in conditions], -1).astype(np.int8)


class Labeller(ABC):
    """An index made ready for one query. It is sent to workers, so it holds no part of the query's matrix."""

    used: NDArray[np.intp]
    """The index's genes that decide the labels."""

    @abstractmethod
    def __call__(self, block: Block, cells: slice) -> Matches:
        """Match one block; `cells` says where it lies in the query."""

    def revised(self, matches: Matches) -> Labeller | None:  # noqa: ARG002
        """A labeller to run instead, if the whole query disproved what this one assumed from a sample."""
        return None

    def conclude(self) -> dict[str, Any]:
        """Raise or warn about the finished run, and return whatever `.uns` should keep of it."""
        return {}


def default_threshold(method: str) -> float:
    """The similarity from which a method assigns cells."""
    return float(_implementation(method).THRESHOLD)


def make_labeller(index: Index, query: Expression, match: GeneMatch, settings: Settings) -> Labeller:
    """Prepare `index` for `query`."""
    match.require(len(match.found), settings.min_genes)
    labeller: Labeller = _implementation(index.method).make_labeller(index, query.aligned(match), match, settings)
    return labeller


def label_cells(query: Expression, labellers: Sequence[Labeller]) -> list[tuple[Labeller, Matches]]:
    """Run all labellers in one pass, and return each one's final form with its matches."""
    blocks = list(query.map(partial(_apply_all, labellers), "Labelling cells"))
    results = [(labeller, Matches.stack([block[i] for block in blocks])) for i, labeller in enumerate(labellers)]
    del blocks
    revised = {i: better for i, (labeller, matches) in enumerate(results) if (better := labeller.revised(matches))}
    if revised:
        for i, result in zip(revised, label_cells(query, list(revised.values())), strict=True):
            results[i] = result
    return results


def _apply_all(labellers: Sequence[Labeller], block: Block, cells: slice) -> list[Matches]:
    return [labeller(block, cells) for labeller in labellers]


def _implementation(method: str) -> Any:
    return importlib.import_module(f"{__package__}.{method}")
