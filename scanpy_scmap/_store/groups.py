"""Columns of `.obs` as groups to count and draw."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from scanpy_scmap._input.columns import column_name, in_memory
from scanpy_scmap._input.genes import as_text
from scanpy_scmap._input.labels import UNASSIGNED, UNASSIGNED_COLOR, read_labels
from scanpy_scmap._input.read import check_anndata
from scanpy_scmap._messages import listing

from .slots import field, read_record

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import NDArray

    from scanpy_scmap._input.labels import Labels


@dataclass(frozen=True)
class Scores:
    """Each cell's similarity in one projection."""

    labels: Labels
    nearest: NDArray[np.intp]
    """Positions in `labels.types`, or -1."""
    similarity: NDArray[np.float64]
    method: str | None
    threshold: float | None


def read_groups(
    adata: AnnData, column: object, *, argument: str = "groupby", cells: NDArray[np.intp] | None = None
) -> Labels:
    """Any column of `.obs`, with unassigned cells as a group of their own, in grey."""
    name = column_name(adata.obs, column, axis="obs", argument=argument)
    groups = read_labels(adata, name, cells, keep_unassigned=True)
    rejected = [group.lower() == UNASSIGNED for group in groups.types]
    return replace(groups, colors=np.where(rejected, UNASSIGNED_COLOR, groups.colors))


def has_colors(adata: AnnData, groups: Labels) -> bool:
    """Whether the colours are the object's own, and not defaults."""
    return f"{groups.column}_colors" in adata.uns


def read_given_labels(adata: AnnData, key: str) -> Labels:
    """A projection's labels: every category, even without cells, and unassigned last.

    Only the column is needed, so that projected objects can be concatenated first.
    """
    check_anndata(adata, "data")
    column = field(key, "label")
    if column not in adata.obs.columns:
        keys = [name.removesuffix("_nearest") for name in map(str, adata.obs.columns) if name.endswith("_nearest")]
        others = f", or pass one of these as key: {listing(keys, 10)}" if keys else ""
        raise KeyError(f"No projection is stored under {key!r}. Run tl.annotate or tl.project first{others}.")
    used = read_groups(adata, column)
    recorded = adata.uns.get(key, {}).get("types", ())  # subsetting drops the categories without cells
    categories = map(str, [*np.asarray(recorded), *pd.Categorical(in_memory(adata.obs, column)).categories])
    types = as_text([*(name for name in dict.fromkeys([*categories, *used.types]) if name != UNASSIGNED), UNASSIGNED])
    places = pd.Index(types).get_indexer(used.types)
    colors = np.full(len(types), UNASSIGNED_COLOR, object)  # those without cells are never drawn
    colors[places] = used.colors
    return replace(used, codes=np.append(places, -1)[used.codes], types=types, colors=colors)


def read_scores(adata: AnnData, key: str) -> dict[str, Scores]:
    """The projection under the name ""; or each reference's own, where they differ in kind or threshold."""
    labels, params = read_given_labels(adata, key), read_record(adata, key, "params")
    if "references" in params and (params["method"] == "mixed" or "threshold" not in params):
        return {name: read_scores(adata, field(key, name))[""] for name in params["references"]}
    nearest = read_groups(adata, field(key, "nearest"))
    codes = np.append(pd.Index(labels.types).get_indexer(nearest.types), -1)[nearest.codes]
    similarity = in_memory(adata.obs, field(key, "similarity")).to_numpy(np.float64)
    return {"": Scores(labels, codes, similarity, params.get("method"), params.get("threshold"))}
