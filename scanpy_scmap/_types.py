"""Names for the types of common arguments and arrays."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray


class Accessor(Protocol):
    """An accessor of anndata 0.13 or later, such as `A.layers["counts"]` or `A.obs["cell_type"]`."""

    @property
    def dims(self) -> Any: ...


Column: TypeAlias = str | Accessor
MatrixName: TypeAlias = str | Accessor
Mask: TypeAlias = Column | Collection[bool] | Collection[str]
Hierarchy: TypeAlias = Mapping[str, str | None] | Literal["ontology", "learned"]
Seed: TypeAlias = int | np.random.Generator


Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Vector: TypeAlias = NDArray[np.float64]
Positions: TypeAlias = NDArray[np.intp]
Flags: TypeAlias = NDArray[np.bool_]
Names: TypeAlias = NDArray[np.object_]
Csr: TypeAlias = tuple[Array, Array, Array]
"""The `data`, `indices` and `indptr` of a CSR matrix."""
