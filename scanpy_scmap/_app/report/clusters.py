"""The query's own clusters beside the labels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

import scanpy_scmap as scm
from scanpy_scmap._anndata.given_labels import read_given_labels
from scanpy_scmap._anndata.labels import read_groups
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._expression.labels import categorical
from scanpy_scmap._groups.counts import count_pairs

from .pictures import Picture, picture

NO_CLUSTER = "(no cluster)"
_MOST_DRAWN, _N_LABELS, _LEAST_SHARE = 100, 3, 0.03


@dataclass(frozen=True)
class ClusterRow:
    """One cluster."""

    name: str
    n_cells: int
    vote: str
    agreement: float
    labels: dict[str, float]
    """Its cells' commonest labels, with their shares."""


@dataclass(frozen=True)
class Comparison:
    """All clusters."""

    column: str
    rows: list[ClusterRow]
    n_without: int
    sankey: Picture | None
    """None where there are too many to draw."""


def compare_clusters(adata: AnnData, clusters: pd.Series[Any]) -> Comparison:
    """Cells without a cluster form one more, so that every cell is shown."""
    column = str(clusters.name)
    cells = AnnData(obs=adata.obs.filter(regex=f"^{KEY}_").assign(**{column: clusters.array}), uns=dict(adata.uns))
    cells.obsm.update({name: adata.obsm[name] for name in adata.obsm if name.startswith(f"{KEY}_")})
    groups, labels = read_groups(cells, column, report=False), read_given_labels(cells, KEY)
    names = [*groups.types, NO_CLUSTER + " " * (NO_CLUSTER in groups.types)]
    codes = groups.codes % len(names)
    cells.obs[column] = categorical(codes, names)
    if cells.uns.pop(f"{column}_colors", None) is not None:
        cells.uns[f"{column}_colors"] = [*groups.colors, labels.colors[-1]]

    present, firsts = np.unique(codes, return_index=True)
    counts = count_pairs(codes, labels.codes, (len(names), len(labels.types)))[present]
    votes = scm.tl.vote(cells, column, out=True).iloc[firsts].to_numpy()  # type: ignore[union-attr]
    rows = []
    for cluster, own, (vote, agreement) in zip(present, counts, votes, strict=True):
        commonest = np.argsort(-own, kind="stable")[:_N_LABELS]
        shares = {
            labels.types[label]: share for label in commonest if (share := own[label] / own.sum()) >= _LEAST_SHARE
        }
        rows.append(ClusterRow(names[cluster], int(own.sum()), vote, agreement, shares))
    sankey = picture(scm.pl.sankey, cells, column) if len(rows) <= _MOST_DRAWN else None
    return Comparison(column, rows, int(np.sum(groups.codes < 0)), sankey)
