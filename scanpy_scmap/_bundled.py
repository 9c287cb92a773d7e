"""The files that ship inside the package. `data/README.md` has their sources and licences."""

from __future__ import annotations

import json
from functools import cache
from importlib.resources import files
from typing import IO, Any

import pandas as pd


def open_bundled(name: str) -> IO[bytes]:
    """One of the files, to read."""
    return files(__package__).joinpath("data", name).open("rb")


@cache
def builtin_catalogue() -> dict[str, Any]:
    """The built-in `references` by name, their `version`, and what is known of their types."""
    with open_bundled("references.json") as file:
        return json.load(file)


def bundled_table(name: str) -> pd.DataFrame:
    """One of the compressed tables, with "" for empty fields."""
    with open_bundled(f"{name}.csv.xz") as file:
        return pd.read_csv(file, compression="xz", na_filter=False)
