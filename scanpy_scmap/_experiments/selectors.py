"""Every selector of the package, by one name."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from scanpy_scmap import pp
from scanpy_scmap._anndata.slots import KEY, field

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from .trial import Trial

_PAPER_NAMES = {"dropout": "linear", "variable": "brennecke"}
_BY_DROPOUT = ("linear", "m3drop", "danb")
_BY_VARIATION = ("brennecke", "danb_variance", "gini", "pca", "correlation", "consensus", "random")
SELECTORS = (*_PAPER_NAMES, *_BY_DROPOUT, *_BY_VARIATION)


def ranked_genes(selector: str, trial: Trial) -> NDArray[np.intp]:
    """The reference's genes that take part in the selection, best first. The queries have no say."""
    method: Any = _PAPER_NAMES.get(selector, selector)
    reference = trial.reference
    # The choice of matrix stays with the selector, since some need counts.
    arguments: Any = reference.arguments(same_matrix=False) | {"method": method, "n_top_genes": 1}
    table: Any
    if method in _BY_DROPOUT:
        table = pp.dropout_features(reference.adata, **arguments)
    else:
        table = pp.variable_features(reference.adata, rng=trial.seed, **arguments)
    genes = reference.expression.genes.names.get_indexer(table[field(KEY, "rank")].dropna().sort_values().index)
    return np.asarray(genes[genes >= 0])
