"""Reducing a reference to a few numbers for each gene and type."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import sparse

from scanpy_scmap._blocks.rows import Block, Rows
from scanpy_scmap._blocks.threads import single_threaded_blas
from scanpy_scmap._expression.expression import Conversion, Expression
from scanpy_scmap._expression.labels import Labels
from scanpy_scmap._expression.moments import Sums, add_sums
from scanpy_scmap._expression.scale import Scale
from scanpy_scmap._messages import listing
from scanpy_scmap._projection.index import Index
from scanpy_scmap._types import Floats, Positions

from .cells import TOTAL, Sample, largest, log_sums, logged
from .directions import main_directions

N_FACTORS = 30
_FACTOR_CELLS, _FACTOR_GENES = 2_000, 2_000
_FULL_WEIGHT_CELLS = 20  # a smaller type has less weight in the factors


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
    averages = table.reshape(len(sizes), len(genes), 3)
    averages /= sizes[:, None, None]
    log_means, squares, means = averages.T
    squares -= log_means**2
    per_gene = {
        "marker_means": means,
        "marker_log_means": log_means,
        "marker_log_variances": np.maximum(squares, 0, out=squares),
        "marker_factors": _factors(expression, conversion, labels.codes, (log_means.T, squares.mean(axis=1)), rng),
    }
    per_gene = {name: np.ascontiguousarray(values, np.float32) for name, values in per_gene.items()}
    scale = Scale("log", log_base=np.e, target_sum=TOTAL)
    return Index("markers", expression.genes.take(genes), labels.types, labels.colors, scale, per_gene)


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
    logs = logged(rows).to_scipy()
    weights = (np.diff(rows.indptr) > 0) / np.maximum(np.bincount(codes)[codes], _FULL_WEIGHT_CELLS)
    weights = np.sqrt(weights / max(weights.sum(), 1e-12)).astype(np.float32)
    logs.data *= np.repeat(weights, np.diff(rows.indptr))
    membership = sparse.csr_array((weights, (np.arange(len(codes)), codes)), shape=(len(codes), len(log_means)))
    # The most variable genes find the directions among cells, and every gene is then projected on those.
    genes, log_means = largest(variances.astype(np.float32), _FACTOR_GENES), log_means.astype(np.float32)
    if not len(genes):
        return np.zeros((len(variances), 1))
    with single_threaded_blas:
        basis = main_directions(logs[:, genes].toarray() - membership @ log_means[:, genes], N_FACTORS, rng)[0]
        return logs.T @ basis - log_means.T @ (membership.T @ basis)
