"""References that have a name: the built-in ones, and the published tables."""

from __future__ import annotations

import difflib
import os
from typing import TYPE_CHECKING

import pandas as pd

from scanpy_scmap._bundled import builtin_catalogue
from scanpy_scmap._messages import control, listing

from . import published

if TYPE_CHECKING:
    from scanpy_scmap._projection.index import Index

BUILT_IN = "built-in"


def named_references() -> pd.DataFrame:
    """The built-in ones first."""
    catalogue = builtin_catalogue()
    rows = {
        name: {"collection": BUILT_IN, "species": entry["species"], "tissue": entry["tissue"]}
        | {
            "source": "; ".join(entry["studies"]),
            "types": ", ".join(own for own in entry["rows"] if own not in catalogue["outsiders"]),
            "bytes": 0,
        }
        for name, entry in catalogue["references"].items()
    }
    return (
        pd.concat([pd.DataFrame.from_dict(rows, "index"), published.published_tables()]).fillna("").rename_axis("name")
    )


def is_named(name: str) -> bool:
    """In any letter case."""
    wanted = name.strip().lower()
    return wanted in builtin_catalogue()["references"] or wanted in published.published_tables().index


def named_index(name: str, cache_dir: str | os.PathLike[str] | None = None, mirror: str | None = None) -> Index:
    """The index of that name, or an error that suggests some."""
    from scanpy_scmap._projection.builtin.library import builtin_index

    if not is_named(name):
        raise KeyError(f"No reference is called {name!r}. {suggestions(name)}")
    wanted = name.strip().lower()
    if wanted in builtin_catalogue()["references"]:
        return builtin_index(wanted)
    return published.published_index(wanted, cache_dir, mirror)


def suggestions(name: str) -> str:
    """What to say after an unknown name."""
    references, wanted = named_references(), name.strip().lower()
    described = references.index + " " + references["tissue"]
    near = [*references.index[described.str.contains(wanted, regex=False)]]
    near = near or difflib.get_close_matches(wanted, references.index)
    return (
        f"Did you mean {listing(near, 8)}? " * bool(near) + f"{control('datasets.list_references()')} lists them all."
    )
