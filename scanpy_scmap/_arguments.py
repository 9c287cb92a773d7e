"""Checks on plain arguments."""

from __future__ import annotations

from numbers import Integral, Real
from typing import TYPE_CHECKING

from ._messages import listing

if TYPE_CHECKING:
    from collections.abc import Collection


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
