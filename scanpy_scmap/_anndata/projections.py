"""Writing a projection into the query."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.labels import UNASSIGNED, UNASSIGNED_COLOR, categorical, default_colors
from scanpy_scmap._messages import listing, logger
from scanpy_scmap._projection.labelling import REASONS
from scanpy_scmap._projection.result import Projection, combine
from scanpy_scmap._types import Array, Names, Positions

from .cells import as_column
from .columns import in_memory
from .slots import check_free, discard, field_name, for_all_cells, loaded, read_record, storable_name, write_record
from .stored_projection import COLUMNS, StoredProjection, read_projection_record, reference_keys
from .votes import VOTE, remove_vote

_SLOTS = ("obs", "obsm", "uns")
_ARRAYS = ("similarities", "neighbors", "neighbor_similarities")
_TRANSFERRED = "ref"


@dataclass(frozen=True)
class Fields:
    """All that a projection writes under one key. Names are without the key's prefix."""

    key: str
    obs: dict[str, Any]
    obsm: dict[str, Array]
    uns: dict[str, Names]
    record: dict[str, Any]


def fields_of(key: str, projection: Projection, record: Mapping[str, Any], n_obs: int) -> Fields:
    """The fields of one projection. Cells outside `mask_obs` get missing values."""
    matches, types, colors = projection.matches, projection.types, projection.colors

    def spread(values: Array) -> Array:
        return for_all_cells(values, projection.cells, n_obs)

    obs: dict[str, Any] = {"similarity": spread(matches.similarity)}
    obsm, uns = {name: spread(values) for name, values in matches.per_cell.items()}, {}
    if len(types):
        labels = np.where(projection.reasons < 0, matches.nearest, len(types))
        obs = {"label": categorical(spread(labels), [*types, UNASSIGNED]), **obs}
        obs["nearest"] = categorical(spread(matches.nearest), types)
        obs["reason"] = categorical(spread(projection.reasons), REASONS)
        obs["ambiguous"] = spread(matches.ambiguous)
        uns = {"label_colors": as_text([*colors, UNASSIGNED_COLOR]), "nearest_colors": colors}
    if matches.second is not None and matches.confidence is not None:
        obs |= {"confidence": spread(matches.confidence), "second": categorical(spread(matches.second), types)}
        uns["second_colors"] = colors
    for source, annotation in projection.transferred.items():
        name = field_name(_TRANSFERRED, storable_name(source))
        (obs if annotation.values.ndim == 1 else obsm)[name] = as_column(
            spread(annotation.values), annotation.categories
        )
        if annotation.colors is not None:
            uns[f"{name}_colors"] = annotation.colors
    return Fields(key, obs, obsm, uns, {**record, "types": types, "colors": colors})


def combined_fields(
    key: str, parts: Mapping[str, tuple[Projection, Mapping[str, Any]]], n_obs: int
) -> tuple[Projection, list[Fields]]:
    """The combination of named projections, each with its record; and its fields, followed by theirs."""
    combined, chosen = combine([projection for projection, _ in parts.values()])
    givers = np.where(combined.reasons < 0, chosen, -1)
    records = [record for _, record in parts.values()]
    params = _shared([record["params"] for record in records])
    record = {
        "params": params | {"method": combined.method, "references": as_text(list(parts))},
        "input": _shared([record["input"] for record in records]),
        "references": _summary(parts, givers),
    }
    fields = fields_of(key, combined, record, n_obs)
    fields.obs["reference"] = categorical(for_all_cells(givers, combined.cells, n_obs), list(parts))
    own = [
        fields_of(field_name(key, name), projection, {**record, "part_of": key}, n_obs)
        for name, (projection, record) in parts.items()
    ]
    _check_distinct([fields, *own])
    return combined, [fields, *own]


def fields_table(adata: AnnData, all_fields: Sequence[Fields]) -> pd.DataFrame:
    """What `out=True` returns: the `.obs` columns, and the columns of the documented `.obsm` arrays."""
    columns: dict[str, Any] = {}
    for fields in all_fields:
        columns |= {field_name(fields.key, name): values for name, values in fields.obs.items()}
        for name, array in fields.obsm.items():
            if name in _ARRAYS or name.startswith(f"{_TRANSFERRED}_"):
                suffixes = fields.record["types"] if name == "similarities" else range(1, array.shape[1] + 1)
                columns |= {
                    f"{field_name(fields.key, name)}_{suffix}": array[:, i] for i, suffix in enumerate(suffixes)
                }
    table = pd.DataFrame(columns, index=adata.obs_names)
    if "references" in all_fields[0].record:
        table.attrs["references"] = all_fields[0].record["references"].to_dict()
    return table


