"""Genes with large loadings on chosen principal components."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._blocks.threads import own_threads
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
    logged = replace(as_normalised(expression), to_base=2.0)
    moments = gene_moments(expression, logged)
    genes &= moments.variance > 0
    mean, deviation = moments.mean[genes], np.sqrt(moments.variance[genes])[:, None]

    def times_correlations(vectors: Array) -> Array:
        weights = np.zeros((expression.n_genes, WIDTH))
        weights[genes, : vectors.shape[1]] = vectors / deviation
        products = sum(expression.map_rows(logged, partial(_block_products, weights)), np.zeros_like(weights))
        centred = products[genes] - n_cells * np.outer(mean, mean @ weights[genes])
        return centred[:, : vectors.shape[1]] / deviation / (n_cells - 1)

    with own_threads:  # the products are too small to gain from BLAS's threads
        loadings = leading_eigenvectors(times_correlations, len(mean), n_components)
    score = spread(np.abs(loadings[:, np.subtract(components, 1)]).sum(axis=1), genes)
    return Ranking(score, highest_first(score), data.moments.statistics)


def _block_products(weights: Array, rows: Rows) -> Array:
    products = np.zeros_like(weights)
    _gram_times(rows.arrays, weights, products)
    return products


@kernel
def _gram_times(rows: Csr, weights: Array, products: Array) -> None:
    """Add `X.T @ X @ weights`, a cell at a time."""
    data, indices, indptr = rows
    scores = np.empty(weights.shape[1])
    for row in range(len(indptr) - 1):
        entries = range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))
        for j in range(len(scores)):
            scores[j] = 0
        for k in entries:
            value, gene = data[k], indices[k]
            for j in range(len(scores)):
                scores[j] += value * weights[gene, j]
        for k in entries:
            value, gene = data[k], indices[k]
            for j in range(len(scores)):
                products[gene, j] += value * scores[j]
