"""The result of a projection, in the query."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from scanpy_scmap._input.genes import as_text
from scanpy_scmap._input.labels import UNASSIGNED, UNASSIGNED_COLOR
from scanpy_scmap._projection.labelling import REASONS

from .slots import field, read_record, write_record

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData
    from numpy.typing import NDArray

    from scanpy_scmap._projection.labelling import Matches


@dataclass(frozen=True)
class Projection:
    """Matches and their threshold, with what it takes to name them."""

    matches: Matches
    threshold: float
    types: NDArray[np.object_]
    colors: NDArray[np.object_]
    cells: NDArray[np.intp] | None
    """The rows of `.obs` that were projected, where not all were."""


def labels_table(adata: AnnData, key: str, projection: Projection) -> pd.DataFrame:
    """The `.obs` columns of a projection. Cells outside `mask_obs` have missing values."""
    return pd.DataFrame(_columns(key, projection, adata.n_obs), index=adata.obs_names)


def write_projection(adata: AnnData, key: str, projection: Projection, record: Mapping[str, Any]) -> None:
    """Replace the projection under `key`, and whatever else the last one wrote."""
    written = {
        "obs": _columns(key, projection, adata.n_obs),
        "obsm": {
            field(key, name): _for_all_cells(values, projection.cells, adata.n_obs)
            for name, values in projection.matches.per_cell.items()
        },
        "uns": {
            f"{field(key, 'label')}_colors": as_text([*projection.colors, UNASSIGNED_COLOR]),
            f"{field(key, 'nearest')}_colors": projection.colors,
        },
    }
    entries = {**record, "types": projection.types, "colors": projection.colors}
    fields = {slot: as_text(list(values)) for slot, values in {**written, "entries": entries}.items() if values}
    stale = read_record(adata, key, "fields")
    write_record(adata, key, {**entries, "fields": fields}, remove=stale.get("entries", ()))
    for slot, values in written.items():
        target = getattr(adata, slot)
        for name in stale.get(slot, ()):
            if name in target and name not in values:
                del target[name]
        for name, value in values.items():
            target[name] = value


def _columns(key: str, projection: Projection, n_obs: int) -> dict[str, Any]:
    matches, types = projection.matches, projection.types
    reasons = matches.reasons(projection.threshold)

    def spread(values: NDArray[Any]) -> NDArray[Any]:
        return _for_all_cells(values, projection.cells, n_obs)

    columns = {
        "label": categorical(spread(np.where(reasons < 0, matches.nearest, len(types))), [*types, UNASSIGNED]),
        "similarity": spread(matches.similarity),
        "nearest": categorical(spread(matches.nearest), types),
        "reason": categorical(spread(reasons), REASONS),
        "ambiguous": spread(matches.ambiguous),
    }
    return {field(key, name): values for name, values in columns.items()}


def categorical(codes: NDArray[Any], names: Any) -> pd.Categorical[Any]:
    """A column that every supported anndata can save, which pandas 3's own strings are not."""
    return pd.Categorical.from_codes(codes, categories=pd.Index(as_text(names), dtype=object))


def _for_all_cells(values: NDArray[Any], cells: NDArray[np.intp] | None, n_obs: int) -> NDArray[Any]:
    if cells is None:
        return values
    everyone = np.full((n_obs, *values.shape[1:]), {"f": np.nan, "i": -1, "b": False}[values.dtype.kind], values.dtype)
    everyone[cells] = values
    return everyone