def write_projection(adata: AnnData, all_fields: Sequence[Fields]) -> None:
    """Replace the projections under these keys, and whatever else the last ones wrote."""
    for fields in all_fields:
        recorded = read_record(adata, fields.key, "fields").get("obs")
        check_free(adata, fields.key, fields.obs, recorded=recorded, mark="nearest")
    for fields in all_fields:
        _remove_projection(adata, fields.key)
    for fields in all_fields:
        written = {slot: [field_name(fields.key, name) for name in getattr(fields, slot)] for slot in _SLOTS}
        names = {slot: as_text(names) for slot, names in {**written, "entries": list(fields.record)}.items() if names}
        _write(adata, fields, {"fields": names})
        usual = {field_name(fields.key, name) for name in (*COLUMNS, VOTE)}.difference(written["obs"])
        if left := sorted(usual.intersection(adata.obs.columns)):
            logger.info("Left %s in .obs as it was. It is no part of these results.", listing(left))


def with_users_labels(adata: AnnData, stored: StoredProjection, fields: Fields) -> Fields:
    """The fields of a new threshold, with the names, colours and single labels that the user has given since."""
    old = pd.Categorical(in_memory(adata.obs, field_name(stored.key, "label")))
    names = [stored.names.get(name, name) for name in fields.obs["label"].categories]
    labels = as_text([*names, None])[fields.obs["label"].codes]
    labels[stored.edited] = as_text(old.astype(object))[stored.edited]
    categories = list(dict.fromkeys([*names[:-1], *old[stored.edited].dropna().unique(), names[-1]]))
    colors = dict(zip(categories, default_colors(len(categories)), strict=True))
    colors |= dict(zip(names[::-1], fields.uns["label_colors"][::-1], strict=True))
    if len(shown := loaded(adata.uns.get(field_name(stored.key, "label_colors"), ()))) == len(old.categories):
        colors |= dict(zip(old.categories, shown, strict=True))
    obs = fields.obs | {"label": categorical(pd.Index(categories, dtype=object).get_indexer(labels), categories)}
    uns = fields.uns | {"label_colors": as_text([colors[name] for name in categories])}
    record = fields.record | ({"label_names": as_text(names)} if stored.names and "nearest" in stored.codes else {})
    if not stored.references:  # the evidence is in their order
        record |= {name: stored.record[name] for name in ("types", "colors")}
    return replace(fields, obs=obs, uns=uns, record=record)


def write_new_labels(adata: AnnData, all_fields: Sequence[Fields]) -> None:
    """Overwrite these fields of a projection, but for those that the user has renamed. Votes on the old labels go."""
    for fields in all_fields:
        remove_vote(adata, fields.key)
        for name in () if "references" in fields.record else {"nearest", "second"}.intersection(fields.obs):
            shown = in_memory(adata.obs, field_name(fields.key, name)).dropna().unique()
            if not set(shown).issubset(fields.record["types"]):
                del fields.obs[name], fields.uns[f"{name}_colors"]
        listed = read_record(adata, fields.key, "fields") | {"entries": as_text(list(fields.record))}
        _write(adata, fields, {"fields": listed})


def _write(adata: AnnData, fields: Fields, more_entries: Mapping[str, Any]) -> None:
    write_record(adata, fields.key, {**fields.record, **more_entries})
    for slot in _SLOTS:
        for name, value in getattr(fields, slot).items():
            getattr(adata, slot)[field_name(fields.key, name)] = value


def _remove_projection(adata: AnnData, key: str) -> None:
    for own_key in reference_keys(key, read_projection_record(adata, key)).values():
        if read_projection_record(adata, own_key).get("part_of") == key:
            _remove_projection(adata, own_key)
    written = read_record(adata, key, "fields")
    remove_vote(adata, key)
    write_record(adata, key, {}, remove=[*written.get("entries", ()), "fields"])
    for slot in _SLOTS:
        for name in written.get(slot, ()):
            discard(getattr(adata, slot), name)
    if not adata.uns[key]:
        del adata.uns[key]


def _check_distinct(all_fields: Sequence[Fields]) -> None:
    names = pd.Index([field_name(fields.key, name) for fields in all_fields for name in (*fields.obs, *fields.obsm)])
    if names.has_duplicates:
        raise ValueError(f"Two references would both write {listing(names[names.duplicated()])}. Rename one of them.")


def _shared(all_params: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    first, *others = all_params
    return {name: value for name, value in first.items() if all(np.array_equal(value, o.get(name, ())) for o in others)}


def _summary(parts: Mapping[str, tuple[Projection, Mapping[str, Any]]], givers: Positions) -> pd.DataFrame:
    """How well each reference fits."""
    rows = [
        {
            "method": projection.method,
            "threshold": projection.threshold,
            "genes_matched": len(record["genes"]["matched"]),
            "genes_missed": len(record["genes"]["missed"]),
            "median_similarity": pd.Series(projection.matches.similarity).dropna().median(),
            "assigned": np.mean(projection.reasons < 0),
            "chosen": np.mean(givers == i),
        }
        for i, (projection, record) in enumerate(parts.values())
    ]
    summary = pd.DataFrame(rows, index=pd.Index(list(parts), dtype=object))
    return summary.assign(method=categorical(*pd.factorize(summary["method"])))
