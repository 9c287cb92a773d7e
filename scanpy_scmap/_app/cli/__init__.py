"""The `scanpy-scmap` command."""

from __future__ import annotations

import gc
import importlib
import logging
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence

from scanpy_scmap._app.mistakes import BAD_INPUT, InputError, collecting_remarks
from scanpy_scmap._messages import controls_named, logger, one_line

from .outputs import TERMINATIONS, on_signals
from .parser import CONTROLS, OPTION_OF_FIELD, PROGRAM, build_parser

_OWN_MODULES = ("references", "demo", "serve")
_OBJECTS_PER_COLLECTION = 500_000


def run() -> int:
    """`main` in a process of its own, which need not look for garbage among its imports, or at its end."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        return main()
    finally:
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = build_parser().parse_args(argv)
    level = logger.level
    logger.setLevel(logging.WARNING if args.quiet else level)
    try:
        # Leaving by an exception lets the server delete its files.
        with controls_named(CONTROLS), on_signals(TERMINATIONS, lambda number: sys.exit(128 + number)):
            _run(args)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # as after `| head`
        sys.stdout = None
        return 1
    except BAD_INPUT as error:
        if args.debug:
            raise
        option = OPTION_OF_FIELD.get(error.field) if isinstance(error, InputError) else None
        print(f"{PROGRAM}: error: {f'{option}: ' if option else ''}{one_line(error)}", file=sys.stderr)
        return 1
    finally:
        logger.setLevel(level)
    return 0


def _run(args: Namespace) -> None:
    module = args.command if args.command in _OWN_MODULES else "file_commands"
    with collecting_remarks(lambda warning: print(f"scmap: warning: {warning}", file=sys.stderr)) as remarks:
        # Imported only now, so that no command waits for another's imports, and their warnings are dropped.
        if module == "file_commands":
            _import_anndata_alone()
        command = getattr(importlib.import_module(f"{__name__}.{module}"), f"run_{args.command}")
        args.remarks = remarks
        command(args)


def _import_anndata_alone() -> None:
    """Without dask and xarray, which files do not need, and which would double its time where they are installed."""
    hidden = {"dask", "xarray"} - sys.modules.keys()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None marks a module as missing
    try:
        importlib.import_module("anndata")
    finally:
        for name in hidden:
            del sys.modules[name]
