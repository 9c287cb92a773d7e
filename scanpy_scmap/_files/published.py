"""The centroid tables that the authors of scmap published."""

from __future__ import annotations

import os
from dataclasses import replace
from importlib.resources import as_file, files
from typing import TYPE_CHECKING

from scanpy_scmap._messages import control

from .tables import read_text

if TYPE_CHECKING:
    import pandas as pd

    from scanpy_scmap._projection.index import Index

SOURCE = "https://raw.githubusercontent.com/hemberg-lab/scmap-shiny/afbe588bf3b287197f544fa46a4d70f6f12a8c8c"
BY_HAND = "Get the file another way and save it as {file}, or set SCANPY_SCMAP_MIRROR to a copy of the repository."


def published_tables() -> pd.DataFrame:
    """Their listing, by name."""
    with as_file(files("scanpy_scmap").joinpath("data", "published.csv")) as path:
        return read_text(path).set_index("name").astype({"bytes": int})


def published_index(name: str, cache_dir: str | os.PathLike[str] | None = None, mirror: str | None = None) -> Index:
    """One of them, downloaded if the cache lacks it."""
    from scanpy_scmap._expression.genes import Genes
    from scanpy_scmap._expression.scale import LARGEST_LOG
    from scanpy_scmap._projection.centroids.indexing import index_from_table

    from .centroid_tables import read_centroid_table
    from .downloads import cached_download

    entry, base = published_tables().loc[name], mirror or os.environ.get("SCANPY_SCMAP_MIRROR") or SOURCE
    if not str(base).startswith(("http://", "https://")):
        raise ValueError(f"The mirror {base!r} is no http(s) address. For a folder, set SCANPY_SCMAP_CACHE.")
    url = f"{base.rstrip('/')}/{entry['path']}"
    table, var = read_centroid_table(cached_download(name, url, entry["sha256"], cache_dir, control(BY_HAND)))
    # The authors' logs are all to base 2, which medians do not show.
    is_linear = table.max(axis=None) > LARGEST_LOG or (table % 1 == 0).all(axis=None)
    index = index_from_table(table, *Genes.of(var), base=None if is_linear else 2)
    about = {"source": "hemberg-lab/scmap-shiny", "citation": entry["source"], "licence": "GPL-3.0"}
    return replace(index, about={**index.about, **about, "species": entry["species"], "tissue": entry["tissue"]})
