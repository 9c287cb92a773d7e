"""`scanpy-scmap index`."""

from __future__ import annotations

from argparse import Namespace

from scanpy_scmap._app.references import prepare
from scanpy_scmap._app.request import Indexing, InputFile, ReferenceRequest
from scanpy_scmap._files.writing import atomically, check_output, write_h5ad
from scanpy_scmap._messages import logger


def run(args: Namespace) -> None:
    """Index labelled cells, and save the index alone."""
    source = InputFile.of(args.cells, vars(args))
    check_output(args.output, (".h5ad",), source.paths, force=args.force)
    reference = ReferenceRequest(args.cells.name, source, args.groupby, field="cells")
    index = prepare(reference, Indexing(args.method, args.n_top_genes, args.jobs)).index
    with atomically(args.output, force=args.force) as draft:
        write_h5ad(index, draft)
    logger.info("Wrote %s.", args.output)
