"""Clusters of cells."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .slots import discard, field, write_record
from .stored_projection import categorical

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData
    from numpy.typing import NDArray


def clusters_column(
    adata: AnnData, key: str, clusters: NDArray[np.intp], cells: NDArray[np.intp] | None
) -> pd.Series[Any]:
    """The clusters, named from "1". Cells outside `mask_obs` have missing values."""
    codes = np.full(adata.n_obs, -1)
    codes[slice(None) if cells is None else cells] = clusters
    names = [str(number + 1) for number in range(clusters.max() + 1)]
    return pd.Series(categorical(codes, names), index=adata.obs_names, name=field(key, "cluster"))


def write_clusters(adata: AnnData, key: str, column: pd.Series[Any], record: Mapping[str, Any]) -> None:
    """Replace the clusters under `key`, and drop the colours of the last ones."""
    write_record(adata, key, {"clusters": dict(record)})
    adata.obs[column.name] = column.array
    discard(adata.uns, f"{column.name}_colors")
