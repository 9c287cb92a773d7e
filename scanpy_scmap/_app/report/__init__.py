"""The report: a page of its own for the command, and the body of the web service's results."""

from __future__ import annotations

from datetime import UTC, datetime

import scanpy_scmap as scm
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._anndata.stored_projection import read_projection
from scanpy_scmap._app.annotation import LabelledQuery
from scanpy_scmap._app.mistakes import Remarks
from scanpy_scmap._app.pages import templates

from .clusters import compare_clusters
from .maps import draw_map
from .pictures import picture
from .sources import describe_references, library_versions
from .types import outcome_of


def report_body(labelled: LabelledQuery, remarks: Remarks) -> str:
    """The report's sections, as HTML. The query gains its unknown populations."""
    adata = labelled.query.adata
    scm.tl.find_unknown(adata)
    stored, unknown = read_projection(adata, KEY), scm.get.unknown(adata, n_genes=8)
    outcome = outcome_of(labelled, stored)
    return templates.get_template("sections.html").render(
        n_cells=adata.n_obs,
        outcome=outcome,
        references=describe_references(labelled, stored),
        is_chosen="ranking" in stored.record,
        map=draw_map(adata, stored),
        evidence=picture(scm.pl.evidence, adata) if outcome.types else None,
        unknown=unknown.reset_index().to_dict("records"),
        unknown_evidence=picture(scm.pl.evidence, adata, f"{KEY}_unknown") if len(unknown) else None,
        similarity=picture(scm.pl.similarity, adata) if labelled.references else None,
        clusters=None if labelled.clusters is None else compare_clusters(adata, labelled.clusters),
        remarks=remarks,
        date=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        versions=library_versions(),
    )


def report_page(title: str, body: str) -> str:
    """One file that holds the sections, their style and their plots."""
    return templates.get_template("report.html").render(title=title, body=body)
