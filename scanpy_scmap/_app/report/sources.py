"""What the labels rest on: the references, their genes, and the software."""

from __future__ import annotations

import platform
from dataclasses import dataclass
from importlib.metadata import version

from anndata import AnnData

import scanpy_scmap as scm
from scanpy_scmap._anndata.features import read_features
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._anndata.stored_projection import StoredProjection, read_projection
from scanpy_scmap._app.annotation import LabelledQuery
from scanpy_scmap._app.request import METHODS
from scanpy_scmap._expression.genes import Genes

from .pictures import Picture, picture

_LIBRARIES = ("anndata", "numpy", "scipy", "pandas", "numba")


@dataclass(frozen=True)
class DropoutGenes:
    """Those that an index of the published methods rests on."""

    curve: Picture
    genes: list[str]


@dataclass(frozen=True)
class ReferenceSummary:
    """One reference, and its part in the labels."""

    name: str
    method: str
    threshold: float
    about: dict[str, str]
    n_matched: int
    missed: list[str]
    n_assigned: int
    """The cells that it labels on its own."""
    n_given: int
    """The cells whose final label is from it."""
    dropout: DropoutGenes | None

    @property
    def method_title(self) -> str:
        """As the form calls it."""
        return METHODS[self.method]


def describe_references(labelled: LabelledQuery, stored: StoredProjection) -> list[ReferenceSummary]:
    """In the order given."""
    summaries, is_assigned = [], stored.table["reason"].isna()
    for name, reference in labelled.references.items():
        own = read_projection(labelled.query.adata, labelled.key_of(name))
        params, genes = own.record["params"], own.record["genes"]
        summaries.append(
            ReferenceSummary(
                reference.name,
                params["method"],
                params["threshold"],
                dict(own.record.get("about", {})),
                len(genes["matched"]),
                list(genes["missed"]),
                int(own.table["reason"].isna().sum()),
                int((is_assigned & (stored.table.get("reference", name) == name)).sum()),
                None if reference.features is None else _dropout_genes(reference.features),
            )
        )
    return summaries


def _dropout_genes(features: AnnData) -> DropoutGenes:
    genes, _ = read_features(features, KEY)
    distinct, gene_of_row = Genes.of(features.var)
    ranked = genes.assign(label=distinct.labels[gene_of_row]).query("feature").sort_values("rank")
    return DropoutGenes(picture(scm.pl.dropout_curve, features), list(ranked["label"]))


def library_versions() -> dict[str, str]:
    """Those that the numbers depend on."""
    return {"Python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
