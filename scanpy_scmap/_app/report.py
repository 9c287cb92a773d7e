"""The report: a page of its own for the command, and the body of the web service's results."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
from anndata import AnnData
from matplotlib.colors import is_color_like, to_hex

import scanpy_scmap as scm
from scanpy_scmap._anndata.features import read_features
from scanpy_scmap._anndata.indexes import held_methods
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._anndata.stored_projection import read_projection, read_projection_record
from scanpy_scmap._expression.genes import Genes
from scanpy_scmap._expression.labels import UNASSIGNED_COLOR

from .annotation import LabelledQuery
from .mistakes import Remarks
from .pages import templates
from .references import dropout_genes
from .request import METHODS

_DPI = 160
# A Sankey with more groups than this on the query's side is unreadable.
_MOST_CLUSTERS = 100
_REASONS = {
    "low_similarity": "Like none of the reference's types",
    "ambiguous": "Between two or more types",
    "no_signal": "Expresses none of the genes in use",
}


@dataclass(frozen=True)
class Picture:
    """A plot that needs no file beside the page."""

    uri: str
    width: int


@dataclass(frozen=True)
class DropoutGenes:
    """The dropout genes of a reference or of the query."""

    name: str
    curve: Picture
    genes: list[str]
    used: bool
    """Whether these genes were used for labelling."""


def report_body(annotation: LabelledQuery, remarks: Remarks) -> str:
    """The report's sections, as HTML."""
    adata, clusters = annotation.query.adata, annotation.clusters
    sankey = None
    if clusters is not None and adata.obs[clusters].nunique() <= _MOST_CLUSTERS:
        sankey = _picture(partial(scm.pl.sankey, adata, clusters))
    return templates.get_template("sections.html").render(
        n_cells=adata.n_obs,
        outcome=_outcome_of(adata),
        references=_summarise_references(annotation),
        clusters=clusters,
        most_clusters=_MOST_CLUSTERS,
        sankey=sankey,
        similarity=_picture(partial(scm.pl.similarity, adata)) if annotation.references else None,
        selections=_selections(annotation),
        remarks=remarks,
    )


def report_page(title: str, body: str) -> str:
    """One file that holds the sections, their style and their plots."""
    return templates.get_template("report.html").render(title=title, body=body)


def _selections(annotation: LabelledQuery) -> list[DropoutGenes]:
    """Those of the references. An index has no cells, so where all are indexes, the query's."""
    adata, request = annotation.query.adata, annotation.request
    selections = [
        _selection(reference.name, reference.features, used="markers" not in held_methods(reference.index, KEY))
        for reference in annotation.references.values()
        if reference.features is not None
    ]
    if not selections and (features := dropout_genes(adata, request.query, request.indexing)) is not None:
        selections.append(_selection("the query", features, used=False))
    return selections


def _selection(name: str, features: AnnData, *, used: bool) -> DropoutGenes:
    genes, _ = read_features(features, KEY)
    distinct, gene_of_row = Genes.of(features.var)
    ranked = genes.assign(label=distinct.labels[gene_of_row]).query("feature").sort_values("rank")
    return DropoutGenes(name, _picture(partial(scm.pl.dropout_curve, features)), list(ranked["label"]), used)


def _picture(plot: Callable[..., Any]) -> Picture:
    plt.switch_backend("agg")  # a job never opens a window
    figure, png = plot(show=False).figure, io.BytesIO()
    figure.savefig(png, format="png", dpi=_DPI)
    plt.close(figure)
    uri = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    return Picture(uri, round(100 * figure.get_figwidth()))


@dataclass(frozen=True)
class Share:
    """Some of the query's cells."""

    name: str
    n_cells: int
    share: float
    color: str = UNASSIGNED_COLOR
    meaning: str = ""
    depth: int = 1
    n_total: int | None = None
    """For a group: its cells, with those of all labels below it."""


@dataclass(frozen=True)
class Outcome:
    """How one set of labels divides the query."""

    types: list[Share]
    """Those that got cells, largest first, each followed by those below it."""
    empty_types: list[str]
    unassigned: Share
    reasons: list[Share]

    @property
    def assigned(self) -> float:
        """The share of cells that got a type."""
        return 1 - self.unassigned.share

    @property
    def n_found(self) -> int:
        """How many types got cells, not counting groups."""
        return sum(share.n_total is None for share in self.types)


@dataclass(frozen=True)
class ReferenceSummary:
    """One reference's results."""

    name: str
    method: str
    threshold: float
    n_matched: int
    missed: list[str]
    outcome: Outcome


def _outcome_of(adata: AnnData, key: str = KEY) -> Outcome:
    """Count the labels under `key`."""
    projection = read_projection(adata, key)
    (tree, sizes, totals), colors = projection.cells_by_node(), [*projection.colors, UNASSIGNED_COLOR]
    *shares, unassigned = (
        Share(
            name,
            int(sizes[node]),
            sizes[node] / adata.n_obs,
            to_hex(colors[node]) if is_color_like(colors[node]) else UNASSIGNED_COLOR,
            depth=int(tree.depths[node]),
            n_total=int(totals[node]) if node in tree.parents else None,
        )
        for node, name in enumerate(tree.names)
    )
    types = [shares[node] for node in tree.outline(-totals) if totals[node] and node < len(shares)]
    empty = [share.name for share in shares if not share.n_cells and share.n_total is None]
    reasons = [
        Share(reason, int(n), n / adata.n_obs, meaning=_REASONS[reason])
        for reason, n in projection.table["reason"].value_counts().items()
        if n
    ]
    return Outcome(types, empty, unassigned, reasons)


def _summarise_references(annotation: LabelledQuery) -> list[ReferenceSummary]:
    """One summary for each reference, in the order given."""
    adata, summaries = annotation.query.adata, []
    for name, reference in annotation.references.items():
        key = annotation.key_of(name)
        record = read_projection_record(adata, key)
        params, genes = record["params"], record["genes"]
        summaries.append(
            ReferenceSummary(
                reference.name,
                METHODS[params["method"]],
                params["threshold"],
                len(genes["matched"]),
                list(genes["missed"]),
                _outcome_of(adata, key),
            )
        )
    return summaries
