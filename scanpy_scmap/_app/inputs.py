"""The files of a job, and the columns that they offer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._expression.genes import Genes
from scanpy_scmap._files.cell_tables import OrientationError, attach_labels
from scanpy_scmap._files.reading import OpenFile, read_file
from scanpy_scmap._files.tables import read_text

from .mistakes import InputError, reporting_to
from .request import InputFile

_CLUSTER_WORDS = ("leiden", "louvain", "cluster")
# More distinct values than this are names or measurements, not groups to offer.
_MOST_GROUPS = 2_000


def read_data(source: InputFile, field: str, known_genes: Sequence[Genes] = ()) -> OpenFile:
    """Read cells and their labels. `known_genes` decide a table's orientation, and errors point to `field`."""
    with reporting_to(f"{field}-labels"):
        labels = None if source.labels is None else read_text(source.labels)
    with reporting_to(field):
        try:
            data = read_file(source.path, source.genes_in, known_genes, labels)
        except OrientationError as error:
            raise InputError(f"{field}-genes-in", str(error)) from error
    with reporting_to(f"{field}-labels"):
        return data if labels is None else replace(data, label_columns=attach_labels(data.adata, labels))


def group_columns(obs: pd.DataFrame) -> list[str]:
    """The columns that could hold cell types or clusters."""

    def holds_groups(column: pd.Series[Any]) -> bool:
        values = column.dropna().unique()
        is_measured = column.dtype.kind in "fiu" and (len(values) > min(200, len(column) / 2) or (values % 1).any())
        return 0 < len(values) <= _MOST_GROUPS and not is_measured

    return [str(name) for name in obs.columns if holds_groups(obs[name])]


def likely_clusters(columns: Iterable[str]) -> str | None:
    """The column whose name suggests clusters, if any."""
    own = [column for column in columns if not column.startswith(f"{KEY}_")]
    return next((column for word in _CLUSTER_WORDS for column in own if word in column.lower()), None)
