"""The one way in which kernels are compiled.

A first call waits for the compiler, which is slow on whatever allocates. So kernels fill arrays that they are given.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

from scanpy_scmap._types import Array

_CACHE_LINE = 64
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}, "no_cfunc_wrapper": True}


def kernel[F: "Callable[..., Any]"](function: F) -> F:
    """Compile for the thread pool: no GIL, none of numba's own threads, and cached on disk.

    Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
    The cache misses edits to a callee in another file, so a kernel calls only the helpers beside it, and `simd`.
    """
    try:
        return cast("F", numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # neither the package's folder nor the user's cache is writable
        return cast("F", numba.njit(**_OPTIONS)(function))


def helper[F: "Callable[..., Any]"](function: F) -> F:
    """Compile a function that only kernels can call, which is quicker."""
    return cast("F", numba.extending.register_jitable(**_OPTIONS)(function))


def read_only(array: Array) -> Array:
    """A read-only view, so that numba does not compile separately for writable and read-only input."""
    view = array.view()
    view.flags.writeable = False
    return view


def aligned_zeros(shape: tuple[int, ...], dtype: type[np.generic]) -> Array:
    """Zeros that start at a cache line. A vector that lies across two takes twice as long to load."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    start = -room.ctypes.data % _CACHE_LINE
    return room[start : start + n_bytes].view(dtype).reshape(shape)
