"""The choices that arguments offer, and checks on them. The command imports this, so it needs nothing slow."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any, Literal, get_args

from ._messages import control, listing

ScaleName = Literal["counts", "linear", "log"]
IndexKind = Literal["centroids", "cells", "markers"]
Flavor = Literal["paper", "bioconductor"]
DropoutSelector = Literal["linear", "m3drop", "danb"]
VariationSelector = Literal["brennecke", "danb_variance", "gini", "pca", "correlation", "consensus", "random"]

SCALES: tuple[str, ...] = get_args(ScaleName)
INDEX_KINDS: tuple[str, ...] = get_args(IndexKind)
DROPOUT_SELECTORS: tuple[str, ...] = get_args(DropoutSelector)
VARIATION_SELECTORS: tuple[str, ...] = get_args(VariationSelector)
ORIENTATIONS = ("rows", "columns")

UNNAMED = ""
"""The name of a reference that is not one of several."""


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse anything but one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name}={value!r} is unknown. Choose from: {listing(choices, 20)}.")


def check_count(name: str, value: object, *, least: int = 1) -> None:
    """Refuse anything but None or a whole number from `least` up."""
    if value is not None and (isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least):
        raise ValueError(f"{name}={value!r} must be a whole number, at least {least}.")


def check_between(name: str, value: object, low: float, high: float) -> None:
    """Refuse anything but None or a number from `low` to `high`."""
    if value is not None and not (isinstance(value, Real) and low <= float(value) <= high):
        raise ValueError(f"{name}={value!r} must be a number from {low:g} to {high:g}.")


def check_scale(scale: object, log_base: object, target_sum: object) -> None:
    """Refuse a description of values that makes no sense."""
    if scale not in (None, *SCALES):
        raise ValueError(f"scale={scale!r} is unknown. Choose 'counts', 'linear' or 'log'.")
    for name, value, floor in (("log_base", log_base, 1), ("target_sum", target_sum, 0)):
        if value is not None and not (isinstance(value, Real) and floor < float(value) < math.inf):
            raise ValueError(f"{control(name, value)} must be a number above {floor}.")
    if log_base is not None and scale not in (None, "log"):
        raise ValueError(f"{control('log_base')} applies to log values, not to {control('scale', scale)}. Keep one.")


def by_name(argument: str, value: Any, names: list[str], default: Any = None) -> dict[str, Any]:
    """The value for each of the named references. Those that a mapping leaves out get `default`."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(names, value)
    unknown = [name for name in value if name not in names]
    if unknown:
        known = f"the references are {listing(names, 20)}" if names != [UNNAMED] else "there is only one reference"
        raise KeyError(f"{argument} names {listing(unknown)}, but {known}.")
    return {name: value.get(name, default) for name in names}


def thresholds_by_name(threshold: Any, methods: Mapping[str, str]) -> dict[str, float]:
    """The thresholds that were given, for references of these kinds."""
    given = {name: value for name, value in by_name("threshold", threshold, list(methods)).items() if value is not None}
    for value in given.values():
        check_between("threshold", value, -1, 1)
    kinds = list(dict.fromkeys(methods.values()))
    if given and len(kinds) > 1 and not isinstance(threshold, Mapping):
        raise ValueError(
            f"One threshold cannot serve indexes of different kinds ({listing(kinds)}), whose similarities are on "
            f"different scales. Give it by reference, as in threshold={{{next(iter(methods))!r}: {threshold}}}."
        )
    return {name: float(value) for name, value in given.items()}
