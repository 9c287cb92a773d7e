"""The real cells that the demo and the web page's example use. They ship inside scanpy."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from anndata import AnnData

GROUPBY = "bulk_labels"
_REFERENCE_SHARE = 0.7  # as in the paper's self-projections


def example_cells() -> AnnData:
    """700 blood cells."""
    import scanpy as sc

    return sc.datasets.pbmc68k_reduced()


def split_example() -> dict[str, AnnData]:
    """The same, split at random into a `reference` and a `query`."""
    cells = example_cells()
    in_reference = np.random.default_rng(0).permutation(cells.n_obs) < round(_REFERENCE_SHARE * cells.n_obs)
    return {"reference": cells[in_reference].copy(), "query": cells[~in_reference].copy()}
