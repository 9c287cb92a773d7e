"""What a reference is reduced to."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from scanpy_scmap._expression.genes import Genes
    from scanpy_scmap._expression.scale import Scale

METHODS = ("centroids", "cells", "markers")
"""Each is a package beside this file, with a `THRESHOLD` and a `make_labeller`."""


@dataclass(frozen=True)
class Annotation:
    """A column or an embedding, with one row for each cell."""

    values: NDArray[Any]
    """Floats, or positions in `categories` with -1 for a missing value."""
    categories: NDArray[Any] | None = None
    colors: NDArray[np.object_] | None = None


@dataclass(frozen=True)
class Cells:
    """The reference cells that a cell index keeps."""

    values: Any
    """Their log values, as a float32 CSR matrix of cells x the index's genes."""
    codes: NDArray[np.int32]
    """Their types; all 0 in an index without types."""
    names: NDArray[np.object_]
    rows: NDArray[np.intp]
    """Where they stand in `.obs` of the object that holds the index."""
    annotations: dict[str, Annotation] = field(default_factory=dict)
    """What to transfer to a query."""


@dataclass(frozen=True)
class Index:
    """Plain arrays and values, so that every kind is stored in the same way."""

    method: str
    genes: Genes
    types: NDArray[np.object_]
    colors: NDArray[np.object_]
    scale: Scale
    """The scale of the indexed values."""
    per_gene: dict[str, NDArray[Any]]
    """Float arrays with one row for each gene."""
    extra: dict[str, Any] = field(default_factory=dict)
    """Further arrays, numbers and strings."""
    cells: Cells | None = None
