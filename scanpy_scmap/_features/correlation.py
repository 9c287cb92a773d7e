"""Genes that go strongly with, or against, some other gene.

Ranks are shifted so that zeros stay zero, and so stay sparse. The genes are sorted by how often they are
detected, and a panel of them at a time is made dense and multiplied by those that follow: each pair then
costs only the non-zeros of its rarer gene.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._blocks.memory import require_memory
from scanpy_scmap._blocks.progress import with_progress
from scanpy_scmap._blocks.rows import Rows, offsets
from scanpy_scmap._blocks.threads import thread_count, thread_map
from scanpy_scmap._expression import by_gene
from scanpy_scmap._messages import logger

from .ranking import Ranking, highest_first, require_genes

if TYPE_CHECKING:
    from scanpy_scmap._expression.normalised import Normalised

Array = NDArray[Any]
Direction = Literal["both", "positive", "negative"]

_PANEL_GENES = 64
# Products are summed in float32 over this many cells, and in float64 beyond.
_RUN = 128
_WORTH_MENTIONING = 1e9


def rank_by_correlation(data: Normalised, direction: Direction = "both") -> Ranking:
    """Score each gene by its strongest positive and negative Spearman correlations."""
    varying = data.genes & (data.moments.variance > 0)
    require_genes(varying, 2, "correlation", "varying")
    if (n_bytes := require_memory_for_ranks(data)) > _WORTH_MENTIONING:
        logger.info("Correlation between genes cannot stream, and will hold %.1f GB of ranks.", n_bytes / 1e9)
    genes = np.flatnonzero(varying)
    genes = genes[np.argsort(-data.moments.n_detected[genes], kind="stable")]
    ranks, sums = _scaled_ranks(data, genes)

    strongest = np.zeros((2, len(genes)))
    starts = range(0, len(genes), _PANEL_GENES)
    panels = thread_map(partial(_strongest_with_panel, ranks, sums), starts, data.expression.matrix.n_jobs)
    for found in with_progress(panels, len(starts), "Correlating genes"):
        np.maximum(strongest, found, out=strongest)
    positive, negative = np.minimum(strongest, 1)
    score = np.full(len(varying), np.nan)
    score[genes] = {"both": positive + negative, "positive": positive, "negative": negative}[direction]
    return Ranking(score, highest_first(score), data.moments.statistics)


def require_memory_for_ranks(data: Normalised) -> float:
    """Refuse if the ranks of all non-zero values would not fit. Returns the bytes needed."""
    n_values = data.moments.n_detected[data.genes].sum()
    panels = 4 * _PANEL_GENES * data.expression.n_obs * thread_count(data.expression.matrix.n_jobs)
    n_bytes = 8 * n_values + max(by_gene.BYTES_PER_VALUE * min(n_values, by_gene.VALUES_PER_PASS), panels)
    require_memory(
        n_bytes,
        f"Correlation between genes cannot stream: the ranks of all {n_values:,.0f} non-zero values",
        "Choose fewer cells with mask_obs or fewer genes with mask, or a method other than correlation and consensus.",
    )
    return float(n_bytes)


def _scaled_ranks(data: Normalised, genes: NDArray[np.intp]) -> tuple[Rows, Array]:
    """Genes x cells, and a number for each gene: a correlation is the product of two rows, less that of two numbers."""
    n_cells, starts = data.moments.n_cells, offsets(data.moments.n_detected[genes].astype(np.int64))
    ranks = Rows(np.empty(starts[-1], np.float32), np.empty(starts[-1], np.uint32), starts, data.expression.n_obs)
    sums = np.empty(len(genes))
    ranked = by_gene.map_genes(data, genes, partial(_rank_gene, n_cells), "Ranking cells")
    for gene, (values, cells) in enumerate(ranked):
        entries = slice(starts[gene], starts[gene + 1])
        ranks.data[entries], ranks.indices[entries] = values, cells
        sums[gene] = values.sum(dtype=np.float64) / np.sqrt(n_cells)
    return ranks, sums


def _rank_gene(n_cells: int, values: Array, cells: Array) -> tuple[Array, Array]:
    ranks = np.empty(len(values), np.float32)
    _rank_above_zeros(values, values.argsort(), n_cells, ranks)
    return ranks, cells.copy()  # a view would keep its whole batch in memory


@kernel
def _rank_above_zeros(values: Array, order: Array, n_cells: int, ranks: Array) -> None:
    """Average ranks less that of the zeros, divided by the length of the centred ranks of all cells."""
    n_zeros = n_cells - len(values)
    total, squares, start = 0.0, 0.0, 0
    for stop in range(1, len(values) + 1):
        if stop == len(values) or values[order[stop]] != values[order[start]]:
            rank = (n_zeros + start + stop) / 2
            for k in range(start, stop):
                ranks[order[k]] = rank
            total, squares, start = total + (stop - start) * rank, squares + (stop - start) * rank**2, stop
    length = np.sqrt(squares - total**2 / n_cells)
    for k in range(len(ranks)):
        ranks[k] /= length


def _strongest_with_panel(ranks: Rows, sums: Array, first: int) -> Array:
    """Each gene's largest positive and negative correlation, over the pairs of a panel's gene and a later one."""
    panel, strongest = np.zeros((ranks.n_columns, _PANEL_GENES), np.float32), np.zeros((2, len(ranks)))
    _correlate((ranks.data, ranks.indices, ranks.indptr), sums, first, panel, strongest)
    return strongest


@kernel
def _correlate(ranks: tuple[Array, Array, Array], sums: Array, first: int, panel: Array, strongest: Array) -> None:
    data, cells, starts = ranks
    width = min(panel.shape[1], len(sums) - first)
    for j in range(width):
        for k in range(starts[first + j], starts[first + j + 1]):
            panel[cells[k], j] = data[k]
    products, run = np.empty(panel.shape[1]), np.empty(panel.shape[1], np.float32)
    panel_sums, panel_positive, panel_negative = sums[first:], strongest[0, first:], strongest[1, first:]
    for gene in range(first + 1, len(sums)):
        entries = slice(starts[gene], starts[gene + 1])
        _multiply(data[entries], cells[entries], panel, run, products)
        positive = negative = 0.0
        for j in range(min(width, gene - first)):
            correlation = products[j] - sums[gene] * panel_sums[j]
            positive, negative = max(positive, correlation), max(negative, -correlation)
            panel_positive[j] = max(panel_positive[j], correlation)
            panel_negative[j] = max(panel_negative[j], -correlation)
        strongest[0, gene], strongest[1, gene] = positive, negative


@kernel
def _multiply(values: Array, cells: Array, panel: Array, run: Array, products: Array) -> None:
    """One sparse gene times the panel. Four cells a step spare most loads and stores of the sums."""
    for j in range(len(products)):
        products[j] = 0
    for start in range(0, len(values), _RUN):
        stop = min(start + _RUN, len(values))
        for j in range(len(run)):
            run[j] = 0
        for k in range(start, stop - 3, 4):
            a, b, c, d = cells[k], cells[k + 1], cells[k + 2], cells[k + 3]
            s, t, u, v = values[k], values[k + 1], values[k + 2], values[k + 3]
            for j in range(len(run)):
                run[j] += s * panel[a, j] + t * panel[b, j] + u * panel[c, j] + v * panel[d, j]
        for k in range(stop - (stop - start) % 4, stop):
            a, s = cells[k], values[k]
            for j in range(len(run)):
                run[j] += s * panel[a, j]
        for j in range(len(run)):
            products[j] += run[j]
