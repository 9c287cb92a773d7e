"""Arguments that are given once for all references, or by name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from scanpy_scmap._arguments import check_between
from scanpy_scmap._messages import listing

UNNAMED = ""
"""The name of a reference that stands alone."""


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
