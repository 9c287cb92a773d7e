"""Why cells got their label: the genes behind the comparison with their nearest type."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from scanpy_scmap._blocks.rows import offsets, positions_in
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.genes import Genes, as_text, first_rows
from scanpy_scmap._expression.matching import GeneMatch
from scanpy_scmap._hierarchy.tree import Tree
from scanpy_scmap._types import Floats, Names, Positions

from .cells import chunks_of_values, evenly, logged, smallest
from .classifier import lead
from .comparison import PSEUDOCOUNT, Comparison, Expectations, Profiles, over_other_types, typical_levels
from .highest import largest, largest_of_each
from .levels import Contrasts
from .products import cosines
from .reference import SharedReference

LEAST_FOLDS = {"supports": 1.5, "absent": 2.0, "unexplained": 4.0}
"""The findings, and how many times a gene's level must differ to be listed."""
_SAMPLE_CELLS, _SIGNATURE_GENES = 2_000, 200
_EXPRESSED = 0.3  # a gene that stays below this level in every type counts as off
_GENES_PER_TYPE, _MOST_TYPE_GENES, _SCALE_GENES, _SURPRISING_GENES = 20, 400, 80, 100
_LEAST_SURPRISE = 0.05  # below this, a gene is merely high on the query's platform


def evidence_record(reference: SharedReference, match: GeneMatch, surprise: Floats) -> dict[str, Any]:
    """What the query keeps of the index, so that labels can be explained without the reference.

    It is shared with the query, so it holds the levels of few genes. Of the others, it names those that no type
    expresses. The genes with the highest `surprise` are those that may mark an unknown type.
    """
    is_off = reference.levels.max(axis=0) < min(_EXPRESSED, float(reference.levels.max()))
    on = np.flatnonzero(~is_off)
    surprising = largest((surprise - _LEAST_SURPRISE) * ~is_off, _SURPRISING_GENES)
    told = np.union1d(
        on[_telling_genes(reference.levels.take(on, axis=1), reference.tree, reference.n_jobs)], surprising
    )
    kept = np.flatnonzero(is_off | (positions_in(told, len(is_off)) >= 0))
    places = positions_in(reference.shared[kept], len(match.reference) + 1)[match.targets]
    symbols = {}
    if match.query.symbols is None and match.reference.symbols is not None:
        symbols["symbols"] = match.reference.symbols[match.targets[places >= 0]]
    return symbols | {
        "query_genes": as_text(match.query.names[places >= 0]),
        "shared_gene": places[places >= 0].astype(np.int32),
        "expressed": np.searchsorted(kept, told).astype(np.int32),
        "levels": reference.levels.take(told, axis=1),
    }


