"""The start-up that every job would repeat. The process that workers are forked from imports this, once."""

import numba
import scanpy  # noqa: F401

from . import work  # noqa: F401

# numba loads most of itself on its first call.
numba.njit(lambda: 0)()
