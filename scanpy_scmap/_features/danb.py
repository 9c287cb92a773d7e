"""The depth-adjusted negative binomial model, and the two selectors built on it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from scanpy_scmap._expression.counts import summarise_counts
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.moments import Moments
from scanpy_scmap._types import Flags, Vector

from .curves import fit_line
from .expected_zeros import ExpectedZeros, expected_zeros
from .ranking import Ranking, genes_with_some_zeros, highest_first, require_genes, spread

_SMALLEST_SIZE = 1e-10
_HIGH_MEAN = 16
_ENOUGH_HIGH_GENES = 2000


@dataclass(frozen=True)
class Danb:
    """The fitted model. Sizes are given for the genes that take part, in their order."""

    moments: Moments
    genes: Flags
    size: Vector
    intercept: float
    slope: float

    @property
    def size_trend(self) -> Vector:
        """The size that is typical of each gene's mean."""
        return np.exp(self.intercept + self.slope * np.log(self.moments.mean[self.genes]))

    @property
    def fit(self) -> dict[str, float]:
        return {"size_intercept": self.intercept, "size_slope": self.slope}

    def zeros(self) -> ExpectedZeros:
        """The zeros that the trend predicts, in the genes that take part and the cells that are not empty."""
        depths = self.moments.cell_totals[self.moments.cell_totals > 0]
        return expected_zeros(self.moments.total[self.genes] / depths.sum(), self.size_trend, depths)


def gene_sizes(moments: Moments, genes: Flags) -> Vector:
    """The negative binomial size that explains each gene's variance around its depth-adjusted means."""
    total = moments.total[genes]
    share = total / moments.cell_totals.sum()
    squared_means = share**2 * np.square(moments.cell_totals).sum()
    excess = moments.squares[genes] - 2 * share * moments.by_depth[genes] + squared_means - total
    overdispersed = excess > 0
    if not overdispersed.any():
        raise ValueError(
            "No gene varies more than Poisson counts do, so a negative binomial cannot be fitted. Check that the "
            "matrix holds counts of different cells; for residuals, pass model='poisson'."
        )
    size = squared_means / np.where(overdispersed, excess, np.inf)
    return np.maximum(np.where(overdispersed, size, 10 * size.max()), _SMALLEST_SIZE)


def fit_danb_model(expression: Expression, allowed: Flags) -> Danb:
    """Find each gene's size, and regress its log on the log mean."""
    moments = summarise_counts(expression).moments
    genes = allowed & (moments.n_detected > 0)
    require_genes(genes, 3, "danb")
    size, mean = gene_sizes(moments, genes), moments.mean[genes]
    fitted = size < size.max()
    if (mean > _HIGH_MEAN).sum() > _ENOUGH_HIGH_GENES:
        fitted &= mean > _HIGH_MEAN
    if len(np.unique(mean[fitted])) < 2:
        raise ValueError(
            f"The trend of DANB's sizes needs genes of different means that vary more than Poisson counts do, and "
            f"found {fitted.sum()} in {moments.n_cells:,} cells. Use more cells or genes, or another method."
        )
    return Danb(moments, genes, size, *fit_line(np.log(mean[fitted]), np.log(size[fitted])))


def compare_zeros(model: Danb) -> tuple[dict[str, Vector], dict[str, Vector], dict[str, float]]:
    """Observed beside expected zeros: for each gene, for each cell, and as summed squared errors."""
    moments, zeros, genes, cells = model.moments, model.zeros(), model.genes, model.moments.cell_totals > 0
    in_genes, in_cells = moments.n_cells - moments.n_detected[genes], genes.sum() - moments.cell_n_detected[cells]
    per_gene = {
        "size": model.size,
        "size_trend": model.size_trend,
        "observed_zeros": in_genes,
        "expected_zeros": zeros.by_gene,
    }
    per_cell = {"observed_zeros": spread(in_cells, cells), "expected_zeros": spread(zeros.by_cell, cells)}
    errors = {
        "gene_error": float(np.square(in_genes - zeros.by_gene).sum()),
        "cell_error": float(np.square(in_cells - zeros.by_cell).sum()),
    }
    return {name: spread(values, genes) for name, values in per_gene.items()}, per_cell, errors


def rank_by_excess_zeros(model: Danb) -> Ranking:
    """Test each gene's share of zeros against the model's, and rank by p-value and then by the excess."""
    statistics, n = model.moments.statistics, model.moments.n_cells
    genes_with_some_zeros(statistics, model.genes, n)
    observed, zeros = statistics.dropout_rate[model.genes], model.zeros()
    effect = observed - np.maximum(zeros.by_gene, 1) / n
    error = np.sqrt(zeros.variance_by_gene / n**2 + observed * (1 - observed) / n)
    with np.errstate(divide="ignore"):  # a gene with no zeros, and no chance of one, gets a p-value of 1
        pval = ndtr(-effect / error)
    order = np.flatnonzero(model.genes)[np.lexsort((-effect, pval))]
    return Ranking(spread(effect, model.genes), order, statistics, model.fit, spread(pval, model.genes))


def rank_by_size(model: Danb) -> Ranking:
    """Rank by how far a gene's size lies below the trend: a small size is a large variance."""
    score = spread(np.log(model.size / model.size_trend), model.genes)
    return Ranking(score, highest_first(-score), model.moments.statistics, model.fit)
