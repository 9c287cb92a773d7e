"""Why cells got their label: the genes behind the comparison with their nearest type."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from scanpy_scmap._blocks.rows import positions_in
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.genes import as_text, first_rows
from scanpy_scmap._expression.matching import GeneMatch
from scanpy_scmap._types import Floats, Names, Positions

from .cells import Sample
from .comparison import Comparison, Expectations, Profiles
from .models import PlainModel

LEAST_FOLDS = {"supports": 1.5, "absent": 2.0, "unexplained": 4.0}
"""The findings, and how many times a gene's level must differ to be listed."""
_SAMPLE_CELLS = 2_000


def evidence_record(model: PlainModel, match: GeneMatch) -> dict[str, Any]:
    """What the query keeps of the index, so that labels can be explained without the reference."""
    matched = np.flatnonzero(match.targets >= 0)
    return {
        "query_genes": as_text(match.query.names[matched]),
        "shared_gene": np.searchsorted(match.found, match.targets[matched]).astype(np.int32),
        "expressed": model.expected.genes.astype(np.int32),
        "levels": model.expected.levels,
        "means": model.means,
    }


def explain(
    query: Expression, record: Mapping[str, Any], groups: list[Positions], others: Positions, nearest: Positions
) -> tuple[Comparison, Names]:
    """Compare groups of cells, each of one nearest type, with it. The `others` show the platform effect.

    Returns the comparison, whose first pools are the groups, and the names of its genes.
    """
    query, levels, total = _on_recorded_genes(query, record)
    rng = np.random.default_rng(0)
    *groups, others = (rng.permutation(cells)[:_SAMPLE_CELLS] for cells in (*groups, others))
    groups += [others[nearest[others] == own] for own in np.unique(nearest[others])]
    cells = np.concatenate(groups)
    group_of = np.repeat(np.arange(len(groups)), [len(group) for group in groups])[np.argsort(cells)]
    genes = np.arange(query.n_genes)
    sample = Sample.load(query.take(np.sort(cells)), query.as_shares(genes, total))
    pools = Profiles.of(sample, group_of, nearest[[group[0] for group in groups]])
    return Comparison(pools, Expectations(levels, genes)), query.genes.labels


def findings(fit: Comparison, pool: int, runner_up: int, names: Names, n_genes: int) -> pd.DataFrame:
    """The strongest genes of each finding, for one pool."""
    own, rivals = fit.pools.types[pool], fit.expected.levels[runner_up]
    absence: Floats = np.zeros(len(names))
    drops = fit.drops(corrected=False)[pool]
    # A marker that is still nearer to this type's level than to the others' is only weak.
    absence[fit.expected.signatures[own]] = np.where(drops > fit.heights[pool] / 2, drops, 0)
    strengths = {
        "supports": np.minimum(fit.logs[pool], fit.log_wanted[pool]) - np.log(rivals + fit.floors[pool]),
        "absent": absence,
        "unexplained": fit.rises()[pool],
    }
    tables = []
    for finding, strength in strengths.items():
        genes = np.argsort(-strength, kind="stable")[:n_genes]
        genes = genes[strength[genes] > np.log(LEAST_FOLDS[finding])]
        levels = {"observed": fit.levels[pool], "in_type": fit.wanted[pool], "in_runner_up": rivals}
        columns = {"gene": names[genes], "fold": np.exp(strength[genes])} | {k: v[genes] for k, v in levels.items()}
        tables.append(pd.DataFrame({"finding": finding, **columns}))
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def _on_recorded_genes(query: Expression, record: Mapping[str, Any]) -> tuple[Expression, Floats, float]:
    """The query on the shared genes that it still has, the types' levels on those, and their total."""
    now = first_rows(query.genes.names, pd.Index(record["query_genes"], dtype=object))
    if (now < 0).all():
        raise ValueError("None of the genes that were projected is still in the query. Project again.")
    now, shared = now[now >= 0], record["shared_gene"][now >= 0]
    kept, first, places = np.unique(shared, return_index=True, return_inverse=True)
    targets = np.full(query.n_genes, -1)
    targets[now] = places
    columns = positions_in(record["expressed"], len(record["means"]))[kept]
    levels = np.where(columns >= 0, record["levels"][:, columns], 0)
    match = GeneMatch(query.genes, query.genes.take(now[first]), targets)
    return query.aligned(match), levels, float(record["means"][kept].sum())
