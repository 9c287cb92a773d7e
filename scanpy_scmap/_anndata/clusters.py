"""Clusters of cells."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd
from anndata import AnnData

from scanpy_scmap._expression.labels import categorical
from scanpy_scmap._types import Positions

from .slots import discard, field_name, for_all_cells, write_record


def clusters_column(adata: AnnData, key: str, clusters: Positions, cells: Positions | None) -> pd.Series[Any]:
    """The clusters, named from "1". Cells outside `mask_obs` have missing values."""
    codes = for_all_cells(clusters, cells, adata.n_obs)
    names = [str(number + 1) for number in range(clusters.max() + 1)]
    return pd.Series(categorical(codes, names), index=adata.obs_names, name=field_name(key, "cluster"))


def write_clusters(adata: AnnData, key: str, column: pd.Series[Any], record: Mapping[str, Any]) -> None:
    """Replace the clusters under `key`, and drop the colours of the last ones."""
    write_record(adata, key, {"clusters": dict(record)})
    adata.obs[column.name] = column.array
    discard(adata.uns, f"{column.name}_colors")
