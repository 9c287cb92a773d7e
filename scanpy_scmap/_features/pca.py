"""Genes with large loadings on chosen principal components."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from scanpy_scmap._blocks import simd
from scanpy_scmap._blocks.jit import aligned_zeros, kernel
from scanpy_scmap._blocks.rows import Block, Rows
from scanpy_scmap._blocks.threads import own_threads
from scanpy_scmap._expression.expression import Conversion
from scanpy_scmap._expression.moments import gene_moments
from scanpy_scmap._expression.normalised import Normalised, as_normalised
from scanpy_scmap._types import Array, Csr

from .eigenvectors import WIDTH, leading_eigenvectors
from .ranking import Ranking, highest_first, require_genes, spread

COMPONENTS = (2, 3)


def rank_by_loadings(data: Normalised, components: Sequence[int] = COMPONENTS) -> Ranking:
    """Sum the absolute loadings of the standardised log values. Each step of the solver is one pass over the cells."""
    expression, n_cells, n_components = data.expression, data.moments.n_cells, max(components)
    genes = data.genes & (data.moments.variance > 0)
    require_genes(genes, n_components, "pca", "varying")
    if n_cells <= n_components:
        raise ValueError(f"{n_cells} cells have no component {n_components}. Use more cells, or earlier components.")
    logged = partial(_logged, as_normalised(expression))
    moments = gene_moments(expression, logged)
    genes &= moments.variance > 0
    mean, deviation = moments.mean[genes], np.sqrt(moments.variance[genes])[:, None]

    def times_correlations(vectors: Array) -> Array:
        weights = aligned_zeros((expression.n_genes, WIDTH), np.float64)
        weights[genes, : vectors.shape[1]] = vectors / deviation
        products = sum(expression.map_rows(logged, partial(_block_products, weights)), np.zeros_like(weights))
        centred = products[genes] - n_cells * np.outer(mean, mean @ weights[genes])
        return centred[:, : vectors.shape[1]] / deviation / (n_cells - 1)

    with own_threads:  # the products are too small to gain from BLAS's threads
        loadings = leading_eigenvectors(times_correlations, len(mean), n_components)
    score = spread(np.abs(loadings[:, np.subtract(components, 1)]).sum(axis=1), genes)
    return Ranking(score, highest_first(score), data.moments.statistics)


def _logged(conversion: Conversion, block: Block) -> Rows:
    """To the base e, since standardising removes the base."""
    rows = conversion(block)
    _log1p(rows.data)
    return rows


@kernel
def _log1p(values: Array) -> None:
    for k in range(len(values)):
        values[k] = simd.log(values[k] + 1)


def _block_products(weights: Array, rows: Rows) -> Array:
    products = aligned_zeros(weights.shape, np.float64)
    _gram_times(rows.arrays, weights, products)
    return products


@kernel
def _gram_times(rows: Csr, weights: Array, products: Array) -> None:
    """Add `X.T @ X @ weights`, a cell at a time."""
    data, indices, indptr = rows
    width = np.uint64(WIDTH)
    for row in range(len(indptr) - 1):
        entries, scores = range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])), simd.repeat(0.0)
        for k in entries:
            scores = simd.add_multiple(scores, data[k], simd.load(weights, indices[k] * width))
        for k in entries:
            at = indices[k] * width
            simd.store(products, at, simd.add_multiple(simd.load(products, at), data[k], scores))
