"""Curves for a gene's share of zeros as a function of its mean."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit

from scanpy_scmap._types import Vector

CurveName = Literal["michaelis_menten", "logistic", "exponential"]


@dataclass(frozen=True)
class MichaelisMenten:
    """`K / (K + mean)`."""

    k: float

    def __call__(self, mean: Vector) -> Vector:
        return self.k / (self.k + mean)

    def __str__(self) -> str:
        return f"Michaelis-Menten, K = {self.k:.4g}"


@dataclass(frozen=True)
class Logistic:
    """A logistic function of the log mean."""

    intercept: float
    slope: float

    def __call__(self, mean: Vector) -> Vector:
        return expit(self.intercept + self.slope * np.log(mean))

    def __str__(self) -> str:
        return f"Logistic, slope {self.slope:.3g}"


@dataclass(frozen=True)
class Exponential:
    """`exp(-rate * mean^2)`."""

    rate: float

    def __call__(self, mean: Vector) -> Vector:
        return np.exp(-self.rate * mean**2)

    def __str__(self) -> str:
        return f"Exponential, λ = {self.rate:.3g}"


def fit_michaelis_menten(mean: Vector, dropout_rate: Vector) -> MichaelisMenten:
    """By least squares."""
    from scipy.optimize import minimize_scalar

    def squared_error(log_k: float) -> float:
        return float(np.square(dropout_rate - MichaelisMenten(np.exp(log_k))(mean)).sum())

    # The error is flat far from its minimum, which a coarse search therefore brackets first.
    grid = np.arange(np.log(mean.min()) - 20, np.log(mean.max()) + 20, 2)
    start = min(grid, key=squared_error)
    best = minimize_scalar(squared_error, bounds=(start - 2, start + 2), options={"xatol": 1e-10})
    return MichaelisMenten(float(np.exp(best.x)))


def fit_logistic(mean: Vector, dropout_rate: Vector) -> Logistic:
    """By a binomial GLM."""
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    design = np.column_stack([np.ones(len(mean)), np.log(mean)])
    return Logistic(*map(float, GLM(dropout_rate, design, family=Binomial()).fit().params))


def fit_exponential(mean: Vector, dropout_rate: Vector) -> Exponential:
    """By regressing the log share of zeros on the squared mean, through the origin."""
    floor = dropout_rate[dropout_rate > 0].min() / 10
    return Exponential(float(-(mean**2 * np.log(np.maximum(dropout_rate, floor))).sum() / (mean**4).sum()))


CURVES: dict[str, Callable[[Vector, Vector], Callable[[Vector], Vector]]] = {
    "michaelis_menten": fit_michaelis_menten,
    "logistic": fit_logistic,
    "exponential": fit_exponential,
}


def fit_line(x: Vector, y: Vector) -> tuple[float, float]:
    """The intercept and slope, by least squares."""
    centred = x - x.mean()
    slope = (centred * y).sum() / (centred**2).sum()
    return float(y.mean() - slope * x.mean()), float(slope)
