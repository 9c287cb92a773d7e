"""CuPy's matrices, as rapids-singlecell keeps them."""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np
from cupyx.scipy import sparse

from scanpy_scmap._blocks.rows import GpuRows
from scanpy_scmap._types import Array

from .source import ThreadedSource

# Large, since each step on the GPU has a fixed cost; but every thread holds a block on the host too.
_BLOCK_VALUES, _MOST_BLOCK_ROWS = 2**24, 2**14


class GpuSource(ThreadedSource):
    """Dense or sparse. A sparse matrix of another format than CSR is copied on the GPU."""

    random_access = True

    def __init__(self, x: Any) -> None:
        self._device = (x.data if sparse.issparse(x) else x).device
        with self._device:
            self._x = x.tocsr() if sparse.issparse(x) else x
        self.shape, self.dtype = x.shape, x.dtype
        n_values = x.nnz if sparse.issparse(x) else x.size
        self.block_rows = int(np.clip(_BLOCK_VALUES * x.shape[0] // max(n_values, 1), 1, _MOST_BLOCK_ROWS))

    def read(self, rows: range | Array) -> GpuRows:
        with self._device:
            block = self._x[rows.start : rows.stop] if isinstance(rows, range) else self._x[cupy.asarray(rows)]
            # CuPy's sparse matrices hold no integers.
            return GpuRows(sparse.csr_matrix(block.astype(np.promote_types(self.dtype, np.float32), copy=False)))
