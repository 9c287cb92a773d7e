"""Genes that the user names one by one, as for marking in a plot."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from scanpy_scmap._expression.genes import first_rows
from scanpy_scmap._messages import listing, warn

if TYPE_CHECKING:
    from collections.abc import Iterable

    from numpy.typing import NDArray

    from scanpy_scmap._expression.genes import Genes


def find_genes(genes: Genes, wanted: str | Iterable[str], *, argument: str, among: str) -> NDArray[np.intp]:
    """The positions of the genes with these names or symbols. Those that are not there get a warning."""
    names = np.array([wanted] if isinstance(wanted, str) else [str(name) for name in wanted], dtype=object)
    by_name = first_rows(genes.names, names)
    found = np.where(by_name >= 0, by_name, first_rows(pd.Index(genes.labels, dtype=object), names))
    if (found < 0).any():
        warn(f"{argument} names {listing(names[found < 0])}, not among {among}. Check the spelling and the selection.")
    return pd.unique(found[found >= 0])
