"""Each gene's level in groups of cells, from a sample of each group."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.genes import Genes
from scanpy_scmap._expression.moments import add_sums, sum_by_gene
from scanpy_scmap._projection.markers.cells import TOTAL, Sample
from scanpy_scmap._projection.markers.comparison import PSEUDOCOUNT
from scanpy_scmap._types import Flags, Floats, Positions

LEAST_FOLD = 2
"""A gene sets a group apart only if it is this many times higher there than in the average other."""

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
