"""One experiment: the cells on each side, its timed steps, and its scores."""

from __future__ import annotations

import logging
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.read import InputOptions
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.labels import Labels
from scanpy_scmap._groups.kappa import cohens_kappa
from scanpy_scmap._messages import ScmapWarning, logger
from scanpy_scmap._types import Flags, Names, Positions, Vector


@dataclass(frozen=True)
class Side:
    """Some cells of an object, as a reference or a query."""

    adata: AnnData
    options: InputOptions
    expression: Expression
    labels: Labels | None
    """None for a query that has no column of types."""
    renamed: dict[str, str]
    """The name under which a type is compared, where that is not its own."""

    @property
    def known(self) -> Labels:
        """The labels of a side that must have them."""
        assert self.labels is not None
        return self.labels

    @property
    def types(self) -> Names:
        """What each of the labels' types is called in comparisons."""
        return np.array([self.renamed.get(name, name) for name in self.known.types], dtype=object)

    @property
    def rows(self) -> Positions | slice:
        """Where the cells are in `.obs`."""
        return slice(None) if self.expression.cells is None else self.expression.cells

    def take(self, chosen: Flags) -> Side:
        """The chosen cells. Nothing is copied."""
        labels = replace(self.known, codes=self.known.codes[chosen])
        return replace(self, expression=self.expression.take(np.flatnonzero(chosen)), labels=labels)

    def arguments(self, *, same_matrix: bool = True) -> dict[str, Any]:
        """What makes a public function read these cells, and write nothing."""
        mask = np.zeros(self.adata.n_obs, np.bool_)
        mask[self.rows] = True
        use = self.expression.name if same_matrix else self.options.use
        return vars(self.options) | {"use": use, "mask_obs": None if mask.all() else mask, "out": True}


@dataclass(frozen=True)
class Predictions:
    """A classifier's prediction for each cell, from which any threshold's labels follow."""

    types: Positions
    """Positions in the reference's types; -1 for cells that no threshold assigns."""
    confidence: Vector


@dataclass(frozen=True)
class Query:
    """Cells to project, and the columns that name them in the table."""

    side: Side
    columns: dict[str, Any]
    is_foreign: bool = False
    """Whether it is a negative control, of which no cell should be assigned."""


@dataclass(frozen=True)
class Trial:
    """One reference and all that is projected on it."""

    reference: Side
    queries: list[Query]
    seed: int


def score(predictions: Predictions, threshold: float, reference: Side, query: Query) -> dict[str, Any]:
    """Kappa, the unassigned share and the share correct, over the query's cells of known type."""
    assigned = (predictions.types >= 0) & (predictions.confidence >= threshold)
    if query.is_foreign:
        unassigned = float(np.mean(~assigned))
        return {"kappa": math.nan, "unassigned": unassigned, "correct": unassigned, "n_cells": len(assigned)}

    codes = pd.factorize(np.concatenate([reference.types, query.side.types]))[0]
    offered, present = np.split(codes, [len(reference.types)])
    known = query.side.known.codes >= 0
    truth, given, assigned = present[query.side.known.codes[known]], offered[predictions.types[known]], assigned[known]
    return {
        "kappa": cohens_kappa(truth[assigned], given[assigned]),
        "unassigned": float(np.mean(~assigned)),
        "correct": float(np.mean(np.where(assigned, truth == given, ~np.isin(truth, offered)))),
        "n_cells": len(truth),
    }


@dataclass(frozen=True)
class Step[T]:
    """A result and what it cost, or why there is none."""

    value: T | None
    seconds: float = 0.0
    error: Exception | None = None

    def then[R](self, function: Callable[[T], R]) -> Step[R]:
        """The next step, which fails with this one."""
        value = self.value
        return Step(None, error=self.error) if value is None else attempt(lambda: function(value))


def attempt[T](function: Callable[[], T]) -> Step[T]:
    """Run a step without notes or warnings, since a sweep includes bad settings on purpose."""
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=ScmapWarning):
            start = time.perf_counter()
            return Step(function(), time.perf_counter() - start)
    except (ValueError, MemoryError) as error:
        return Step(None, error=error.with_traceback(None))
    finally:
        logger.setLevel(level)
