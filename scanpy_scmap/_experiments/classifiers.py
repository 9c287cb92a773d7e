"""Our indexes and the paper's baselines, behind one interface."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import pandas as pd

from scanpy_scmap import tl
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._anndata.slots import field as column
from scanpy_scmap._expression.matching import match_genes
from scanpy_scmap._projection.index import METHODS
from scanpy_scmap._projection.labelling import default_threshold

from .steps import Step, attempt
from .trial import Guesses

if TYPE_CHECKING:
    import numpy as np
    from anndata import AnnData
    from numpy.typing import NDArray

    from .sweep import Sweep
    from .trial import Side, Trial

BASELINES = ("svm", "random_forest")
CLASSIFIERS = (*METHODS, *BASELINES)
_BASELINE_THRESHOLD = 0.7


class Classifier(Protocol):
    """A method with its reference and genes. It trains when first asked, and no more often than it must."""

    def label(self, query: Side) -> tuple[Step[Any], Step[Guesses]]:
        """The training that this query needs, and its verdicts."""


def make_classifier(name: str, trial: Trial, genes: NDArray[np.intp], sweep: Sweep) -> Classifier:
    """The classifier of that name, on the given genes of the trial's reference."""
    return (_Baseline if name in BASELINES else _Indexed)(name, trial, genes, sweep)


def own_threshold(name: str) -> float:
    """The similarity or probability from which a classifier assigns cells by default."""
    return _BASELINE_THRESHOLD if name in BASELINES else default_threshold(name)


@dataclass
class _Indexed:
    """Goes through the public functions, so that results and times are those that a user gets."""

    name: str
    trial: Trial
    genes: NDArray[np.intp]
    sweep: Sweep
    index: Step[AnnData] | None = None

    def label(self, query: Side) -> tuple[Step[Any], Step[Guesses]]:
        if self.index is None:
            reference, build = self.trial.reference, getattr(tl, f"index_{self.name}")
            mask = reference.expression.genes.names[self.genes]
            arguments = {"mask": mask, "rng": self.trial.seed, **reference.arguments()}
            self.index = attempt(lambda: build(reference.adata, reference.known.column, **arguments))
        return self.index, self.index.then(lambda index: self._guesses(index, query))

    def _guesses(self, index: AnnData, query: Side) -> Guesses:
        sweep = self.sweep
        settings: Any = {"flavor": sweep.flavor, "min_genes": sweep.min_genes, "rng": self.trial.seed}
        # Any higher threshold only takes labels away.
        lowest = min(sweep.thresholds_of(self.name))
        table: Any = tl.project(query.adata, index, threshold=lowest, **settings, **query.arguments())
        cells = table.iloc[query.rows]
        types = pd.Index(self.trial.reference.known.types).get_indexer(cells[column(KEY, "label")])
        return Guesses(types, cells[column(KEY, "similarity")].to_numpy())


@dataclass
class _Baseline:
    """Cannot skip a gene that the query lacks, so it is trained for each set of shared genes."""

    name: str
    trial: Trial
    genes: NDArray[np.intp]
    sweep: Sweep
    models: dict[bytes, Step[Any]] = field(default_factory=dict)

    def label(self, query: Side) -> tuple[Step[Any], Step[Guesses]]:
        from . import baselines as _baselines

        reference = self.trial.reference
        matched = attempt(lambda: self._match(query))
        if matched.value is None:
            return Step(None), matched
        found, aligned = matched.value.found, query.expression.aligned(matched.value)
        if found.tobytes() not in self.models:
            model = attempt(lambda: _baselines.fit(self.name, reference, self.genes[found], self.trial.seed))
            self.models[found.tobytes()] = model
        model, conversion = self.models[found.tobytes()], aligned.as_log(found, like=reference.expression.log_scale)
        return model, model.then(lambda fitted: _baselines.predict(fitted, aligned, conversion))

    def _match(self, query: Side) -> Any:
        match = match_genes(query.expression.genes, self.trial.reference.expression.genes.take(self.genes))
        match.require(len(match.found), self.sweep.min_genes)
        return match
