"""What a job is asked to do. This imports nothing slow, so that `--help` and the web server start at once."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

METHODS = {
    "markers": "Marker model",
    "centroids": "Centroids (scmap-cluster)",
    "cells": "Nearest cells (scmap-cell)",
}
DEFAULT_METHOD = "markers"
FOR_FILES = {
    "pass its .T": "transpose it and save it again",
    "Choose another key_added": "Rename that entry",
    "Index fewer cells with max_cells_per_type or mask_obs": "Index fewer cells",
}
"""The advice for those who bring files, in place of that for Python."""


@dataclass(frozen=True)
class InputFile:
    """A file or folder of cells, and how to read it. None leaves a matter to inference."""

    path: Path
    labels: Path | None = None
    """A table of further `.obs` columns."""
    genes_in: str | None = None
    use: str | None = None
    scale: str | None = None
    log_base: float | None = None
    gene_symbols: str | None = None

    @classmethod
    def of(cls, path: Path, options: Mapping[str, Any]) -> InputFile:
        """The file, with those of the options that say how to read it."""
        return cls(path, **{field.name: options[field.name] for field in fields(cls) if field.name in options})

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that describe this matrix to the public functions."""
        return {"use": self.use, "scale": self.scale, "log_base": self.log_base, "gene_symbols": self.gene_symbols}

    @property
    def paths(self) -> list[Path]:
        """Everything that is read."""
        return [self.path] if self.labels is None else [self.path, self.labels]


@dataclass(frozen=True)
class ReferenceRequest:
    """Labelled cells, a saved index or a table of centroids; without a `source`, the one of this name."""

    name: str
    source: InputFile | None = None
    groupby: tuple[str, ...] = ()
    """The column of cell types, or several from coarse to fine."""
    centroid_table: bool = False
    field: str = "reference"
    """The option or form field that named it, for errors."""
    groupby_field: str = "groupby"
    allows_numbers: bool = True
    """Whether numbered clusters may stand in for cell types."""
    is_private: bool = False
    """Whether its expression values must stay out of the results."""


@dataclass(frozen=True)
class Indexing:
    """How to index labelled cells."""

    method: str | None = None
    n_top_genes: int | None = None
    n_jobs: int | None = None
    hierarchy: str | Mapping[str, str] | None = None


@dataclass(frozen=True)
class Request:
    """One query to label."""

    title: str
    query: InputFile
    references: tuple[ReferenceRequest, ...]
    """Without any, built-in ones are chosen."""
    indexing: Indexing = Indexing()  # frozen
    threshold: float | None = None
    min_genes: int | None = None
    batch: str | None = None
    clusters: str | None = None
    """The query's own groups, which the report compares with the labels."""
    names: Path | None = None
    """A table of common names for the types of several references."""
    orthologues: Path | None = None
