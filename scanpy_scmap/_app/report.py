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

import scanpy_scmap as scm
from scanpy_scmap._anndata.features import read_features
from scanpy_scmap._anndata.indexes import held_methods
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._expression.genes import Genes

from .annotation import LabelledQuery
from .mistakes import Remarks
from .pages import templates
from .references import dropout_genes
from .summary import outcome_of, summarise_references

_DPI = 160
# A Sankey with more groups than this on the query's side is unreadable.
_MOST_CLUSTERS = 100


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
    """Whether the labels rest on these genes."""


def report_body(annotation: LabelledQuery, remarks: Remarks) -> str:
    """The report's sections, as HTML."""
    adata, clusters = annotation.query.adata, annotation.clusters
    sankey = None
    if clusters is not None and adata.obs[clusters].nunique() <= _MOST_CLUSTERS:
        sankey = _picture(partial(scm.pl.sankey, adata, clusters))
    return templates.get_template("sections.html").render(
        n_cells=adata.n_obs,
        outcome=outcome_of(adata),
        references=summarise_references(annotation),
        clusters=clusters,
        most_clusters=_MOST_CLUSTERS,
        sankey=sankey,
        similarity=_picture(partial(scm.pl.similarity, adata)),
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
