"""Genes that correlate strongly, positively or negatively, with some other gene.

Ranks are shifted so that zeros stay zero, and so stay sparse. The genes are sorted by how often they are
detected, and a panel of them at a time is made dense and multiplied by those that follow: each pair then
costs only the non-zeros of its rarer gene. The cells are taken in bands, so that the panel stays in the cache.
"""

from __future__ import annotations

from functools import partial
from typing import Literal

import numpy as np

from scanpy_scmap._blocks import simd
from scanpy_scmap._blocks.jit import aligned_zeros, kernel
from scanpy_scmap._blocks.memory import require_memory
from scanpy_scmap._blocks.progress import with_progress
from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._expression.by_gene import map_genes, sort_each
from scanpy_scmap._expression.normalised import Normalised, as_normalised
from scanpy_scmap._expression.ranks import ranks_of_sorted, tagged
from scanpy_scmap._messages import logger
from scanpy_scmap._types import Array, Csr, Positions

from .ranking import Ranking, highest_first, require_genes

Direction = Literal["both", "positive", "negative"]

_PANEL_GENES = 4 * simd.LANES
_BAND_BITS = 11
_BAND_CELLS = 2**_BAND_BITS
_BYTES_PER_VALUE = 16  # a rank and its cell, twice while they are put into bands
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
    n_bytes = _BYTES_PER_VALUE * n_values
    require_memory(
        n_bytes,
        f"Correlation between genes cannot stream: the ranks of all {n_values:,.0f} non-zero values",
        "Choose fewer cells with mask_obs or fewer genes with mask, or a method other than correlation and consensus.",
    )
    return float(n_bytes)


def _scaled_ranks(data: Normalised, genes: Positions) -> tuple[Rows, Array]:
    """A row for each band and gene, and a number for each gene.

    A correlation is the sum over the bands of the products of two genes' rows, less the product of their numbers.
    """
    expression, n_cells = data.expression, data.moments.n_cells
    n_bands, cell_bits = -(-expression.n_obs // _BAND_CELLS), max(expression.n_obs.bit_length(), _BAND_BITS)
    keys, rank = partial(_keys, cell_bits), partial(_rank_genes, n_bands, cell_bits, n_cells)
    runs = map_genes(expression, as_normalised(expression, genes), keys, rank, "Ranking cells")
    ranks = Rows.gather(runs, len(genes) * n_bands, int(data.moments.n_detected[genes].sum()))
    sums = ranks.totals().reshape(len(genes), n_bands).sum(axis=1) / np.sqrt(n_cells)
    return ranks.take(np.arange(len(ranks)).reshape(len(genes), n_bands).T.ravel()), sums


def _keys(cell_bits: int, rows: Rows, cells: slice) -> Array:
    return tagged(rows, np.arange(cells.start, cells.stop), cell_bits)


def _rank_genes(n_bands: int, cell_bits: int, n_cells: int, keys: Array, starts: Array) -> Rows:
    """Ranks above the zeros, divided by the length of the gene's centred ranks over the cells that are not empty."""
    sort_each(keys, starts)
    ranks = ranks_of_sorted(keys, starts, n_cells, cell_bits)
    lengths = np.sqrt(np.add.reduceat(ranks**2, starts[:-1]) - np.add.reduceat(ranks, starts[:-1]) ** 2 / n_cells)
    cells = keys & np.uint64(2**cell_bits - 1)
    out = (
        np.empty(len(keys), np.float32),
        np.empty(len(keys), np.uint32),
        np.zeros(len(lengths) * n_bands + 1, np.int64),
    )
    _into_bands((ranks, cells.view(np.int64), starts), 1 / lengths, np.empty(n_bands, np.int64), out)
    return Rows(*out, _BAND_CELLS)


@kernel
def _into_bands(genes: Csr, factors: Array, next_free: Array, out: Csr) -> None:
    """Scale each gene's row, and split it into a row for each band."""
    (data, cells, starts), (out_data, out_cells, out_starts), n_bands = genes, out, len(next_free)
    for gene in range(len(factors)):
        entries, first = range(np.uint64(starts[gene]), np.uint64(starts[gene + 1])), gene * n_bands
        for k in entries:
            out_starts[first + (cells[k] >> _BAND_BITS) + 1] += 1
        for band in range(n_bands):
            next_free[band] = out_starts[first + band]
            out_starts[first + band + 1] += next_free[band]
        for k in entries:
            band = cells[k] >> _BAND_BITS
            out_data[next_free[band]], out_cells[next_free[band]] = data[k] * factors[gene], cells[k] % _BAND_CELLS
            next_free[band] += 1


def _strongest_with_panel(ranks: Rows, sums: Array, first: int) -> Array:
    """Each gene's largest positive and negative correlation, over the pairs of a panel's gene and a later one."""
    products = aligned_zeros((len(sums) - first, _PANEL_GENES), np.float32)
    panel = aligned_zeros((_BAND_CELLS, _PANEL_GENES), np.float32)
    for start in range(first, len(ranks), len(sums)):
        panel.fill(0)
        _add_products(ranks.arrays, start, panel, products)
    strongest = np.zeros((2, len(sums)))
    _note_strongest(products, sums[first:], strongest[0, first:], strongest[1, first:])
    return strongest


@kernel
def _note_strongest(products: Array, sums: Array, positive: Array, negative: Array) -> None:
    """Note each pair's correlation with both of its genes. The panel's genes are the first."""
    for gene in range(len(products)):
        for other in range(min(gene, _PANEL_GENES)):
            correlation = products[gene, other] - sums[gene] * sums[other]
            if correlation > positive[gene] or correlation > positive[other]:
                positive[gene], positive[other] = max(positive[gene], correlation), max(positive[other], correlation)
            if -correlation > negative[gene] or -correlation > negative[other]:
                negative[gene], negative[other] = max(negative[gene], -correlation), max(negative[other], -correlation)


@kernel
def _add_products(ranks: Csr, first: int, panel: Array, products: Array) -> None:
    """Make the rows from `first` on the panel's columns, and multiply them and those that follow by it."""
    data, cells, starts = ranks
    width, lanes = np.uint64(_PANEL_GENES), np.uint64(simd.LANES)
    for gene in range(len(products) if len(products) < _PANEL_GENES else _PANEL_GENES):
        for k in range(starts[first + gene], starts[first + gene + 1]):
            panel[cells[k], gene] = data[k]
    for gene in range(len(products)):
        a = b = c = d = simd.repeat(np.float32(0))
        for k in range(np.uint64(starts[first + gene]), np.uint64(starts[first + gene + 1])):
            at, value = cells[k] * width, data[k]
            a = simd.add_multiple(a, value, simd.load(panel, at))
            b = simd.add_multiple(b, value, simd.load(panel, at + lanes))
            c = simd.add_multiple(c, value, simd.load(panel, at + lanes + lanes))
            d = simd.add_multiple(d, value, simd.load(panel, at + lanes + lanes + lanes))
        at = np.uint64(gene) * width
        for part in (a, b, c, d):
            simd.store(products, at, simd.add_multiple(simd.load(products, at), np.float32(1), part))
            at += lanes
