"""Columns of `.obs` as cell types, groups or clusters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._arguments import check_count
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.labels import (
    MOST_TYPES,
    UNASSIGNED,
    UNASSIGNED_COLOR,
    Labels,
    as_name,
    categorical,
    default_colors,
    some_of_each,
)
from scanpy_scmap._messages import control, logger
from scanpy_scmap._types import Array, Names, Positions

from .columns import column_name, in_memory
from .slots import discard, field_name, for_all_cells, write_record


def read_labels(
    adata: AnnData, groupby: object, cells: Array | None = None, *, keep_unassigned: bool = False, report: bool = True
) -> Labels:
    """Encode a column of `.obs` for the given cells. Missing labels, `unassigned` and `unknown` get no group."""
    if isinstance(groupby, str) and groupby not in adata.obs.columns and groupby in adata.var.columns:
        raise KeyError(
            f"{groupby!r} is a column of .var, not of .obs. If the object is transposed, {control('pass its .T')}."
        )
    name = column_name(adata.obs, groupby, axis="obs", argument="groupby")
    column = pd.Categorical(in_memory(adata.obs, name))
    if len(column.categories) > MOST_TYPES or _is_continuous(column.categories):
        raise ValueError(
            f".obs[{name!r}] has {len(column.categories):,} different values, and looks like measurements or cell "
            f"names. Choose a column of cell types or clusters, with at most {MOST_TYPES:,} of them."
        )
    names = as_text([as_name(category) for category in column.categories])
    codes = column.codes if cells is None else column.codes[cells]
    sizes = np.bincount(codes.astype(np.intp) + 1, minlength=len(names) + 1)[1:]
    blank = np.isin(names, ("", "nan"))
    rejected = np.array([_is_no_type(name) and not keep_unassigned for name in names], dtype=bool)
    kept = np.flatnonzero((sizes > 0) & ~blank & ~rejected)
    if not len(kept):
        raise ValueError(f"No cell has a label in .obs[{name!r}]. Choose a column that holds cell types.")

    recode = np.full(len(names) + 1, -1)
    recode[kept], types = pd.factorize(names[kept])  # 1 and "1" become one type
    first = kept[np.unique(recode[kept], return_index=True)[1]]
    if report:
        n_missing = len(codes) - int(sizes[~blank].sum())
        _report_left_out(name, n_missing=n_missing, rejected=dict(zip(names[rejected], sizes[rejected], strict=True)))
    return Labels(name, recode[codes], as_text(types), _colors(adata, name, len(names))[first])


def labelled_cells(
    expression: Expression,
    labels: Labels,
    *,
    max_cells_per_type: int | None = None,
    rng: int | np.random.Generator = 0,
) -> tuple[Expression, Labels]:
    """The cells that have a type, or a random few of each, and their labels."""
    check_count("max_cells_per_type", max_cells_per_type)
    cells = np.flatnonzero(labels.codes >= 0)
    if max_cells_per_type is not None:
        cells = some_of_each(labels.codes, max_cells_per_type, np.random.default_rng(rng))
    return expression.take(cells), replace(labels, codes=labels.codes[cells])


def read_groups(
    adata: AnnData, column: object, *, argument: str = "groupby", cells: Positions | None = None, report: bool = True
) -> Labels:
    """Any column of `.obs`, with unassigned cells as a group of their own, in grey."""
    name = column_name(adata.obs, column, axis="obs", argument=argument)
    groups = read_labels(adata, name, cells, keep_unassigned=True, report=report)
    rejected = [group.lower() == UNASSIGNED for group in groups.types]
    return replace(groups, colors=np.where(rejected, UNASSIGNED_COLOR, groups.colors))


def has_colors(adata: AnnData, groups: Labels) -> bool:
    """Whether the colours are the object's own, and not defaults."""
    return f"{groups.column}_colors" in adata.uns


def _is_no_type(name: str) -> bool:
    """CELLxGENE's schema has `unknown` for a cell without a label, and `na` where none applies."""
    return name.strip().lower() in (UNASSIGNED, "unknown") or name == "na"


def _is_continuous(categories: pd.Index[Any]) -> bool:
    return categories.dtype.kind == "f" and len(categories) > 100 and bool((categories % 1 != 0).any())


def _colors(adata: AnnData, column: str, n_categories: int) -> Names:
    stored = adata.uns.get(f"{column}_colors")
    if stored is None or isinstance(stored, dict) or len(stored) < n_categories:
        return default_colors(n_categories)
    colors = as_text(stored)
    if all(isinstance(color, str) for color in colors):
        return colors
    from matplotlib.colors import to_hex

    return as_text([to_hex(color) for color in stored])


def _report_left_out(column: str, *, n_missing: int, rejected: Mapping[str, int]) -> None:
    parts = [f"{n_missing:,} cells without a label"] if n_missing else []
    parts += [f"{n:,} cells labelled {name!r}, which is no type" for name, n in rejected.items() if n]
    if parts:
        logger.info("Left out of .obs[%r]: %s.", column, " and ".join(parts))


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
