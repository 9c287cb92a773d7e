"""Reading a query, labelling it, and writing the results."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.columns import column_name, is_column_name
from scanpy_scmap._anndata.labels import read_labels
from scanpy_scmap._anndata.projections import Fields, combined_fields, fields_of, fields_table, write_projection
from scanpy_scmap._anndata.read import InputOptions, input_record, read_expression
from scanpy_scmap._anndata.slots import check_writable, field_name
from scanpy_scmap._arguments import UNNAMED
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.genes import Genes, as_text, bare_id
from scanpy_scmap._messages import control, listing, logger, warn
from scanpy_scmap._projection.checks import unassigned_advice
from scanpy_scmap._projection.engine import Reference, project_on
from scanpy_scmap._projection.labelling import Settings
from scanpy_scmap._projection.result import Projection
from scanpy_scmap._types import Column, Names


@dataclass(frozen=True)
class Query:
    """The cells to label, and where their labels go."""

    adata: AnnData
    expression: Expression
    settings: Settings
    record: dict[str, Any]
    """The `params` and the `input` that all references share."""
    key: str
    out: bool

    @classmethod
    def read(
        cls,
        adata: AnnData,
        options: InputOptions,
        settings: Settings,
        *,
        batch: Column | None = None,
        orthologues: Any = None,
        key: str,
        out: bool,
    ) -> Query:
        """Choose its matrix, and complete the settings with what depends on it."""
        expression = read_expression(adata, options, role="query")
        if not out:
            check_writable(adata, key)
        if batch is not None:
            batches = read_labels(adata, batch, expression.cells, keep_unassigned=True)
            settings = replace(settings, batches=batches.codes, batch=batches.column)
        if orthologues is not None:
            settings = replace(settings, translated=_translated(expression.genes, orthologues))
        record = {"params": _mask_params(adata, options.mask_obs), "input": input_record(adata, expression, options)}
        return cls(adata, expression, settings, record, key, out)

    def label(self, references: Mapping[str, Reference], **entries: Any) -> pd.DataFrame | None:
        """Write the results or return them. The `entries` join their record."""
        for name in () if self.out else references.keys() - {UNNAMED}:
            check_writable(self.adata, field_name(self.key, name))
        parts, n_obs = project_on(references, self.expression, self.settings, self.record), self.adata.n_obs
        if UNNAMED in parts:
            projection, record = parts[UNNAMED]
            fields = [fields_of(self.key, projection, record, n_obs)]
            n_matched, n_genes = len(record["genes"]["matched"]), len(references[UNNAMED].index.genes)
            outcome = f"; {n_matched:,} of the index's {n_genes:,} genes matched{_by_rule(record)}."
        else:
            projection, fields = combined_fields(self.key, parts, n_obs)
            outcome = f" with these references:\n{fields[0].record['references'].round(2).to_string()}"
            outcome += "".join(
                f"\n{name}: genes matched{by}." for name, (_, own) in parts.items() if (by := _by_rule(own))
            )
        logger.info("Labelled %s cells from %s%s", f"{self.expression.n_obs:,}", self.expression, outcome)
        if len(projection.types) and (advice := unassigned_advice(projection.reasons, projection.method)):
            warn(advice)
        fields[0].record.update(entries)
        return self._finish(fields)

    def leave_unassigned(self, **entries: Any) -> pd.DataFrame | None:
        """As `label`, where no reference fits."""
        projection = Projection.without_reference(self.expression.n_obs, self.expression.cells)
        params = self.record["params"] | {"method": projection.method, "threshold": projection.threshold}
        return self._finish(
            [fields_of(self.key, projection, self.record | {"params": params} | entries, self.adata.n_obs)]
        )

    def _finish(self, fields: list[Fields]) -> pd.DataFrame | None:
        if self.out:
            return fields_table(self.adata, fields)
        write_projection(self.adata, fields)
        return None


def _by_rule(record: Mapping[str, Any]) -> str:
    rules = record["genes"]["rules"]
    return "" if rules.keys() <= {"name"} else f" ({', '.join(f'{n:,} by {rule}' for rule, n in rules.items())})"


def _mask_params(adata: AnnData, mask_obs: object) -> dict[str, str]:
    """The mask in a form that can be saved. An array is only named as such."""
    if not is_column_name(mask_obs):
        return {} if mask_obs is None else {"mask_obs": "array"}
    return {"mask_obs": column_name(adata.obs, mask_obs, axis="obs", argument="mask_obs")}


def _translated(genes: Genes, orthologues: Any) -> Names:
    """Each gene's first partner in the table, found by its name, its id or its symbol; or ""."""
    if isinstance(orthologues, str | os.PathLike):
        from scanpy_scmap._files.cell_tables import read_rows

        pairs = read_rows(Path(orthologues).expanduser())
    elif isinstance(orthologues, pd.DataFrame):
        pairs = orthologues.reset_index().to_numpy()[:, int(orthologues.shape[1] > 1) :][:, :2].tolist()
    elif hasattr(orthologues, "items"):
        pairs = list(orthologues.items())
    else:
        raise TypeError(f"orthologues must be a mapping, a table or its path, not a {type(orthologues).__name__}.")
    partners = {bare_id(str(own)): str(other) for own, other in reversed(pairs) if pd.notna(other) and other != ""}
    translated = as_text([""] * len(genes))
    for names in (names for names in (genes.names, genes.ensembl, genes.symbols) if names is not None):
        translated = np.where(
            translated == "", as_text([partners.get(bare_id(str(name)), "") for name in names]), translated
        )
    if not translated.any():
        raise ValueError(
            f"The first column of {control('orthologues')} ({listing(own for own, _ in pairs)}) names none of the "
            f"query's genes ({listing(genes.names)}). Put those first, and the reference's second."
        )
    return translated
