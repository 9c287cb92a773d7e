"""What a labelled query keeps to explain its labels, and its matrix as the projection read it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.genes import as_text, first_rows
from scanpy_scmap._expression.species import with_symbols
from scanpy_scmap._types import Flags, Positions

from .read import InputOptions, read_expression
from .slots import field_name, write_record
from .stored_projection import StoredProjection, read_projection, refuse_without_reference, stored_array


@dataclass(frozen=True)
class Witness:
    """One marker index's view of the cells."""

    name: str
    stored: StoredProjection
    nearest: Positions
    runner_up: Positions
    """Both among the recorded types."""

    @property
    def learned(self) -> dict[str, Any]:
        """What `evidence_record` kept."""
        return self.stored.record["learned"]

    @property
    def types(self) -> list[str]:
        """Under their current names."""
        return [self.stored.names.get(name, name) for name in self.stored.record["types"]]


def read_witnesses(adata: AnnData, stored: StoredProjection, *, required: bool = True) -> list[Witness]:
    """The projection's marker indexes. If none can explain labels, that is an error only where one is `required`."""
    if required:
        refuse_without_reference(stored)
    parts = {name: read_projection(adata, key) for name, key in stored.references.items()} or {"": stored}
    witnesses, faults = [], []
    for name, part in parts.items():
        runner_up = stored_array(adata, part.key, "runner_up")
        if part.method not in (None, "markers"):
            faults.append(f"These labels come from an index of {part.method}. Evidence needs those of tl.annotate.")
        elif "learned" not in part.record or "nearest" not in part.table or runner_up is None:
            faults.append(
                f"Part of the projection under the key {part.key!r} is gone from .obs, .obsm or .uns, as after "
                "anndata.concat. Run tl.annotate again."
            )
        elif "nearest" not in part.codes:
            faults.append(f"Types were merged or added in {field_name(part.key, 'nearest')!r}. Run tl.annotate again.")
        else:
            witnesses.append(Witness(name, part, part.codes["nearest"], runner_up.ravel().astype(np.intp)))
    if required and not witnesses:
        raise ValueError(faults[0])
    return witnesses


def best_witness(witnesses: Sequence[Witness], stored: StoredProjection, cells: Flags | Positions) -> Witness:
    """The one that gave most of these cells their label, or else the one that they fit best."""

    def standing(witness: Witness) -> tuple[int, float]:
        givers = stored.table["reference"].array[cells] if "reference" in stored.table else ()
        return int(np.sum(givers == witness.name)), float(np.nansum(witness.stored.table["similarity"].array[cells]))

    return max(witnesses, key=standing)


def read_query(
    adata: AnnData, stored: StoredProjection, witnesses: Sequence[Witness], options: InputOptions
) -> Expression:
    """The matrix that was projected. Genes without a symbol get the reference's, or that of their id."""
    query = read_expression(adata, options, earlier=stored.record.get("input"), role="query")
    symbols = as_text([""] * query.n_genes) if query.genes.symbols is None else query.genes.symbols.copy()
    for learned in (witness.learned for witness in witnesses if "symbols" in witness.learned):
        rows = first_rows(query.genes.names, pd.Index(learned["query_genes"], dtype=object))
        symbols[rows[rows >= 0]] = learned["symbols"][rows >= 0]
    return replace(query, genes=with_symbols(replace(query.genes, symbols=symbols)))


def forget_reference(adata: AnnData, key: str) -> None:
    """Remove the reference's expression levels from the results under `key`. The labels can still be reassigned."""
    write_record(adata, key, {}, remove=["learned"])
