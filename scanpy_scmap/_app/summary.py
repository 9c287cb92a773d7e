"""The numbers that a report shows."""

from __future__ import annotations

from dataclasses import dataclass

from anndata import AnnData
from matplotlib.colors import is_color_like, to_hex

from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._anndata.stored_projection import read_projection, read_projection_record
from scanpy_scmap._expression.labels import UNASSIGNED, UNASSIGNED_COLOR

from .annotation import LabelledQuery
from .request import METHODS

_REASONS = {
    "low_similarity": "Like none of the reference's types",
    "ambiguous": "Between two or more types",
    "no_signal": "Expresses none of the genes in use",
}


@dataclass(frozen=True)
class Share:
    """Some of the query's cells."""

    name: str
    n_cells: int
    share: float
    color: str = UNASSIGNED_COLOR
    meaning: str = ""


@dataclass(frozen=True)
class Outcome:
    """How one set of labels divides the query."""

    types: list[Share]
    """Those that got cells, largest first."""
    empty_types: list[str]
    unassigned: Share
    reasons: list[Share]

    @property
    def assigned(self) -> float:
        """The share of cells that got a type."""
        return 1 - self.unassigned.share


@dataclass(frozen=True)
class ReferenceSummary:
    """What one reference made of the query."""

    name: str
    method: str
    threshold: float
    n_matched: int
    missed: list[str]
    outcome: Outcome


def outcome_of(adata: AnnData, key: str = KEY) -> Outcome:
    """Count the labels under `key`."""
    projection = read_projection(adata, key)
    counts = projection.table["label"].value_counts(sort=False)
    shares = {
        name: Share(name, int(n), n / adata.n_obs, to_hex(color) if is_color_like(color) else UNASSIGNED_COLOR)
        for (name, n), color in zip(counts.items(), [*projection.colors, UNASSIGNED_COLOR], strict=True)
    }
    unassigned = shares.pop(UNASSIGNED)
    types = sorted((share for share in shares.values() if share.n_cells), key=lambda share: -share.n_cells)
    reasons = [
        Share(reason, int(n), n / adata.n_obs, meaning=_REASONS[reason])
        for reason, n in projection.table["reason"].value_counts().items()
        if n
    ]
    return Outcome(types, [name for name, share in shares.items() if not share.n_cells], unassigned, reasons)


def summarise_references(annotation: LabelledQuery) -> list[ReferenceSummary]:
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
                outcome_of(adata, key),
            )
        )
    return summaries
