"""The commands and their options. Nothing slow is imported here, so `--help` answers at once."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from scanpy_scmap._app.request import FOR_FILES, METHODS
from scanpy_scmap._app.web.limits import Limits
from scanpy_scmap._arguments import DROPOUT_SELECTORS, ORIENTATIONS, SCALES, VARIATION_SELECTORS
from scanpy_scmap._version import __version__

PROGRAM = "scanpy-scmap"
OPTION_OF_FIELD = {
    "groupby": "--groupby",
    "clusters": "--clusters",
    "method": "--method",
    "hierarchy": "--hierarchy",
    "names": "--names",
    "threshold": "--threshold",
    "n-top-genes": "--n-top-genes",
    "orthologues": "--orthologues",
    "port": "--port",
    "query-labels": "--query-labels",
    "query-genes-in": "--genes-in",
    "reference-labels": "--labels",
    "reference-genes-in": "--reference-genes-in",
    "cells-labels": "--labels",
    "cells-genes-in": "--genes-in",
}
CONTROLS = {
    "tl.annotate": "--method markers",
    "min_genes": "--min-genes",
    "batch": "--batch",
    "hierarchy": "--hierarchy",
    "names": "--names",
    "orthologues": "--orthologues",
    "datasets.list_references()": "`scanpy-scmap references`",
    "tl.annotate(adata, reference, groupby)": "--reference FILE --groupby COLUMN",
    **FOR_FILES,
    **{
        side + name: f"--{side}{name}".replace("_", "-")
        for side in ("", "reference_")
        for name in ("use", "scale", "log_base", "gene_symbols", "genes_in")
    },
}
_FILES = "h5ad, zarr, h5mu, loom, rds, RData, 10x HDF5, a 10x or STARsolo folder, or a CSV or TSV table"
_SELECTORS = (*DROPOUT_SELECTORS, *VARIATION_SELECTORS)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{PROGRAM}: error: {message} (see {self.prog} --help)\n")


class _OfReference(argparse.Action):
    """Stores a value for the latest `--reference`, or under the first if none has come yet."""

    def __call__(self, _parser: Any, namespace: Any, value: Any, _option: str | None = None) -> None:
        described = namespace.of_reference = getattr(namespace, "of_reference", {})
        place = max(len(namespace.reference or ()) - 1, 0)
        own = described.setdefault(place, {})
        if self.dest == "groupby":
            value = (*own.get("groupby", ()), value)
        own[self.dest.removeprefix("reference_")] = True if self.nargs == 0 else value


def build_parser() -> argparse.ArgumentParser:
    """The parser of the whole command."""
    parser = _Parser(prog=PROGRAM, description="Label single cells, and say unassigned where nothing fits.")
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands", metavar="COMMAND")
    for name, add_options, purpose in (
        ("annotate", _annotate, "label a query's cells, from built-in references or your own"),
        ("index", _index, "reduce labelled cells to a small index, to save or share"),
        ("features", _features, "select informative genes"),
        ("references", _references, "list the built-in and the published references"),
        ("demo", _demo, "label the blood cells that ship with scanpy, offline"),
        ("serve", _serve, "open the web page"),
    ):
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        add_options(command)
        command.add_argument("-q", "--quiet", action="store_true", help="no progress or notes; warnings still show")
        command.add_argument("--debug", action="store_true", help="show the traceback of an error")
    return parser


def _annotate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("query", type=Path, metavar="QUERY", help=_FILES)
    add("-r", "--reference", action="append", metavar="[NAME=]REF",
        help="labelled cells, a saved index or a name; may repeat (default: a built-in one that fits)")  # fmt: skip
    add("-o", "--output", type=Path, action="append", required=True, metavar="OUT",
        help="a table of labels (.csv, .tsv) or the annotated query (.h5ad); may repeat")  # fmt: skip
    add("--report", type=Path, metavar="HTML", help="also write a self-contained report")
    _indexing(parser, "default: markers, or what a saved index holds")
    add("--threshold", type=_number(float, -1, 1), metavar="X", help="the similarity from which a cell is assigned")
    add("--names", type=Path, metavar="FILE", help="a table of several references' type names and their common names")
    add("--orthologues", type=Path, metavar="FILE", help="a table of the query's genes and the reference's")
    add("--min-genes", type=_number(int, 0), metavar="N", help="refuse to label from fewer shared genes (default: 50)")
    _running(parser)

    add = parser.add_argument_group("the query").add_argument
    add("--query-labels", type=Path, metavar="FILE", help="a table of the query's cell names and clusters")
    add("--clusters", metavar="COLUMN", help="the groups that the report compares (default: leiden or the like)")
    add("--batch", metavar="COLUMN", help="samples that the marker model treats separately")
    _matrix(add)

    about = "Each of these describes the --reference before it. A --groupby that only one has serves them all."
    add = parser.add_argument_group("a reference", about).add_argument
    of_reference = {"action": _OfReference, "default": argparse.SUPPRESS}
    _labels(add, **of_reference)
    add("--centroid-table", nargs=0, help="it is a table of genes x types", **of_reference)  # type: ignore[arg-type]
    _matrix(add, "reference-", **of_reference)


def _index(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cells", type=Path, metavar="REFERENCE", help=_FILES)
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="the index (.h5ad)")
    _labels(add)
    _indexing(parser, "default: markers")
    _running(parser)
    _matrix(parser.add_argument_group("the matrix").add_argument)


def _features(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cells", type=Path, metavar="CELLS", help=_FILES)
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="a table of all genes, best first (.csv, .tsv)")
    add(
        "--method",
        choices=_SELECTORS,
        default="linear",
        metavar="NAME",
        help=f"{', '.join(_SELECTORS)} (default: linear)",
    )
    add("--n-top-genes", type=_number(int, 1), metavar="N", help="how many genes to select")
    add("--fdr", type=_number(float, 0, 1), metavar="Q", help="for a test: select by this false discovery rate")
    _running(parser)
    _matrix(parser.add_argument_group("the matrix").add_argument)


def _references(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pattern", nargs="?", default="", metavar="WORD", help="only those whose entry holds this")


def _demo(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("scmap_demo.png"), metavar="FIGURE", help="default: %(default)s")
    add("-f", "--force", action="store_true", help="replace an existing file")


def _serve(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--references", type=Path, metavar="FOLDER", help="offer the indexes, cells and centroid tables in it")
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s, this machine only)")
    add("--port", type=_number(int, 0, 65535), default=8000, help="default: %(default)s; 0 takes any free one")
    add("--allow-host", action="append", default=[], metavar="NAME", help="a further host name to answer to")
    add("--no-browser", action="store_true", help="print the address without opening it")
    add = parser.add_argument_group("limits").add_argument
    for name, kind, purpose in (
        ("workers", int, "jobs that run at once"),
        ("upload_gb", float, "the size of an upload"),
        ("unpacked_gb", float, "the size of an upload's matrices once unpacked"),
        ("memory_gb", float, "the memory of one job"),
        ("job_minutes", float, "the time that one job may run"),
        ("keep_hours", float, "how long uploads and results are kept"),
    ):
        add(f"--{name.replace('_', '-')}", type=_number(kind, 1 if kind is int else 1e-6), metavar="N",
            default=getattr(Limits, name), help=f"{purpose} (default: %(default)s)")  # fmt: skip


def _labels(add: Callable[..., object], **settings: Any) -> None:
    about = "the column with the cell types; may repeat, from coarse to fine"
    add("-g", "--groupby", metavar="COLUMN", help=about, **{"action": "append"} | settings)
    add("--labels", type=Path, metavar="FILE", help="a table of cell names and types", **settings)


def _indexing(parser: argparse.ArgumentParser, default: str) -> None:
    add = parser.add_argument
    add("--method", choices=METHODS, help=default)
    add("--hierarchy", metavar="TREE", help="levels for one column: ontology, learned, or a table of names and parents")
    add("--n-top-genes", type=_number(int, 1), metavar="N", help="genes for centroids and cells (default: 500)")


def _running(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-j", "--jobs", type=_number(int, 1), metavar="N", help="threads (default: every core)")
    parser.add_argument("-f", "--force", action="store_true", help="replace existing output files")


def _matrix(add: Callable[..., object], prefix: str = "", **settings: Any) -> None:
    add(f"--{prefix}genes-in", choices=ORIENTATIONS, help="where a table has its genes", **settings)
    add(f"--{prefix}use", metavar="MATRIX", help="X, raw or a layer's name", **settings)
    add(f"--{prefix}scale", choices=SCALES, help="what the values are (default: inferred)", **settings)
    add(f"--{prefix}log-base", type=float, metavar="BASE", help="the base of log values", **settings)
    add(f"--{prefix}gene-symbols", metavar="COLUMN", help="the .var column with gene symbols", **settings)


def _number(kind: type, least: float, most: float = math.inf) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        value = kind(text)
        if not (least <= value <= most and math.isfinite(value)):
            span = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
            raise argparse.ArgumentTypeError(f"must be {span}, not {text}")
        return value

    return number
