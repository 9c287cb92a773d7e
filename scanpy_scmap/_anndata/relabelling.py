"""Writing the labels of another threshold, and keeping what the user has done to the old ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.labels import categorical, default_colors
from scanpy_scmap._messages import logger
from scanpy_scmap._types import Flags, Names

from .columns import in_memory
from .projections import Fields, write_fields
from .renaming import corrected_cells, current_names
from .slots import field_name, loaded, read_record
from .stored_projection import ONTOLOGY_ID, StoredProjection, ids_column
from .unknown import remove_unknown
from .votes import remove_vote


def with_users_labels(adata: AnnData, stored: StoredProjection, before: Fields, fields: Fields) -> Fields:
    """The new `fields`, with the names, colours and single labels that the user has given to those from `before`."""
    names = as_text([stored.names.get(name, name) for name in fields.obs["label"].categories])
    fields = _with_edits(adata, fields, "label", names, stored.edited)
    for name in (
        name for name in fields.obs if name.startswith("label_") and field_name(stored.key, name) in adata.obs
    ):
        shown, written = pd.Categorical(in_memory(adata.obs, field_name(stored.key, name))), before.obs[name]
        current = current_names(shown, as_text(written.categories), written.codes)
        renamed = dict(zip(written.categories, current, strict=True))
        own = as_text([renamed.get(label, label) for label in fields.obs[name].categories])
        fields = _with_edits(adata, fields, name, own, corrected_cells(shown, current, written.codes))
    if (known := stored.tree.by_label().ids) is not None and stored.edited.any():
        ids = np.append(fields.obs[ONTOLOGY_ID].categories, "")[fields.obs[ONTOLOGY_ID].codes]
        ids[stored.edited] = np.append(known, "")[stored.table["label"].array.codes[stored.edited]]
        fields.obs[ONTOLOGY_ID] = ids_column(ids, np.arange(len(ids)))
    record = fields.record | ({"label_names": names} if stored.names and "nearest" in stored.codes else {})
    record |= {name: stored.record[name] for name in ("ranking",) if name in stored.record}
    if not stored.references:  # the evidence is in their order
        record |= {name: stored.record[name] for name in ("types", "colors", "tree") if name in stored.record}
    return replace(fields, record=record)


def _with_edits(adata: AnnData, fields: Fields, name: str, names: Names, edited: Flags) -> Fields:
    """A column under these names, in its present colours, with the edited cells as they are."""
    column = field_name(fields.key, name)
    old: pd.Categorical[Any] = pd.Categorical(in_memory(adata.obs, column))
    labels = as_text([*names, None])[fields.obs[name].codes]
    labels[edited] = as_text(old.astype(object))[edited]
    categories = list(dict.fromkeys([*names[:-1], *old[edited].dropna().unique(), names[-1]]))
    colors = dict(zip(categories, default_colors(len(categories)), strict=True))
    colors |= dict(zip(names[::-1], fields.uns[f"{name}_colors"][::-1], strict=True))
    if len(shown := loaded(adata.uns.get(f"{column}_colors", ()))) == len(old.categories):
        colors |= dict(zip(old.categories, shown, strict=True))
    obs = fields.obs | {name: categorical(pd.Index(categories, dtype=object).get_indexer(labels), categories)}
    return replace(fields, obs=obs, uns=fields.uns | {f"{name}_colors": as_text([colors[own] for own in categories])})


def write_new_labels(adata: AnnData, all_fields: Sequence[Fields]) -> None:
    """Overwrite these fields of a projection, but for those that the user has renamed. Votes on the old labels go."""
    for fields in all_fields:
        remove_vote(adata, fields.key)
        if remove_unknown(adata, fields.key):
            logger.info("Removed the unknown populations, whose cells have changed. Run tl.find_unknown again.")
        for name in () if "references" in fields.record else {"nearest", "second"}.intersection(fields.obs):
            shown = in_memory(adata.obs, field_name(fields.key, name)).dropna().unique()
            if not set(shown).issubset(fields.record["types"]):
                del fields.obs[name], fields.uns[f"{name}_colors"]
        listed = read_record(adata, fields.key, "fields") | {"entries": as_text(list(fields.record))}
        for slot, names in fields.names().items():
            listed[slot] = as_text(list(dict.fromkeys([*listed.get(slot, ()), *names])))
        write_fields(adata, fields, {"fields": listed})