def _telling_genes(levels: Floats, tree: Tree, n_jobs: int | None) -> Positions:
    """Each type's markers against all others and against its nearest, each group's, and genes that set the scale."""
    lowest = levels.min(axis=0)
    logs = levels + PSEUDOCOUNT
    np.log(np.divide(logs, lowest + PSEUDOCOUNT, out=logs), out=logs)
    rivals, middle = lead(cosines(logs, n_jobs), np.arange(len(logs)))[1], logs.mean(axis=0)
    n = max(min(_GENES_PER_TYPE, _MOST_TYPE_GENES // len(logs)), 2)
    highest, next_highest = np.zeros((2, logs.shape[1]), np.float32)
    for row in logs:
        next_highest, highest = np.maximum(next_highest, np.minimum(highest, row)), np.maximum(highest, row)

    def of_types(types: slice) -> Positions:
        own = logs[types]
        over_all = own - (middle + np.where(own == highest, next_highest, highest)) / 2
        contrasts = (own - middle, n), (own - logs[rivals[types]], n // 2), (over_all, n // 2)
        return np.concatenate([largest_of_each(*contrast) for contrast in contrasts])

    chosen = list(thread_map(of_types, chunks_of_values(*logs.shape), n_jobs))
    if tree.has_levels:
        of_groups = Contrasts(tree, levels, among_siblings=True).genes[:, : n // 2]
        chosen.append(of_groups[of_groups >= 0])
    common = np.flatnonzero(lowest > 2 * PSEUDOCOUNT)
    return np.unique(np.concatenate([*chosen, evenly(common[np.argsort(lowest[common], kind="stable")], _SCALE_GENES)]))


@dataclass(frozen=True)
class Explanation:
    """Groups of cells beside their nearest types."""

    fit: Comparison
    platform: Floats
    """Types x genes: how far the cells of all other types lie from the reference."""
    names: Names

    @classmethod
    def of(
        cls,
        query: Expression,
        record: Mapping[str, Any],
        groups: list[Positions],
        others: Positions,
        nearest: Positions,
    ) -> Explanation:
        """Each group has one nearest type. The `others` show the platform effect."""
        query, levels, total = _on_recorded_genes(query, record)
        rng = np.random.default_rng(0)
        *groups, others = (rng.permutation(cells)[:_SAMPLE_CELLS] for cells in (*groups, others))
        groups += [others[nearest[others] == own] for own in np.unique(nearest[others])]
        cells, sizes = np.concatenate(groups), np.array([len(group) for group in groups])
        rows = query.take(np.sort(cells)).load(query.as_shares(np.arange(query.n_genes), total))

        shares = np.repeat(1 / sizes, sizes).astype(np.float32)
        members = sparse.csr_array((shares, np.argsort(np.argsort(cells)), offsets(sizes)))
        means, log_means = ((members @ x.to_scipy()).toarray().astype(np.float32) for x in (rows, logged(rows)))
        steps, types = members.power(2) @ smallest(rows), nearest[[g[0] for g in groups]]
        profiles = Profiles(typical_levels(means, log_means), types, steps.astype(np.float32))
        fit = Comparison(profiles, Expectations(levels, np.zeros_like(levels), _SIGNATURE_GENES))

        by_type = (types == np.arange(len(levels))[:, None]) * sizes
        n_cells = by_type.sum(axis=1)
        platform = over_other_types(by_type @ fit.residuals / np.maximum(n_cells, 1)[:, None], n_cells)
        return cls(fit, platform, query.genes.labels)

    def findings(self, group: int, runner_up: int, n_genes: int) -> pd.DataFrame:
        """The strongest genes of each finding, for one group."""
        fit, heights = self.fit, self.fit.heights[group]
        own, rivals = fit.types[group], fit.expected.levels[runner_up]
        signature, absence = fit.expected.signatures[own], np.zeros(len(self.names))
        drops = np.clip(-fit.residuals[group, signature], 0, heights)
        # A marker that is still nearer to this type's level than to the others' is only weak.
        absence[signature] = np.where(drops > heights / 2, drops, 0)
        others = np.exp(np.log(np.delete(fit.expected.levels, own, axis=0) + PSEUDOCOUNT).mean(axis=0)) - PSEUDOCOUNT
        reached, floor = np.minimum(fit.logs[group], fit.log_wanted[group]), fit.floors[group]
        contrasts = {
            "supports": [reached - np.log(others + floor), reached - np.log(rivals + floor)],
            "absent": [absence],
            "unexplained": [fit.residuals[group] - np.maximum(self.platform[own], 0)],
        }
        observed = fit.levels[group]
        per_gene = {
            "observed": observed,
            "in_type": fit.expected.levels[own],
            "in_runner_up": rivals,
            "in_others": others,
        }
        per_gene["fold_over_runner_up"], per_gene["fold_over_others"] = (observed + floor) / [
            rivals + floor,
            others + floor,
        ]
        tables = []
        for finding, strengths in contrasts.items():
            genes, strength = _strongest(np.array(strengths), np.log(LEAST_FOLDS[finding]), n_genes)
            numbers = {"fold": np.exp(strength)} | {name: values[genes] for name, values in per_gene.items()}
            table = pd.DataFrame({"finding": finding, "gene": self.names[genes], **numbers})
            tables.append(table.astype(dict.fromkeys(numbers, np.float64)))
        return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def _strongest(contrasts: Floats, least: float, n: int) -> tuple[Positions, Floats]:
    """Genes from each of the contrasts in turn, with their greatest strength, in descending order of that."""
    ranked = np.argsort(-contrasts, kind="stable")[:, :n]
    genes = pd.unique(ranked.T[least < np.take_along_axis(contrasts, ranked, axis=1).T])[:n]
    genes = genes[np.argsort(-contrasts[:, genes].max(axis=0), kind="stable")]
    return genes, contrasts[:, genes].max(axis=0)


def recorded_levels(genes: Genes, record: Mapping[str, Any]) -> Floats:
    """Types x the query's genes: the reference's levels, where the record has them, and else NaN."""
    now = first_rows(genes.names, pd.Index(record["query_genes"], dtype=object))
    columns = positions_in(record["expressed"], record["shared_gene"].max() + 1)[record["shared_gene"][now >= 0]]
    levels = np.full((len(record["levels"]), len(genes)), np.nan, np.float32)
    levels[:, now[now >= 0]] = np.where(columns >= 0, record["levels"][:, columns], 0)
    return levels


def _on_recorded_genes(query: Expression, record: Mapping[str, Any]) -> tuple[Expression, Floats, float]:
    """The query on the shared genes that it still has, the types' levels on those, and their total."""
    now = first_rows(query.genes.names, pd.Index(record["query_genes"], dtype=object))
    if (now < 0).all():
        raise ValueError("None of the genes that were projected is still in the query. Project again.")
    now, shared = now[now >= 0], record["shared_gene"][now >= 0]
    first, places = np.unique(shared, return_index=True, return_inverse=True)[1:]
    targets = np.full(query.n_genes, -1)
    targets[now] = places
    levels = recorded_levels(query.genes, record)[:, now[first]]
    match = GeneMatch(query.genes, query.genes.take(now[first]), targets)
    return query.aligned(match), levels, max(float(levels.mean(axis=0).sum()), 1)
