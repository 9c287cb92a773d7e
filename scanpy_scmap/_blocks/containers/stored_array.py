"""Reading a range of an HDF5 or zarr array from several threads."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable
from itertools import product
from typing import Any

import h5py
import numpy as np

from scanpy_scmap._types import Array

_CUT_SHORT = "The matrix cannot be read: its file is cut short or damaged. Copy or write it again."
_GZIP, _SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE
_LEAST_GAP = 1024


class StoredArray:
    """An array on disk, of one or two dimensions."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.chunk_rows: int = array.chunks[0] if array.chunks else 1
        self._filters: list[int] = []
        self._file = array.file if isinstance(array, h5py.Dataset) else None
        if self._file is not None:
            properties = array.id.get_create_plist()
            self._filters = [properties.get_filter(i)[0] for i in range(properties.get_nfilters())]

    def read(self, start: int, stop: int) -> Array:
        """The rows from `start` up to `stop`."""
        try:
            gzipped = self._filters in ([_GZIP], [_SHUFFLE, _GZIP])
            values = self._inflate(start, stop) if gzipped else np.asarray(self._array[start:stop])
        except (OSError, RuntimeError, ValueError, zlib.error) as error:
            raise OSError(f"{_CUT_SHORT} ({error})") from error
        if len(values) != stop - start:
            raise OSError(_CUT_SHORT)
        if self._file is not None:
            refuse_if_shortened(self._file)
        return values

    def is_complete(self) -> bool:
        """Whether every chunk is there. zarr also leaves out a chunk of zeros."""
        array = self._array
        if self._file is None:
            return bool(array.nchunks_initialized == array.nchunks)
        return array.chunks is None or array.id.get_num_chunks() == sum(1 for _ in array.iter_chunks())

    def _inflate(self, start: int, stop: int) -> Array:
        """Decompress in this thread. HDF5 would do it under h5py's lock, on one core."""
        array = self._array
        chunks, dtype, others = array.chunks, array.dtype, array.shape[1:]
        values = np.empty((stop - start, *others), dtype)
        row_starts = range(start - start % chunks[0], stop if stop > start else 0, chunks[0])
        for corner in product(row_starts, *(range(0, n, step) for n, step in zip(others, chunks[1:], strict=True))):
            first, last = max(corner[0], start), min(corner[0] + chunks[0], stop)
            columns = tuple(slice(at, at + step) for at, step in zip(corner[1:], chunks[1:], strict=True))
            target = values[(slice(first - start, last - start), *columns)]
            chunk = self._chunk(corner)
            if chunk is None:
                target[...] = array[(slice(first, last), *columns)]
            else:
                target[...] = chunk[(slice(first - corner[0], last - corner[0]), *map(slice, target.shape[1:]))]
        return values

    def _chunk(self, corner: tuple[int, ...]) -> Array | None:
        """One chunk, or None for one that was never written or not compressed, which HDF5 must read."""
        array = self._array
        try:
            skipped_filters, compressed = array.id.read_direct_chunk(corner)
        except OSError, RuntimeError:
            return None
        if skipped_filters:
            return None
        n_bytes = int(np.prod(array.chunks)) * array.dtype.itemsize
        raw = np.frombuffer(zlib.decompress(compressed, bufsize=n_bytes), np.uint8)
        if _SHUFFLE in self._filters:
            raw = raw.reshape(array.dtype.itemsize, -1).T.ravel()
        return raw.view(array.dtype).reshape(array.chunks)


def refuse_if_shortened(file: h5py.File) -> None:
    """HDF5 checks a file's length when it opens it, and from then on reads zeros past the end."""
    checkable = os.name == "posix" and file.driver == "sec2" and file.mode == "r"
    if checkable and os.fstat(file.id.get_vfd_handle()).st_size < file.id.get_filesize():
        raise OSError(_CUT_SHORT)


def refuse_missing_chunks(data: Array, indices: Array, indptr: Array, is_complete: Callable[[], bool] = bool) -> None:
    """Catch a sparse matrix that lacks chunks, which both formats read as zeros without an error.

    Zeros may also be stored on purpose. They are, where the file has all its chunks or they fill some whole rows.
    """
    repeats = any(np.ptp(np.searchsorted(indptr, run, "right")) < _LEAST_GAP // 2 for run in _zero_runs(indices))
    cuts_a_row = any(not np.isin(run, indptr).all() or np.ptp(run) == len(data) for run in _zero_runs(data))
    if repeats or (cuts_a_row and not is_complete()):
        raise OSError(f"{_CUT_SHORT} (If it stores long runs of zeros on purpose, call eliminate_zeros first.)")


def _zero_runs(values: Array) -> Array:
    """The start and the end of each long run of zeros."""
    stretches = values[: len(values) - len(values) % _LEAST_GAP].reshape(-1, _LEAST_GAP)
    if stretches[stretches[:, 1] == 0].any(axis=1).all():
        return np.empty((0, 2), np.intp)
    runs = np.flatnonzero(np.diff(values == 0, prepend=False, append=False)).reshape(-1, 2)
    return runs[runs[:, 1] - runs[:, 0] >= _LEAST_GAP]
