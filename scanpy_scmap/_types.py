"""Names for the arguments that the public functions share."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np


class Accessor(Protocol):
    """An accessor of anndata 0.13 or later, such as `A.layers["counts"]` or `A.obs["cell_type"]`."""

    @property
    def dims(self) -> Any: ...


Column: TypeAlias = str | Accessor
MatrixName: TypeAlias = str | Accessor
Mask: TypeAlias = Column | Collection[bool] | Collection[str]
ScaleName: TypeAlias = Literal["counts", "linear", "log"]
Seed: TypeAlias = int | np.random.Generator
