"""`scanpy-scmap features`."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import scanpy_scmap as scm
from scanpy_scmap._app.inputs import read_data
from scanpy_scmap._app.request import InputFile
from scanpy_scmap._arguments import DROPOUT_SELECTORS
from scanpy_scmap._files.writing import TABLE_ENDINGS, atomically, check_output, write_table
from scanpy_scmap._messages import logger


def run(args: Namespace) -> None:
    """Select genes, and write every gene's row, best first."""
    source = InputFile.of(args.cells, vars(args))
    check_output(args.output, TABLE_ENDINGS, source.paths, force=args.force)
    select: Any = scm.pp.dropout_features if args.method in DROPOUT_SELECTORS else scm.pp.variable_features
    genes = select(
        read_data(source, "cells").adata,
        method=args.method,
        n_top_genes=args.n_top_genes,
        fdr=args.fdr,
        n_jobs=args.jobs,
        out=True,
        **source.options,
    )
    with atomically(args.output, force=args.force) as draft:
        write_table(genes.sort_values("scmap_rank", kind="stable").astype({"scmap_rank": "Int64"}), draft, "gene")
    logger.info("Wrote %s.", args.output)
