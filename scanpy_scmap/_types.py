"""Names for the types of common arguments and arrays."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray


class Accessor(Protocol):
    """An accessor of anndata, such as `A.layers["counts"]` or `A.obs["cell_type"]`."""

    @property
    def dims(self) -> Any: ...


type Column = str | Accessor
type MatrixName = str | Accessor
type Mask = Column | Collection[bool] | Collection[str]
type Hierarchy = Mapping[str, str | None] | Literal["ontology", "learned"]
type Seed = int | np.random.Generator


type Array = NDArray[Any]
type Floats = NDArray[np.floating[Any]]
type Vector = NDArray[np.float64]
type Positions = NDArray[np.intp]
type Flags = NDArray[np.bool_]
type Names = NDArray[np.object_]
type Csr = tuple[Array, Array, Array]
"""The `data`, `indices` and `indptr` of a CSR matrix."""
