"""Brennecke's test: genes that vary more than technical noise allows."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtrc

from scanpy_scmap._expression.normalised import Normalised
from scanpy_scmap._messages import warn
from scanpy_scmap._types import Flags, Vector

from .ranking import Ranking, highest_first, require_genes, spread

_LEAST_BIOLOGICAL_CV2 = 0.5**2
_NOISY_CV2 = 0.3
_FIT_QUANTILE = 0.8
_ENOUGH_CONTROLS = 20
_FEWEST_CONTROLS = 3


def rank_by_excess_variance(data: Normalised, spike_ins: Flags | None = None) -> Ranking:
    """Fit the squared coefficient of variation of the controls, and rank the genes by their excess over it."""
    moments, n = data.moments, data.moments.n_cells
    detected = moments.n_detected > 0
    mean, variance = moments.mean, moments.variance
    cv2 = spread(variance[detected] / mean[detected] ** 2, detected)
    controls, tested = (
        (data.genes, data.genes) if spike_ins is None else (spike_ins & detected, data.genes & ~spike_ins)
    )
    require_genes(tested, 1, "brennecke")
    fitted = _controls_to_fit(mean, cv2, controls, tested)
    a0, a1 = _fit_noise(mean[fitted], cv2[fitted])

    m = mean[tested]
    c = a0 + _LEAST_BIOLOGICAL_CV2 + a0 * _LEAST_BIOLOGICAL_CV2
    statistic = (n - 1) * variance[tested] * (1 + c / n) / (a1 * m + c * m**2)
    pval = spread(chdtrc(n - 1, np.maximum(statistic, 0)), tested)
    score = spread(cv2[tested] - a0 - a1 / m, tested)
    fit = {"a0": a0, "a1": a1, "least_fitted_mean": float(mean[fitted].min())}
    details = {"cv2": cv2} if spike_ins is None else {"cv2": cv2, "spike_in": spike_ins}
    return Ranking(score, highest_first(score), moments.statistics, fit, pval, details)


def _controls_to_fit(mean: Vector, cv2: Vector, controls: Flags, tested: Flags) -> Flags:
    """The controls that are expressed highly enough for their noise to be measured."""

    def above_quantile_of(genes: Flags) -> Flags:
        noisy = mean[genes & (cv2 > _NOISY_CV2)]
        return controls & (cv2 > 0) & (mean >= (np.quantile(noisy, _FIT_QUANTILE) if len(noisy) else np.inf))

    fitted = above_quantile_of(controls)
    if fitted.sum() < _ENOUGH_CONTROLS:
        fitted = above_quantile_of(controls | tested)
    if len(np.unique(mean[fitted])) < _FEWEST_CONTROLS:
        raise ValueError(
            f"The brennecke method fits noise to the controls with the highest means, from where genes still vary "
            f"(CV² above {_NOISY_CV2}), and found {fitted.sum()} such among {controls.sum():,} detected controls. "
            "Pass more spike_ins or none, widen mask, or choose another method."
        )
    if fitted.sum() < _ENOUGH_CONTROLS:
        warn(f"The noise curve rests on only {fitted.sum()} controls. Check it with pl.mean_variance.")
    return fitted


def _fit_noise(mean: Vector, cv2: Vector) -> tuple[float, float]:
    """`cv2 = a0 + a1 / mean`, by a gamma GLM."""
    from statsmodels.genmod.families import Gamma, links
    from statsmodels.genmod.generalized_linear_model import GLM

    family = Gamma(links.Identity())
    family.safe_links = [links.Identity]  # or it warns that fitted values might turn negative, which is checked below
    design = np.column_stack([np.ones(len(mean)), 1 / mean])
    result = GLM(cv2, design, family=family).fit()
    if not result.converged or (design @ result.params <= 0).any():
        raise ValueError(
            f"The brennecke method could not fit its noise curve to the {len(mean):,} controls with the highest "
            "means. Use more cells, other spike_ins, or another method."
        )
    a0, a1 = result.params
    return float(a0), float(a1)
