"""`scanpy-scmap annotate`."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

import scanpy_scmap as scm
from scanpy_scmap._app.annotation import annotate
from scanpy_scmap._app.request import Indexing, InputFile, ReferenceRequest, Request
from scanpy_scmap._files.formats import stem
from scanpy_scmap._files.writing import TABLE_ENDINGS, atomically, check_output, write_page
from scanpy_scmap._messages import logger


def run(args: Namespace) -> None:
    """Label the query, and write what was asked for."""
    request = _request(args)
    _check_outputs(args, request)
    annotation = annotate(request, for_report=args.report is not None)
    for path in dict.fromkeys(args.output):
        with atomically(path, force=args.force) as draft:
            annotation.save(draft)
    if args.report is not None:
        from scanpy_scmap._app.report import report_body, report_page

        with atomically(args.report, force=args.force) as draft:
            write_page(report_page(request.title, report_body(annotation, args.remarks)), draft)

    assigned = annotation.labels["scmap_reason"].isna()
    written = ", ".join(str(path) for path in (*args.output, args.report) if path)
    logger.info("Assigned %s of %s cells. Wrote %s.", f"{assigned.sum():,}", f"{len(assigned):,}", written)


def _request(args: Namespace) -> Request:
    return Request(
        args.query.name,
        InputFile.of(args.query, vars(args) | {"labels": args.query_labels}),
        _references(args),
        Indexing(args.method, args.n_top_genes, args.jobs),
        args.threshold,
        args.min_genes,
        args.batch,
        args.clusters,
    )


def _references(args: Namespace) -> tuple[ReferenceRequest, ...]:
    described = getattr(args, "of_reference", {})
    columns = {options["groupby"] for options in described.values() if "groupby" in options}
    shared_column = columns.pop() if len(columns) == 1 else None
    references = []
    for place, text in enumerate(args.reference):
        options = described.get(place, {})
        name, path = _name_and_path(text)
        source = None if path is None else InputFile.of(path, options)
        references.append(
            ReferenceRequest(name, source, options.get("groupby", shared_column), "centroid_table" in options)
        )
    return tuple(references)


def _name_and_path(text: str) -> tuple[str, Path | None]:
    """What `[NAME=]REF` means. A file comes before a published reference of the same name."""
    if Path(text).exists():
        return stem(Path(text).absolute().name), Path(text)
    name, _, path = text.partition("=")
    if name and path and Path(path).exists():
        return name, Path(path)
    if text.lower() not in scm.datasets.list_references().index:
        raise FileNotFoundError(
            f"The reference {path or text} is neither a file nor a published name. "
            "`scanpy-scmap references` lists those."
        )
    return text.lower(), None


def _check_outputs(args: Namespace, request: Request) -> None:
    sources = [request.query, *(reference.source for reference in request.references if reference.source)]
    inputs = [path for source in sources for path in source.paths]
    for path in args.output:
        check_output(path, (*TABLE_ENDINGS, ".h5ad"), inputs, force=args.force)
    if args.report is not None:
        check_output(args.report, (".html",), inputs, force=args.force)
