"""Labelling a query."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from anndata import AnnData

import scanpy_scmap as scm
from scanpy_scmap._anndata.indexes import held_methods, read_index
from scanpy_scmap._anndata.slots import KEY, field_name, read_record
from scanpy_scmap._anndata.stored_projection import read_projection_record
from scanpy_scmap._expression.genes import Genes
from scanpy_scmap._expression.species import SPECIES
from scanpy_scmap._files.formats import ending, format_of
from scanpy_scmap._files.h5ad_output import write_h5ad
from scanpy_scmap._files.reading import OpenFile
from scanpy_scmap._files.writing import write_table
from scanpy_scmap._messages import listing
from scanpy_scmap._projection.builtin.library import library

from .inputs import group_columns, likely_clusters, read_data
from .mistakes import InputError, reporting_to
from .references import Prepared, check_n_top_genes, prepare
from .request import DEFAULT_METHOD, Request


@dataclass(frozen=True)
class LabelledQuery:
    """A labelled query, and the references that labelled it."""

    request: Request
    query: OpenFile
    references: dict[str, Prepared]
    """By the name that each has in the columns."""
    clusters: str | None

    @property
    def labels(self) -> pd.DataFrame:
        """The columns of `.obs` that the projection wrote."""
        adata = self.query.adata
        keys = dict.fromkeys([KEY, *map(self.key_of, self.references)])
        return adata.obs[[column for key in keys for column in read_record(adata, key, "fields")["obs"]]]

    def key_of(self, name: str) -> str:
        """The prefix of one reference's own results."""
        return KEY if len(self.references) == 1 else field_name(KEY, name)

    def save(self, path: Path) -> None:
        """Write the annotated query or the table of labels, as the path's ending says."""
        if ending(path.name) == ".h5ad":
            write_h5ad(self.query.adata, path, self.query.store, compressed=self.query.compressed)
        else:
            write_table(self.labels, path, "cell")


def annotate(request: Request, *, for_report: bool = False, announce: Callable[[str], object] = str) -> LabelledQuery:
    """Prepare each reference, read the query and label it. `announce` is called as each step begins."""
    with reporting_to("query"):
        format_of(request.query.path)  # a misspelt query should not wait for the indexes
    references = {}
    for name, reference in zip(_column_names(r.name for r in request.references), request.references, strict=True):
        announce(f"Preparing the reference {reference.name}")
        references[name] = prepare(reference, request.indexing, with_features=for_report)
    indexes = {name: reference.index for name, reference in references.items()}
    _check_threshold(request.threshold, indexes.values())
    if not references and request.indexing.method not in (None, DEFAULT_METHOD):
        raise InputError("method", "The built-in references are marker models. Give a reference for another method.")
    check_n_top_genes(request.indexing, references.values())

    announce("Reading the query")
    query = read_data(request.query, "query", _known_genes(request, indexes.values()))
    clusters = _cluster_column(query, query.column(request.clusters))

    announce(f"Labelling {query.adata.n_obs:,} cells")
    with reporting_to("query"):
        scm.tl.annotate(
            query.adata,
            indexes if len(indexes) > 1 else next(iter(indexes.values()), None),
            hierarchy=None if indexes else request.indexing.hierarchy,  # type: ignore[arg-type]
            names=request.names,
            orthologues=request.orthologues,
            threshold=request.threshold,
            batch=query.column(request.batch),
            min_genes=request.min_genes,
            n_jobs=request.indexing.n_jobs,
            **request.query.options,
        )
    if not indexes:
        ranking = read_projection_record(query.adata, KEY)["ranking"]
        references = {name: Prepared(name, scm.datasets.reference(name)) for name in ranking.index[ranking["chosen"]]}
    return LabelledQuery(request, query, references, clusters)


def _known_genes(request: Request, indexes: Iterable[AnnData]) -> list[Genes]:
    """Those by which a table's orientation shows."""
    if request.references:
        return [read_index(index, KEY, None).genes for index in indexes]
    return (
        [library(species).genes for species in SPECIES] if format_of(request.query.path) in ("table", "R data") else []
    )


def _check_threshold(threshold: float | None, indexes: Iterable[AnnData]) -> None:
    methods = sorted({method for index in indexes for method in held_methods(index, KEY)})
    if threshold is not None and len(methods) > 1:
        raise InputError(
            "threshold",
            f"These references use different methods ({listing(methods)}), which one threshold cannot serve. "
            "Leave it out, or choose one method for all.",
        )


def _cluster_column(query: OpenFile, wanted: str | None) -> str | None:
    candidates = group_columns(query.adata.obs)
    if wanted is None:
        return likely_clusters(candidates) or next((c for c in query.label_columns.values() if c in candidates), None)
    if wanted not in candidates:
        raise InputError("clusters", f"The query has no groups in {wanted!r}. Choose from: {listing(candidates, 20)}.")
    return wanted


def _column_names(names: Iterable[str]) -> list[str]:
    """Distinct names that h5ad can store."""
    taken: list[str] = []
    for name in names:
        plain = re.sub(r"[^\w-]+", "_", name).strip("_") or "reference"
        numbered = (plain, *(f"{plain}_{number}" for number in range(2, len(taken) + 2)))
        taken.append(next(candidate for candidate in numbered if candidate not in taken))
    return taken
