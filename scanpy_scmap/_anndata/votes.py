"""A vote on a projection, in the query."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd
from anndata import AnnData

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.labels import UNASSIGNED, UNASSIGNED_COLOR, categorical
from scanpy_scmap._types import Positions, Vector

from .slots import check_free, discard, field_name, read_record, write_record
from .stored_projection import StoredProjection

VOTE, _FRACTION, _COLORS = "vote", "vote_fraction", "vote_colors"


def vote_table(stored: StoredProjection, votes: Positions, fractions: Vector) -> pd.DataFrame:
    """The `.obs` columns of a vote."""
    columns = {
        VOTE: categorical(votes, [*stored.types, stored.names.get(UNASSIGNED, UNASSIGNED)]),
        _FRACTION: fractions,
    }
    return pd.DataFrame({field_name(stored.key, name): values for name, values in columns.items()}, stored.table.index)


def write_vote(adata: AnnData, stored: StoredProjection, table: pd.DataFrame, params: Mapping[str, Any]) -> None:
    """Replace the vote on a projection."""
    recorded = list(table.columns) if read_vote(adata, stored.key) else None
    check_free(adata, stored.key, [VOTE, _FRACTION], recorded=recorded, mark=_FRACTION)
    write_record(adata, stored.key, {VOTE: {"params": dict(params)}})
    for name, column in table.items():
        adata.obs[name] = column.values
    adata.uns[field_name(stored.key, _COLORS)] = as_text([*stored.colors, UNASSIGNED_COLOR])


def read_vote(adata: AnnData, key: str) -> dict[str, Any]:
    """The parameters of the vote; empty without one."""
    return dict(read_record(adata, key, VOTE).get("params", {}))


def remove_vote(adata: AnnData, key: str) -> None:
    """Remove the vote, if there is one: it was on labels that are about to change."""
    if not read_vote(adata, key):
        return
    write_record(adata, key, {}, remove=[VOTE])
    adata.uns.pop(field_name(key, _COLORS), None)
    for name in (field_name(key, VOTE), field_name(key, _FRACTION)):
        discard(adata.obs, name)
