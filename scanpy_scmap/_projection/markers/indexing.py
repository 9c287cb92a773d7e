"""Reducing a reference to a few numbers for each gene and type."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import sparse

from scanpy_scmap._blocks.rows import Block, Rows, Selection
from scanpy_scmap._blocks.threads import own_threads, thread_map
from scanpy_scmap._expression.expression import Conversion, Expression
from scanpy_scmap._expression.labels import Labels
from scanpy_scmap._expression.moments import Sums, add_sums
from scanpy_scmap._expression.scale import Scale
from scanpy_scmap._messages import listing
from scanpy_scmap._projection.index import Index
from scanpy_scmap._types import Floats, Positions

from .cells import TOTAL, Sample, chunks_of_values, log_sums, logged, on_genes, weighted
from .directions import Centred, main_directions
from .highest import largest

N_FACTORS = 30
_FACTOR_CELLS, _FACTOR_GENES = 2_000, 2_000
_FULL_WEIGHT_CELLS = 20  # a smaller type has less weight in the factors


@own_threads
def build_index(expression: Expression, labels: Labels, genes: Positions, rng: np.random.Generator) -> Index:
    """Each type's mean, mean log and variance of logs from all cells, and shared factors from a sample."""
    if len(labels.types) < 2:
        raise ValueError(
            f".obs[{labels.column!r}] holds one type only, {listing(labels.types)}. Markers set types apart, so "
            "the reference needs at least two: keep its other cells in."
        )
    conversion = expression.as_shares(genes, TOTAL)
    table, sizes = np.zeros((len(labels.types) * len(genes), 3)), np.zeros(len(labels.types))
    for sums, counted in expression.map(partial(_moments, conversion, labels.codes), "Indexing cells"):
        add_sums(table, sums.places, sums.sums)
        np.add.at(sizes, counted, 1)
    if not sizes.all():
        raise ValueError(
            f"The cells labelled {listing(labels.types[sizes == 0])} express none of the {len(genes):,} genes. "
            "Remove those cells, or index more genes."
        )
    by_gene, n_jobs = np.empty((3, len(genes), len(sizes)), np.float32), expression.matrix.n_jobs
    average = partial(_average, table.reshape(len(sizes), len(genes), 3), sizes, by_gene)
    list(thread_map(average, chunks_of_values(len(genes), 4 * len(sizes)), n_jobs))
    log_means, variances, means = by_gene
    factors = _factors(
        expression, conversion, labels.codes, (log_means.T, variances.mean(axis=1, dtype=np.float64)), rng
    )
    per_gene = {
        "marker_means": means,
        "marker_log_means": log_means,
        "marker_log_variances": variances,
        "marker_factors": np.ascontiguousarray(factors, np.float32),
    }
    scale = Scale("log", log_base=np.e, target_sum=TOTAL)
    return Index("markers", expression.genes.take(genes), labels.types, labels.colors, scale, per_gene)


def _average(sums: Floats, sizes: Floats, out: Floats, genes: slice) -> None:
    """From types x genes x sums, to moments x genes x types."""
    log_means, squares, means = (sums[:, genes, column].T / sizes for column in range(3))
    for table, values in zip(out, (log_means, np.maximum(squares - log_means**2, 0), means), strict=True):
        table[genes] = values


def _moments(conversion: Conversion, codes: Positions, block: Block, cells: slice) -> tuple[Sums, Positions]:
    """The block's sums, and the types of its cells that are not empty."""
    levels, types = conversion(block), codes[cells]
    return log_sums(levels, types), types[np.diff(levels.indptr) > 0]


def _factors(
    expression: Expression,
    conversion: Conversion,
    codes: Positions,
    moments: tuple[Floats, Floats],
    rng: np.random.Generator,
) -> Floats:
    """Genes x factors, whose outer product is the main part of the covariance within types.

    Unlike the covariance's inverse, they stay valid on whichever genes a query shares.
    """
    log_means, variances = moments
    # Weighted sampling, so that every type has about as many cells as the others.
    cells = np.sort(np.argsort(rng.exponential(np.bincount(codes)[codes]))[:_FACTOR_CELLS])
    rows, codes = Rows.stack(Sample.load(expression.take(cells), conversion).blocks), codes[cells]
    weights = (np.diff(rows.indptr) > 0) / np.maximum(np.bincount(codes)[codes], _FULL_WEIGHT_CELLS)
    weights = np.sqrt(weights / max(weights.sum(), 1e-12)).astype(np.float32)
    logs, n_jobs = weighted(logged(rows), weights), expression.matrix.n_jobs
    membership = sparse.csr_array((weights, (np.arange(len(codes)), codes)), shape=(len(codes), len(log_means)))
    # The most variable genes find the directions among cells, and every gene is then projected on those.
    genes = largest(variances.astype(np.float32), _FACTOR_GENES)
    if not len(genes):
        return np.zeros((len(variances), 1))
    variable = Centred(on_genes(logs, Selection.of(genes, logs.n_columns)), membership, log_means[:, genes], n_jobs)
    return Centred(logs, membership, log_means, n_jobs).transposed_times(main_directions(variable, N_FACTORS, rng)[0])
