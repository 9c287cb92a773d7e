"""The real cells that the demo and the web page's example use. They ship inside scanpy."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anndata import AnnData

GROUPBY = "bulk_labels"


def example_cells() -> AnnData:
    """700 blood cells."""
    import scanpy as sc

    return sc.datasets.pbmc68k_reduced()
