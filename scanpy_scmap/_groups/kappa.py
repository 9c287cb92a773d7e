"""Cohen's kappa between two labellings of the same cells."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.labels import UNASSIGNED, as_name
from scanpy_scmap._messages import listing, warn
from scanpy_scmap._types import Array, Flags, Names, Positions


def compare_labels(truth: ArrayLike, labels: ArrayLike) -> tuple[float, float]:
    """Kappa over the assigned cells, and the share of cells that are unassigned."""
    if isinstance(truth, pd.Series) and isinstance(labels, pd.Series):
        labels = _in_order_of(truth, labels)
    (true, true_names), (given, given_names) = _encoded(truth, "truth"), _encoded(labels, "labels")
    if len(true) != len(given):
        raise ValueError(f"truth has {len(true):,} values and labels has {len(given):,}. Pass one of each a cell.")

    compared = (true >= 0) & (given >= 0) & ~_is_unassigned(true, true_names)
    if not compared.any():
        raise ValueError("No cell has both a known type and a label. Pass the truth first, and the labels second.")
    assigned = compared & ~_is_unassigned(given, given_names)
    shared_code = pd.factorize(np.concatenate([true_names, given_names]))[0]
    true_codes, given_codes = shared_code[: len(true_names)], shared_code[len(true_names) :]
    if assigned.any() and not np.isin(given_codes, true_codes).any():
        warn(
            f"The truth ({listing(true_names, 3)}) and the labels ({listing(given_names, 3)}) have no type in "
            "common. If they name the same types differently, rename one side first."
        )
    value = cohens_kappa(true_codes[true[assigned]], given_codes[given[assigned]])
    return value, float((compared & ~assigned).sum() / compared.sum())


def cohens_kappa(first: Array, second: Array) -> float:
    """Kappa between two arrays of codes from 0, or NaN where it is undefined."""
    n_cells, n_types = len(first), max(first.max(initial=0), second.max(initial=0)) + 1
    agreeing_pairs = int(np.bincount(first, minlength=n_types) @ np.bincount(second, minlength=n_types))
    if agreeing_pairs == n_cells**2:
        return math.nan
    return (n_cells * int(np.count_nonzero(first == second)) - agreeing_pairs) / (n_cells**2 - agreeing_pairs)


def _in_order_of(truth: pd.Series[Any], labels: pd.Series[Any]) -> pd.Series[Any]:
    if truth.index.equals(labels.index) or len(truth) != len(labels) or not labels.index.is_unique:
        return labels
    return labels.reindex(truth.index) if truth.index.isin(labels.index).all() else labels


def _encoded(values: Any, argument: str) -> tuple[Positions, Names]:
    """Each cell's position among the distinct names, or -1 without a name."""
    if not pd.api.types.is_list_like(values, allow_sets=False) or getattr(values, "ndim", 1) != 1:
        raise TypeError(
            f"{argument} must hold one type a cell, such as adata.obs['cell_type'], but is a {type(values).__name__}."
        )
    codes, distinct = pd.factorize(pd.Series(values))
    names = as_text([as_name(value) for value in distinct])
    blank = np.append(np.isin(names, ("", "nan")), True)
    return np.where(blank[codes], -1, codes), names


def _is_unassigned(codes: Positions, names: Names) -> Flags:
    return np.array([name.lower() == UNASSIGNED for name in names] + [False])[codes]
