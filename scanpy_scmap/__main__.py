"""`python -m scanpy_scmap` is the `scanpy-scmap` command."""

import sys

from scanpy_scmap._app.cli import run

if __name__ == "__main__":
    sys.exit(run())
