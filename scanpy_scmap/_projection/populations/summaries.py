"""Each gene's level in groups of cells, from a sample of each group."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from scanpy_scmap._blocks.rows import positions_in
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.genes import Genes
from scanpy_scmap._expression.labels import some_of_each
from scanpy_scmap._expression.moments import add_sums, sum_by_gene
from scanpy_scmap._hierarchy.tree import Tree
from scanpy_scmap._projection.markers.cells import TOTAL, Sample
from scanpy_scmap._projection.markers.comparison import PSEUDOCOUNT
from scanpy_scmap._projection.markers.highest import best_genes
from scanpy_scmap._types import Flags, Floats, Positions

LEAST_FOLD = 2
"""A gene sets a group apart only if it is this many times higher there than in the average other."""

_LEAST_CELLS, _CELLS_OF_EACH, _MOST_NODES = 5, 200, 150
_UNINFORMATIVE = re.compile(r"RP[LS]P?\d+[AXY]?$|RPSA$|ERCC[-_.]\d", re.IGNORECASE)


def are_informative(genes: Genes) -> Flags:
    """All but ribosomal proteins and spike-ins, which differ between cells by their size and name no type."""
    return np.array([not _UNINFORMATIVE.match(str(name)) for name in genes.labels.tolist()], np.bool_)


def load_cells(query: Expression, cells: Positions) -> Sample:
    """These cells on all genes, in counts per 10,000."""
    return Sample.load(query.take(cells), query.as_shares(np.arange(query.n_genes), TOTAL))


@dataclass(frozen=True)
class Summaries:
    """Groups x genes."""

    levels: Floats
    detected: Floats
    """The share of the cells that show the gene."""
    sizes: Positions

    @classmethod
    def of(cls, sample: Sample, groups: Positions, n_groups: int) -> Summaries:
        """From each cell's group, or -1."""
        sums = np.zeros((n_groups + 1, sample.blocks[0].n_columns, 2))
        by_block = np.split(
            groups % (n_groups + 1), np.cumsum([len(rows) for rows in sample.blocks[:-1]], dtype=np.intp)
        )
        pairs = list(zip(sample.blocks, by_block, strict=True))
        for part in thread_map(lambda pair: sum_by_gene(pair[0], groups=pair[1]), pairs, sample.n_jobs):
            add_sums(sums.reshape(-1, 2), part.places, part.sums)
        sizes = np.bincount(groups + 1, minlength=n_groups + 1)[1:]
        detected, levels = (sums[:-1] / np.maximum(sizes, 1)[:, None, None]).transpose(2, 0, 1)
        return cls(levels, detected, sizes)

    def scores(self, group: int, others: Positions) -> Floats:
        """How well each gene sets a group apart from the others. One that few of its cells show counts less."""
        return prominence(self.levels[group], self.levels[others]) * np.sqrt(self.detected[group])


def prominence(levels: Floats, others: Floats) -> Floats:
    """How far each gene stands above the average of the `others`, and above their highest; 0 where it hardly does."""
    logs, theirs = np.log(levels + PSEUDOCOUNT), np.log((others if len(others) else 0 * levels[None]) + PSEUDOCOUNT)
    over_average = logs - theirs.mean(axis=0)
    return np.where(over_average > np.log(LEAST_FOLD), np.maximum(over_average + logs - theirs.max(axis=0), 1e-3), 0)


def markers_by_node(query: Expression, nodes: Positions, tree: Tree, n_genes: int) -> dict[int, Positions]:
    """The genes that set the cells at and below each node apart from those on other branches. Small nodes get none."""
    sizes = np.bincount(nodes + 1, minlength=len(tree) + 1)[1:]
    kept = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes >= _LEAST_CELLS), _MOST_NODES)]
    if len(kept) < 2:
        return {}
    groups = positions_in(kept, len(tree) + 1)[nodes]
    cells = some_of_each(groups, _CELLS_OF_EACH, np.random.default_rng(0))
    own, is_free, found = (
        Summaries.of(load_cells(query, cells), groups[cells], len(kept)),
        are_informative(query.genes),
        {},
    )
    for node in np.flatnonzero(tree.within[kept].any(axis=0)):
        inside = tree.within[kept, node]
        if (outside := ~inside & ~tree.within[node, kept]).any():
            shares = sizes[kept[inside]] / sizes[kept[inside]].sum()
            levels = np.exp(shares @ np.log(own.levels[inside] + PSEUDOCOUNT)) - PSEUDOCOUNT
            scores = prominence(levels, own.levels[outside]) * np.sqrt(shares @ own.detected[inside])
            found[int(node)] = best_genes(scores * is_free, n_genes)
    return found
