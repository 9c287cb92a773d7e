"""Labelling a query."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import scanpy_scmap as scm
from scanpy_scmap._anndata.indexes import held_methods, read_index
from scanpy_scmap._anndata.slots import KEY, field, read_record
from scanpy_scmap._files.formats import ending, format_of
from scanpy_scmap._files.reading import group_columns, read_data
from scanpy_scmap._files.writing import write_h5ad, write_table
from scanpy_scmap._messages import listing

from .mistakes import InputError, blaming
from .references import prepare

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from pathlib import Path

    import pandas as pd
    from anndata import AnnData

    from scanpy_scmap._files.reading import Data

    from .references import Prepared
    from .request import Request

_CLUSTER_COLUMNS = ("leiden", "louvain", "cluster")


@dataclass(frozen=True)
class Annotation:
    """A labelled query, and the references that labelled it."""

    request: Request
    query: Data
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
        return KEY if len(self.references) == 1 else field(KEY, name)

    def save(self, path: Path) -> None:
        """Write the annotated query or the table of labels, as the path's ending says."""
        if ending(path.name) == ".h5ad":
            write_h5ad(self.query.adata, path, self.query.store)
        else:
            write_table(self.labels, path, "cell")


def annotate(request: Request, *, for_report: bool = False, announce: Callable[[str], object] = str) -> Annotation:
    """Prepare each reference, read the query and label it. `announce` hears of each of those steps as it begins."""
    with blaming("query"):
        format_of(request.query.path)  # a misspelt query should not wait for the indexes
    references = {}
    for name, reference in zip(_column_names(r.name for r in request.references), request.references, strict=True):
        announce(f"Preparing the reference {reference.name}")
        references[name] = prepare(reference, request.indexing, with_features=for_report)
    indexes = {name: reference.index for name, reference in references.items()}
    _check_threshold(request.threshold, indexes.values())

    announce("Reading the query")
    query = read_data(request.query, "query", [read_index(index, KEY, None).genes for index in indexes.values()])
    clusters = _cluster_column(query, request.clusters)

    announce(f"Labelling {query.adata.n_obs:,} cells")
    options: dict[str, Any] = {} if request.min_genes is None else {"min_genes": request.min_genes}
    with blaming("query"):
        scm.tl.project(
            query.adata,
            indexes if len(indexes) > 1 else next(iter(indexes.values())),
            threshold=request.threshold,
            batch=request.batch,
            n_jobs=request.indexing.n_jobs,
            **options,
            **request.query.options,
        )
    return Annotation(request, query, references, clusters)


def likely_clusters(columns: Iterable[str]) -> str | None:
    """The column whose name suggests clusters, if any."""
    own = [column for column in columns if not column.startswith(f"{KEY}_")]
    return next((column for word in _CLUSTER_COLUMNS for column in own if word in column.lower()), None)


def _check_threshold(threshold: float | None, indexes: Iterable[AnnData]) -> None:
    methods = sorted({method for index in indexes for method in held_methods(index, KEY)})
    if threshold is not None and len(methods) > 1:
        raise InputError(
            "threshold",
            f"These references use different methods ({listing(methods)}), which one threshold cannot serve. "
            "Leave it out, or choose one method for all.",
        )


def _cluster_column(query: Data, wanted: str | None) -> str | None:
    candidates = group_columns(query.adata.obs)
    if wanted is None:
        return likely_clusters(candidates) or next((c for c in query.label_columns if c in candidates), None)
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
