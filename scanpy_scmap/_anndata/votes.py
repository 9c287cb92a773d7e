"""The labels of a query's clusters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.labels import UNASSIGNED, UNASSIGNED_COLOR

from .slots import discard, field, write_record
from .stored_projection import categorical

if TYPE_CHECKING:
    from collections.abc import Mapping

    import numpy as np
    from anndata import AnnData
    from numpy.typing import NDArray

    from .stored_projection import StoredProjection

_VOTE, _FRACTION, _COLORS = "vote", "vote_fraction", "vote_colors"


def vote_table(stored: StoredProjection, votes: NDArray[np.intp], fractions: NDArray[np.float64]) -> pd.DataFrame:
    """The `.obs` columns of a vote."""
    columns = {_VOTE: categorical(votes, [*stored.types, UNASSIGNED]), _FRACTION: fractions}
    return pd.DataFrame({field(stored.key, name): values for name, values in columns.items()}, stored.table.index)


def write_vote(adata: AnnData, stored: StoredProjection, table: pd.DataFrame, params: Mapping[str, Any]) -> None:
    """Replace the vote on a projection."""
    write_record(adata, stored.key, {_VOTE: {"params": dict(params)}})
    for name, column in table.items():
        adata.obs[name] = column.values
    adata.uns[field(stored.key, _COLORS)] = as_text([*stored.colors, UNASSIGNED_COLOR])


def remove_vote(adata: AnnData, key: str) -> None:
    """Remove the vote, if there is one: it was on labels that are about to change."""
    write_record(adata, key, {}, remove=[_VOTE])
    adata.uns.pop(field(key, _COLORS), None)
    for name in (field(key, _VOTE), field(key, _FRACTION)):
        discard(adata.obs, name)
