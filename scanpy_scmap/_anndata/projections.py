"""Writing a projection into the query."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.labels import UNASSIGNED, UNASSIGNED_COLOR, categorical, more_colors
from scanpy_scmap._messages import listing, logger
from scanpy_scmap._projection.combining import combine
from scanpy_scmap._projection.labelling import REASONS
from scanpy_scmap._projection.result import Projection
from scanpy_scmap._types import Array, Names, Positions

from .cells import as_column
from .slots import check_free, discard, field_name, for_all_cells, read_record, storable_name, write_record
from .stored_projection import COLUMNS, NODE, ONTOLOGY_ID, ids_column, read_projection_record, reference_keys
from .trees import tree_record
from .unknown import UNKNOWN, remove_unknown
from .votes import VOTE, remove_vote

_SLOTS = ("obs", "obsm", "uns")
_ARRAYS = ("similarities", "neighbors", "neighbor_similarities")
_TRANSFERRED = "ref"

Spread = Callable[[Array], Array]


@dataclass(frozen=True)
class Fields:
    """All that a projection writes under one key. Names are without the key's prefix."""

    key: str
    obs: dict[str, Any]
    obsm: dict[str, Array]
    uns: dict[str, Names]
    record: dict[str, Any]

    def names(self) -> dict[str, Names]:
        """The full names of what goes into each slot, if anything does."""
        names = {slot: [field_name(self.key, name) for name in getattr(self, slot)] for slot in _SLOTS}
        return {slot: as_text(own) for slot, own in names.items() if own}


def fields_of(key: str, projection: Projection, record: Mapping[str, Any], n_obs: int) -> Fields:
    """The fields of one projection. Cells outside `mask_obs` get missing values."""
    matches, types, colors = projection.matches, projection.types, projection.colors
    spread = partial(for_all_cells, cells=projection.cells, n_obs=n_obs)
    record = {name: entry for name, entry in record.items() if name != "tree"}
    record |= {"types": types, "colors": colors} | tree_record(projection.tree, len(types))
    fields = Fields(key, {}, {name: spread(values) for name, values in matches.per_cell.items()}, {}, record)
    obs, uns = fields.obs, fields.uns
    if projection.has_labels:
        _add_labels(fields, "label", projection, projection.nodes, np.arange(len(projection.tree.labels)), spread)
    obs["similarity"] = spread(matches.similarity)
    if projection.has_labels:
        obs["nearest"], uns["nearest_colors"] = categorical(spread(matches.nearest), types), colors
        obs["reason"] = categorical(spread(projection.reasons), REASONS)
        obs["ambiguous"] = spread(matches.ambiguous)
    if matches.second is not None and matches.confidence is not None:
        obs |= {"confidence": spread(matches.confidence), "second": categorical(spread(matches.second), types)}
        uns["second_colors"] = colors
    _add_tree(fields, projection, spread)
    for source, annotation in projection.transferred.items():
        name, values = field_name(_TRANSFERRED, storable_name(source)), spread(annotation.values)
        (obs if values.ndim == 1 else fields.obsm)[name] = as_column(values, annotation.categories)
        if annotation.colors is not None:
            uns[f"{name}_colors"] = annotation.colors
    return fields


def _add_labels(
    fields: Fields, name: str, projection: Projection, nodes: Positions, shown: Positions, spread: Spread
) -> None:
    """A column of these nodes' names, with the `shown` labels for its categories."""
    tree = projection.tree
    codes = np.append(np.searchsorted(shown, tree.label_of_node), len(shown)).astype(np.int32)[nodes]
    fields.obs[name] = categorical(spread(codes), [*tree.labels[shown], UNASSIGNED])
    colors = more_colors(projection.colors, len(tree.labels))
    fields.uns[f"{name}_colors"] = as_text([*colors[shown], UNASSIGNED_COLOR])


