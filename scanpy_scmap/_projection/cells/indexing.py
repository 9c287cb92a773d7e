"""Keeping the reference cells' features."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from scanpy_scmap._blocks.memory import require_memory
from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.labels import Labels
from scanpy_scmap._messages import control
from scanpy_scmap._projection.index import Index, IndexedCells, Transferable
from scanpy_scmap._types import Positions

_BYTES_PER_VALUE = 10  # a float32 and its gene, and a margin for the estimate
_ALWAYS_FITS = 2**28


def build_index(
    reference: Expression, labels: Labels | None, features: Positions, annotations: dict[str, Transferable]
) -> Index:
    """The log values of the features in every cell. With `labels`, every cell has one."""
    conversion = reference.as_log(features)
    if reference.n_obs * len(features) * _BYTES_PER_VALUE > _ALWAYS_FITS:
        sample = reference.sample(256).load(conversion)
        require_memory(
            len(sample.data) / len(sample) * reference.n_obs * _BYTES_PER_VALUE,
            f"An index of {reference.n_obs:,} cells on {len(features):,} genes",
            f"{control('Index fewer cells with max_cells_per_type or mask_obs')}, or fewer genes.",
        )
    blocks = reference.map_rows(conversion, _compact, "Indexing cells")
    values = sparse.csr_matrix(Rows.gather(blocks, reference.n_obs).to_scipy())
    rows = np.arange(reference.n_obs) if reference.cells is None else reference.cells
    codes = np.zeros(reference.n_obs, np.int32) if labels is None else labels.codes.astype(np.int32)
    types, colors = (as_text([]), as_text([])) if labels is None else (labels.types, labels.colors)
    cells = IndexedCells(values, codes, as_text(reference.obs_names[rows]), rows, annotations)
    return Index("cells", reference.genes.take(features), types, colors, reference.log_scale, {}, cells=cells)


def _compact(rows: Rows) -> Rows:
    values = sparse.csr_matrix(rows.to_scipy(), dtype=np.float32, copy=True)
    values.sort_indices()
    return Rows.from_scipy(values)
