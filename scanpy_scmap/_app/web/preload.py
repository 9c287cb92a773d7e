"""The start-up that every job would repeat. The process that workers are forked from imports this, once."""

import importlib

try:
    for module in ("scanpy", "scanpy_scmap.tl._project", "scanpy_scmap._app.web.jobs"):
        importlib.import_module(module)
    importlib.import_module("numba").njit(lambda: 0)()  # numba loads most of itself on its first call
except KeyboardInterrupt:  # the server was stopped as soon as it began
    raise SystemExit(0) from None
