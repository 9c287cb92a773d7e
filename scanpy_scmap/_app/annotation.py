"""Labelling a query."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

import scanpy_scmap as scm
from scanpy_scmap._anndata.evidence import forget_reference
from scanpy_scmap._anndata.indexes import held_methods, read_index
from scanpy_scmap._anndata.slots import KEY, field_name, read_record
from scanpy_scmap._anndata.stored_projection import read_projection, read_projection_record
from scanpy_scmap._anndata.unknown import UNKNOWN
from scanpy_scmap._expression.genes import Genes
from scanpy_scmap._expression.species import SPECIES
from scanpy_scmap._files.cell_tables import read_pairs
from scanpy_scmap._files.formats import ending, format_of
from scanpy_scmap._files.h5ad_output import write_h5ad
from scanpy_scmap._files.reading import OpenFile
from scanpy_scmap._files.writing import write_table
from scanpy_scmap._messages import advising_on_reference, listing, warn
from scanpy_scmap._projection.builtin.library import library
from scanpy_scmap._projection.checks import unassigned_advice

from .columns import group_columns, likely_clusters
from .inputs import read_data
from .mistakes import InputError, Remarks, reporting_to
from .references import check_n_top_genes, prepare
from .request import DEFAULT_METHOD, Request


@dataclass(frozen=True)
class UsedReference:
    """What the results say of a reference, beyond their own record."""

    name: str
    features: AnnData | None = None
    """The dropout genes that its index rests on."""


@dataclass(frozen=True)
class LabelledQuery:
    """A labelled query, and the references that labelled it."""

    title: str
    query: OpenFile
    references: dict[str, UsedReference]
    """By the name that each has in the columns."""
    clusters: pd.Series[Any] | None
    """The query's own groups, as they were before it was labelled."""

    @property
    def labels(self) -> pd.DataFrame:
        """The columns of `.obs` that the job wrote."""
        adata = self.query.adata
        keys = dict.fromkeys([KEY, *map(self.key_of, self.references)])
        columns = [column for key in keys for column in read_record(adata, key, "fields")["obs"]]
        return adata.obs[columns + [field_name(KEY, UNKNOWN)] * bool(read_record(adata, KEY, UNKNOWN))]

    def key_of(self, name: str) -> str:
        """The prefix of one reference's own results."""
        return KEY if len(self.references) == 1 else field_name(KEY, name)

    def params_of(self, name: str) -> dict[str, Any]:
        """How one reference labelled the cells."""
        return read_projection_record(self.query.adata, self.key_of(name))["params"]

    @property
    def thresholds(self) -> dict[str, float]:
        """That of each method in use."""
        return {params["method"]: float(params["threshold"]) for params in map(self.params_of, self.references)}

    def save(self, path: Path) -> None:
        """Write the annotated query or the table of labels, as the path's ending says."""
        if ending(path.name) == ".h5ad":
            write_h5ad(self.query.adata, path, self.query.store, compressed=self.query.compressed)
        else:
            write_table(self.labels, path, "cell")

    def reassign(self, thresholds: Mapping[str, float], remarks: Remarks) -> None:
        """Apply a new threshold for each method, and replace the advice on the old labels."""
        outdated = self._advice()
        remarks.warnings[:] = [warning for warning in remarks.warnings if warning != outdated]
        by_name = {name: thresholds[self.params_of(name)["method"]] for name in self.references}
        scm.tl.reassign(self.query.adata, threshold=by_name if len(by_name) > 1 else next(iter(by_name.values())))
        if advice := self._advice():
            warn(advice)

    def _advice(self) -> str | None:
        stored = read_projection(self.query.adata, KEY)
        return unassigned_advice(stored.table["reason"].array.codes, str(stored.method))


def annotate(request: Request, announce: Callable[[str], object] = str) -> LabelledQuery:
    """Prepare each reference, read the query and label it. `announce` is called as each step begins."""
    with reporting_to("query"):
        format_of(request.query.path)  # a misspelt query should not wait for the indexes
    names, prepared = _common_names(request), {}
    wanted = dict(zip(_column_names(r.name for r in request.references), request.references, strict=True))
    for name, reference in wanted.items():
        announce(f"Preparing the reference {reference.name}")
        with advising_on_reference():
            prepared[name] = prepare(reference, request.indexing)
    indexes = {name: reference.index for name, reference in prepared.items()}
    _check_threshold(request.threshold, indexes.values())
    if not indexes and request.indexing.method not in (None, DEFAULT_METHOD):
        raise InputError("method", "The built-in references are marker models. Give a reference for another method.")
    check_n_top_genes(request.indexing, prepared.values())

    announce("Reading the query")
    query = read_data(request.query, "query", _known_genes(request, indexes.values()))
    clusters = _clusters(query, query.column(request.clusters))

    announce(f"Labelling {query.adata.n_obs:,} cells")
    with reporting_to("query"):
        scm.tl.annotate(
            query.adata,
            indexes if len(indexes) > 1 else next(iter(indexes.values()), None),
            hierarchy=None if indexes else request.indexing.hierarchy,  # type: ignore[arg-type]
            names=names,
            orthologues=request.orthologues,
            threshold=request.threshold,
            batch=query.column(request.batch),
            min_genes=request.min_genes,
            n_jobs=request.indexing.n_jobs,
            **request.query.options,
        )
    used = {
        name: UsedReference(r.name, None if r.is_private else prepared[name].features) for name, r in wanted.items()
    }
    labelled = LabelledQuery(request.title, query, used or _chosen_references(query.adata), clusters)
    for name in (name for name, reference in wanted.items() if reference.is_private):
        forget_reference(query.adata, labelled.key_of(name))
    return labelled


def _common_names(request: Request) -> dict[str, str] | None:
    if request.names is None:
        return None
    if len(request.references) < 2:
        raise InputError("names", "This joins the types of several references. Give two or more, or leave it out.")
    with reporting_to("names"):
        return read_pairs(request.names)


def _chosen_references(adata: AnnData) -> dict[str, UsedReference]:
    ranking = read_projection_record(adata, KEY)["ranking"]
    return {name: UsedReference(name) for name in ranking.index[ranking["chosen"]]}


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


def _clusters(query: OpenFile, wanted: str | None) -> pd.Series[Any] | None:
    """A column of earlier labels is about to be replaced, so the query keeps it under another name."""
    obs = query.adata.obs
    groups = {column.name: column for column in group_columns(obs)}
    if wanted is not None and wanted not in groups:
        message = f"The query has no groups in {wanted!r}. Choose from: {listing(groups, 20)}."
        raise InputError("clusters", message, [asdict(column) for column in groups.values()])
    from_table = [groups[name] for name in query.label_columns.values() if name in groups]
    name = (
        wanted
        or likely_clusters(from_table)
        or (from_table[0].name if from_table else likely_clusters(groups.values()))
    )
    if name is None:
        return None
    column = obs[name].copy()
    if name.startswith(f"{KEY}_"):
        while name in obs.columns:
            name = f"earlier_{name}"
        obs[name] = column
    return column.rename(name)


def _column_names(names: Iterable[str]) -> list[str]:
    """Distinct names that h5ad can store."""
    taken: list[str] = []
    for name in names:
        plain = re.sub(r"[^\w-]+", "_", name).strip("_") or "reference"
        numbered = (plain, *(f"{plain}_{number}" for number in range(2, len(taken) + 2)))
        taken.append(next(candidate for candidate in numbered if candidate not in taken))
    return taken