def _add_tree(fields: Fields, projection: Projection, spread: Spread) -> None:
    tree, nodes = projection.tree, spread(projection.nodes)
    if tree.has_levels:
        fields.obs["level"] = np.append(tree.depths, 0)[nodes].astype(np.int8)
        fields.obsm[NODE] = nodes[:, None].astype(np.int32)
    for level, (column, (calls, confidence)) in enumerate(projection.by_column.items(), 1):
        shown = np.unique(tree.label_of_node[np.union1d(np.flatnonzero(tree.stands_at(level)), calls[calls >= 0])])
        _add_labels(fields, f"label_{storable_name(column)}", projection, calls, shown, spread)
        fields.obs[f"confidence_{storable_name(column)}"] = spread(confidence)
    if tree.ids is not None:
        fields.obs[ONTOLOGY_ID] = ids_column(tree.ids, nodes)


def combined_fields(
    key: str, parts: Mapping[str, tuple[Projection, Mapping[str, Any]]], n_obs: int
) -> tuple[Projection, list[Fields]]:
    """The combination of named projections, each with its record; and its fields, followed by theirs."""
    names = {name: record.get("common_names", projection.tree.names) for name, (projection, record) in parts.items()}
    combination = combine({name: projection for name, (projection, _) in parts.items()}, names)
    combined, spread = combination.projection, partial(for_all_cells, cells=combination.projection.cells, n_obs=n_obs)
    givers = categorical(combination.givers, sorted(parts))
    records = [record for _, record in parts.values()]
    params = _shared([record["params"] for record in records])
    record = {
        "params": params | {"method": combined.method, "references": as_text(list(parts))},
        "input": _shared([record["input"] for record in records]),
        "references": _summary(parts, givers),
    }
    fields = fields_of(key, combined, record, n_obs)
    fields.obs["reference"] = categorical(spread(combination.givers), givers.categories)
    fields.obs["agreement"] = spread(combination.agreement)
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
    table.attrs |= {name: own.to_dict() for name, own in all_fields[0].record.items() if isinstance(own, pd.DataFrame)}
    return table


def write_projection(adata: AnnData, all_fields: Sequence[Fields]) -> None:
    """Replace the projections under these keys, and whatever else the last ones wrote."""
    for fields in all_fields:
        recorded = read_record(adata, fields.key, "fields").get("obs")
        check_free(adata, fields.key, fields.obs, recorded=recorded, mark="nearest")
    for fields in all_fields:
        _remove_projection(adata, fields.key)
    for fields in all_fields:
        written = fields.names() | {"entries": as_text(list(fields.record))}
        write_fields(adata, fields, {"fields": written})
        usual = {field_name(fields.key, name) for name in (*COLUMNS, VOTE, UNKNOWN, ONTOLOGY_ID)}.difference(
            written["obs"]
        )
        if left := sorted(usual.intersection(adata.obs.columns)):
            logger.info("Left %s in .obs as it was. It is no part of these results.", listing(left))


def write_fields(adata: AnnData, fields: Fields, more_entries: Mapping[str, Any]) -> None:
    """Write the fields, and these entries beside their record."""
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
    remove_unknown(adata, key)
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


def _summary(parts: Mapping[str, tuple[Projection, Mapping[str, Any]]], givers: pd.Categorical[Any]) -> pd.DataFrame:
    """How well each reference fits."""
    rows = [
        {
            "method": projection.method,
            "threshold": projection.threshold,
            "genes_matched": len(record["genes"]["matched"]),
            "genes_missed": len(record["genes"]["missed"]),
            "median_similarity": pd.Series(projection.matches.similarity).dropna().median(),
            "assigned": np.mean(projection.reasons < 0),
            "chosen": np.mean(givers == name),
        }
        for name, (projection, record) in parts.items()
    ]
    summary = pd.DataFrame(rows, index=pd.Index(list(parts), dtype=object))
    return summary.assign(method=categorical(*pd.factorize(summary["method"])))
