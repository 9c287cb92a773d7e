"""The commands that read cells from files: `annotate`, `index` and `features`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import scanpy_scmap as scm
from scanpy_scmap._app.annotation import annotate
from scanpy_scmap._app.inputs import read_data
from scanpy_scmap._app.mistakes import InputError, reporting_to
from scanpy_scmap._app.references import check_n_top_genes, prepare
from scanpy_scmap._app.request import Indexing, InputFile, ReferenceRequest, Request
from scanpy_scmap._arguments import DROPOUT_SELECTORS
from scanpy_scmap._files.cell_tables import read_pairs
from scanpy_scmap._files.formats import stem
from scanpy_scmap._files.h5ad_output import write_h5ad
from scanpy_scmap._files.named import is_named, suggestions
from scanpy_scmap._files.writing import TABLE_ENDINGS, check_output, write_page, write_table
from scanpy_scmap._messages import logger

from .outputs import write_outputs


def run_annotate(args: Namespace) -> None:
    """Label the query, and write what was asked for."""
    request = _request(args)
    _check_outputs(args, request)
    annotation = annotate(request)
    writers: dict[Path, Callable[[Path], object]] = dict.fromkeys(args.output, annotation.save)
    if args.report is not None:
        from scanpy_scmap._app.report import report_body, report_page

        writers[args.report] = partial(write_page, report_page(annotation.title, report_body(annotation, args.remarks)))
    write_outputs(writers, force=args.force)

    assigned = annotation.labels["scmap_reason"].isna()
    written = ", ".join(str(path) for path in (*args.output, args.report) if path)
    logger.info("Assigned %s of %s cells. Wrote %s.", f"{assigned.sum():,}", f"{len(assigned):,}", written)


def run_index(args: Namespace) -> None:
    """Index labelled cells, and save the index alone."""
    source = InputFile.of(args.cells, vars(args))
    check_output(args.output, (".h5ad",), source.paths, force=args.force)
    reference = ReferenceRequest(args.cells.name, source, tuple(args.groupby or ()), field="cells")
    indexing = _indexing(args)
    prepared = prepare(reference, indexing)
    check_n_top_genes(indexing, [prepared])
    write_outputs({args.output: partial(write_h5ad, prepared.index)}, force=args.force)
    logger.info("Wrote %s.", args.output)


def run_features(args: Namespace) -> None:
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
    genes = genes.sort_values("scmap_rank", kind="stable").astype({"scmap_rank": "Int64"})
    write_outputs({args.output: partial(write_table, genes, index_label="gene")}, force=args.force)
    logger.info("Wrote %s.", args.output)


def _indexing(args: Namespace) -> Indexing:
    hierarchy = args.hierarchy
    if hierarchy not in (None, "ontology", "learned"):
        if not Path(hierarchy).exists():
            raise InputError("hierarchy", f"{hierarchy} is no file. Give 'ontology', 'learned' or a table.")
        with reporting_to("hierarchy"):
            hierarchy = read_pairs(Path(hierarchy))
    return Indexing(args.method, args.n_top_genes, args.jobs, hierarchy)


def _request(args: Namespace) -> Request:
    return Request(
        args.query.name,
        InputFile.of(args.query, vars(args) | {"labels": args.query_labels}),
        _references(args),
        _indexing(args),
        args.threshold,
        args.min_genes,
        args.batch,
        args.clusters,
        args.names,
        args.orthologues,
    )


def _references(args: Namespace) -> tuple[ReferenceRequest, ...]:
    described = getattr(args, "of_reference", {})
    if described and not args.reference:
        raise ValueError(
            "Options such as --groupby describe a --reference, and none is given. Add one, or leave them out."
        )
    columns = {options["groupby"] for options in described.values() if "groupby" in options}
    shared_column = columns.pop() if len(columns) == 1 else ()
    references = []
    for place, text in enumerate(args.reference or ()):
        options = described.get(place, {})
        name, path = _name_and_path(text)
        if path is None and options.keys() - {"groupby"}:
            raise ValueError(f"{name} is a ready-made reference, which takes no options on how to read it.")
        source = None if path is None else InputFile.of(path, options)
        references.append(
            ReferenceRequest(name, source, options.get("groupby", shared_column), "centroid_table" in options)
        )
    return tuple(references)


def _name_and_path(text: str) -> tuple[str, Path | None]:
    """What `[NAME=]REF` means. A file comes before a ready-made reference of the same name."""
    if Path(text).exists():
        return stem(Path(text).absolute().name), Path(text)
    name, _, path = text.partition("=")
    if name and path and Path(path).exists():
        return name, Path(path)
    if not is_named(text):
        raise FileNotFoundError(f"The reference {path or text} is neither a file nor a name. {suggestions(text)}")
    return text.lower(), None


def _check_outputs(args: Namespace, request: Request) -> None:
    sources = [request.query, *(reference.source for reference in request.references if reference.source)]
    inputs = [path for source in sources for path in source.paths]
    inputs += [
        Path(table) for table in (args.hierarchy, args.names, args.orthologues) if table and Path(table).exists()
    ]
    for path in args.output:
        check_output(path, (*TABLE_ENDINGS, ".h5ad"), inputs, force=args.force)
    if args.report is not None:
        check_output(args.report, (".html",), inputs, force=args.force)
