"""Genes at random: the baseline that a selector has to beat."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.normalised import summarise_normalised
from scanpy_scmap._types import Flags

from .ranking import Ranking, highest_first, require_genes


def rank_at_random(expression: Expression, allowed: Flags, rng: np.random.Generator) -> Ranking:
    """Give each detected gene a uniform score."""
    if expression.scale.is_undecided:  # only the zeros matter, so logs of an unknown base serve as they are
        expression = replace(expression, scale=replace(expression.scale, kind="linear"))
    data = summarise_normalised(expression, allowed)
    require_genes(data.genes, 1, "random")
    genes = np.flatnonzero(data.genes)
    # Drawn in the order of the names, so that a seed picks the same genes however the columns are arranged.
    by_name = genes[np.argsort(as_text(expression.genes.names[genes]).astype(str))]
    score = np.full(expression.n_genes, np.nan)
    score[by_name] = rng.random(len(genes))
    return Ranking(score, highest_first(score), data.moments.statistics)
