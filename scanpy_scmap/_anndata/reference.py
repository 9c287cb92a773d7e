"""The labelled cells of a reference."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from scanpy_scmap._arguments import check_count
from scanpy_scmap._expression.labels import read_labels

if TYPE_CHECKING:
    from anndata import AnnData

    from scanpy_scmap._expression.expression import Expression
    from scanpy_scmap._expression.labels import Labels


def labelled_cells(
    adata: AnnData,
    expression: Expression,
    groupby: object,
    *,
    max_cells_per_type: int | None = None,
    rng: int | np.random.Generator = 0,
) -> tuple[Expression, Labels]:
    """The cells that have a type, or a random few of each, and their labels."""
    check_count("max_cells_per_type", max_cells_per_type)
    labels = read_labels(adata, groupby, expression.cells)
    cells = np.flatnonzero(labels.codes >= 0)
    if max_cells_per_type is not None:
        shuffled = np.random.default_rng(rng).permutation(cells)
        by_type = shuffled[np.argsort(labels.codes[shuffled], kind="stable")]
        codes = labels.codes[by_type]
        place_in_type = np.arange(len(codes)) - np.searchsorted(codes, codes)
        cells = np.sort(by_type[place_in_type < max_cells_per_type])
    return expression.take(cells), replace(labels, codes=labels.codes[cells])
