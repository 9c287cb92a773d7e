"""Rows of a matrix that is stored by column and does not fit in memory."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from scanpy_scmap._blocks.progress import with_progress
from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._types import Array

from .source import ThreadedSource, rows_per_block

# A block is pieced together from every batch of columns, which is efficient only for large blocks.
_BLOCK_VALUES = 2**23


class TransposedSource(ThreadedSource):
    """Rewrites each batch of columns by row in a temporary folder, since any row needs every column."""

    def __init__(
        self, read_columns: Callable[[Any], Any], batches: Sequence[Any], shape: tuple[int, int], dtype: np.dtype[Any]
    ) -> None:
        self.shape, self.dtype = shape, dtype
        folder = Path(tempfile.mkdtemp(prefix="scmap-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._pieces = [
            _Piece(sparse.csr_array(read_columns(batch)), folder / str(number))
            for number, batch in enumerate(with_progress(batches, len(batches), "Turning columns into rows"))
        ]
        self.block_rows = rows_per_block(_BLOCK_VALUES, sum(piece.n_values for piece in self._pieces), shape[0])

    def read(self, rows: range | Array) -> Rows:
        first, stop = int(rows[0]), int(rows[-1]) + 1
        block = Rows.from_scipy(sparse.hstack([piece.read(first, stop) for piece in self._pieces], format="csr"))
        return block if len(block) == len(rows) else block.take(np.asarray(rows) - first)


class _Piece:
    """A CSR matrix in three files."""

    def __init__(self, x: Any, path: Path) -> None:
        self._path, self._n_columns, self.n_values = path, x.shape[1], x.nnz
        self._dtypes = {name: getattr(x, name).dtype for name in ("data", "indices", "indptr")}
        try:
            for name in self._dtypes:
                getattr(x, name).tofile(path.with_suffix(f".{name}"))
        except OSError as error:
            raise OSError(
                f"A CSC matrix on disk needs its own size in temporary space, and writing to {path.parent} failed "
                f"({error}). Set TMPDIR to a folder with room, or store the matrix as CSR."
            ) from error

    def read(self, first: int, stop: int) -> Any:
        indptr = self._range("indptr", first, stop + 1)
        data, indices = (self._range(name, int(indptr[0]), int(indptr[-1])) for name in ("data", "indices"))
        return sparse.csr_array((data, indices, indptr - indptr[0]), shape=(stop - first, self._n_columns))

    def _range(self, name: str, start: int, stop: int) -> Array:
        dtype = self._dtypes[name]
        return np.fromfile(self._path.with_suffix(f".{name}"), dtype, stop - start, offset=start * dtype.itemsize)
