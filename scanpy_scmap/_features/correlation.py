"""Genes that correlate strongly, positively or negatively, with some other gene.

Ranks are shifted so that zeros stay zero, and so stay sparse. The genes are sorted by how often they are
detected, and a panel of them at a time is made dense and multiplied by those that follow: each pair then
costs only the non-zeros of its rarer gene.
"""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import Literal

import numpy as np

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._blocks.memory import require_memory
from scanpy_scmap._blocks.progress import with_progress
from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._blocks.threads import thread_count, thread_map
from scanpy_scmap._expression.by_gene import BYTES_PER_PASS, map_genes
from scanpy_scmap._expression.normalised import Normalised, as_normalised
from scanpy_scmap._expression.ranks import ranks_of_sorted
from scanpy_scmap._messages import logger
from scanpy_scmap._types import Array, Positions

from .ranking import Ranking, highest_first, require_genes

Direction = Literal["both", "positive", "negative"]

_ENTRY = np.dtype([("value", np.float64), ("cell", np.uint32)])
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
    n_bytes = 8 * n_values + max(min(_ENTRY.itemsize * n_values, BYTES_PER_PASS), panels)
    require_memory(
        n_bytes,
        f"Correlation between genes cannot stream: the ranks of all {n_values:,.0f} non-zero values",
        "Choose fewer cells with mask_obs or fewer genes with mask, or a method other than correlation and consensus.",
    )
    return float(n_bytes)


def _scaled_ranks(data: Normalised, genes: Positions) -> tuple[Rows, Array]:
    """Genes x cells, and a number for each gene: a correlation is the product of two rows, less that of two numbers."""
    expression, n_cells = data.expression, data.moments.n_cells
    runs = map_genes(
        expression,
        as_normalised(expression, genes),
        _entries,
        partial(_rank_genes, expression.n_obs, n_cells),
        "Ranking cells",
        _ENTRY.itemsize,
    )
    ranks = Rows.gather(runs, len(genes), np.float32, int(data.moments.n_detected[genes].sum()))
    return ranks, ranks.totals() / np.sqrt(n_cells)


def _entries(rows: Rows, cells: slice) -> Array:
    entries = np.empty(len(rows.data), _ENTRY)
    entries["value"], entries["cell"] = (
        rows.data,
        np.repeat(np.arange(cells.start, cells.stop, dtype=np.uint32), np.diff(rows.indptr)),
    )
    return entries


def _rank_genes(n_obs: int, n_cells: int, entries: Array, starts: Array) -> Rows:
    """Ranks above the zeros, divided by the length of the gene's centred ranks over the cells that are not empty."""
    values = np.ascontiguousarray(entries["value"])
    order = np.concatenate([start + values[start:stop].argsort() for start, stop in pairwise(starts.tolist())])
    ranks = np.empty(len(values))
    ranks[order] = ranks_of_sorted(values[order].view(np.uint64), starts, n_cells, 0)
    lengths = np.sqrt(np.add.reduceat(ranks**2, starts[:-1]) - np.add.reduceat(ranks, starts[:-1]) ** 2 / n_cells)
    return Rows(ranks, entries["cell"].copy(), starts, n_obs).rescaled(1 / lengths, dtype=np.float32)


def _strongest_with_panel(ranks: Rows, sums: Array, first: int) -> Array:
    """Each gene's largest positive and negative correlation, over the pairs of a panel's gene and a later one."""
    panel, strongest = np.zeros((ranks.n_columns, _PANEL_GENES), np.float32), np.zeros((2, len(ranks)))
    _correlate(ranks.arrays, sums, first, panel, strongest)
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
    """One sparse gene times the panel. Four cells a step save most loads and stores of the sums."""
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
