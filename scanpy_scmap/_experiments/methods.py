"""Our selectors and indexes, and the baselines of the paper, as an experiment runs them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap import pp, tl
from scanpy_scmap._anndata.slots import KEY, field_name
from scanpy_scmap._arguments import DROPOUT_SELECTORS
from scanpy_scmap._expression.matching import match_genes
from scanpy_scmap._types import Positions

from .settings import BASELINES, PAPER_NAMES, Sweep
from .trial import Predictions, Side, Step, Trial, attempt


def ranked_genes(selector: str, trial: Trial) -> Positions:
    """The reference's genes that take part in the selection, best first. The queries are not used."""
    method: Any = PAPER_NAMES.get(selector, selector)
    reference = trial.reference
    # The choice of matrix stays with the selector, since some need counts.
    arguments: Any = reference.arguments(same_matrix=False) | {"method": method, "n_top_genes": 1}
    table: Any
    if method in DROPOUT_SELECTORS:
        table = pp.dropout_features(reference.adata, **arguments)
    else:
        table = pp.variable_features(reference.adata, rng=trial.seed, **arguments)
    genes = reference.expression.genes.names.get_indexer(table[field_name(KEY, "rank")].dropna().sort_values().index)
    return np.asarray(genes[genes >= 0])


class Predictor(Protocol):
    """A method with its reference and genes. It trains when first asked, and no more often than it must."""

    def label(self, query: Side) -> tuple[Step[Any], Step[Predictions]]:
        """The training that this query needs, and its predictions."""


def make_classifier(name: str, trial: Trial, genes: Positions, sweep: Sweep) -> Predictor:
    """The classifier of that name, on the given genes of the trial's reference."""
    return (_Baseline if name in BASELINES else _Indexed)(name, trial, genes, sweep)


@dataclass
class _Indexed:
    """Goes through the public functions, so that results and times are those that a user gets."""

    name: str
    trial: Trial
    genes: Positions
    sweep: Sweep
    index: Step[AnnData] | None = None

    def label(self, query: Side) -> tuple[Step[Any], Step[Predictions]]:
        if self.index is None:
            reference, build = self.trial.reference, getattr(tl, f"index_{self.name}")
            mask = reference.expression.genes.names[self.genes]
            arguments = {"mask": mask, "rng": self.trial.seed, **self._arguments(reference)}
            self.index = attempt(lambda: build(reference.adata, reference.known.column, **arguments))
        return self.index, self.index.then(lambda index: self._predict(index, query))

    def _arguments(self, side: Side) -> dict[str, Any]:
        return side.arguments() | ({"target_sum": None} if self.name == "markers" else {})

    def _predict(self, index: AnnData, query: Side) -> Predictions:
        sweep = self.sweep
        settings: Any = {"min_genes": sweep.min_genes, "rng": self.trial.seed}
        settings |= {"flavor": sweep.flavor} if self.name == "centroids" else {}
        # Labels at higher thresholds follow from those at the lowest.
        lowest = min(sweep.thresholds_of(self.name))
        table: Any = tl.project(query.adata, index, threshold=lowest, **settings, **self._arguments(query))
        cells = table.iloc[query.rows]
        types = pd.Index(self.trial.reference.known.types).get_indexer(cells[field_name(KEY, "label")])
        return Predictions(types, cells[field_name(KEY, "similarity")].to_numpy())


@dataclass
class _Baseline:
    """Cannot skip a gene that the query lacks, so it is trained for each set of shared genes."""

    name: str
    trial: Trial
    genes: Positions
    sweep: Sweep
    models: dict[bytes, Step[Any]] = field(default_factory=dict)

    def label(self, query: Side) -> tuple[Step[Any], Step[Predictions]]:
        from . import baselines  # scikit-learn is slow to import

        reference = self.trial.reference
        matched = attempt(lambda: self._match(query))
        if matched.value is None:
            return Step(None), matched
        found, aligned = matched.value.found, query.expression.aligned(matched.value)
        if found.tobytes() not in self.models:
            model = attempt(lambda: baselines.fit(self.name, reference, self.genes[found], self.trial.seed))
            self.models[found.tobytes()] = model
        model, conversion = self.models[found.tobytes()], aligned.as_log(found, like=reference.expression.log_scale)
        return model, model.then(lambda fitted: baselines.predict(fitted, aligned, conversion))

    def _match(self, query: Side) -> Any:
        match = match_genes(
            query.expression.genes, self.trial.reference.expression.genes.take(self.genes), as_in_r=True
        )
        match.require(len(match.found), self.sweep.min_genes)
        return match
