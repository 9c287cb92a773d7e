"""What a reference is reduced to."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from scanpy_scmap._input.genes import Genes
    from scanpy_scmap._input.scale import Scale

METHODS = ("centroids", "cells", "markers")
"""Each is a package beside this file, with a `THRESHOLD` and a `make_labeller`."""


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
