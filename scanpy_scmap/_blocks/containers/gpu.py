"""CuPy's matrices, as rapids-singlecell keeps them."""

from __future__ import annotations

from typing import Any

import numpy as np

from scanpy_scmap._blocks.rows import GpuRows
from scanpy_scmap._types import Array

from .source import ThreadedSource

# Large, since each step on the GPU has a fixed cost; but every thread holds a block on the host too.
_BLOCK_VALUES, _MOST_BLOCK_ROWS = 2**24, 2**14


class GpuSource(ThreadedSource):
    """Dense or sparse. A sparse matrix of another format than CSR is copied on the GPU."""

    random_access = True

    def __init__(self, x: Any) -> None:
        is_sparse = hasattr(x, "tocsr")
        self._device = (x.data if is_sparse else x).device
        with self._device:
            self._x = x.tocsr() if is_sparse else x
        self.shape, self.dtype = x.shape, x.dtype
        n_values = x.nnz if is_sparse else x.size
        self.block_rows = int(np.clip(_BLOCK_VALUES * x.shape[0] // max(n_values, 1), 1, _MOST_BLOCK_ROWS))

    def read(self, rows: range | Array) -> GpuRows:
        from cupyx.scipy.sparse import csr_matrix

        with self._device:
            block = self._x[rows.start : rows.stop] if isinstance(rows, range) else self._x[rows]
            # CuPy's sparse matrices hold no integers.
            return GpuRows(csr_matrix(block.astype(np.promote_types(self.dtype, np.float32), copy=False)))
