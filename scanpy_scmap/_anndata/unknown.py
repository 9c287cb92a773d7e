"""Unknown populations, in the query."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._expression.genes import as_text
from scanpy_scmap._expression.labels import categorical, default_colors
from scanpy_scmap._projection.populations.unknown import Population
from scanpy_scmap._types import Names, Positions

from .columns import in_memory
from .renaming import current_names
from .slots import check_free, discard, field_name, read_record, write_record

UNKNOWN = "unknown"
_NUMBER = "unknown_number"


def unknown_column(adata: AnnData, key: str, codes: Positions) -> pd.DataFrame:
    """The `.obs` column, as a table."""
    return pd.DataFrame({field_name(key, UNKNOWN): categorical(codes, _names(int(codes.max()) + 1))}, adata.obs_names)


def write_unknown(
    adata: AnnData,
    key: str,
    codes: Positions,
    populations: Sequence[Population],
    names: tuple[Names, Names],
    params: Mapping[str, Any],
) -> None:
    """Replace the populations. `names` are those of the labels and of the genes that they refer to."""
    column, (labels, genes) = field_name(key, UNKNOWN), names
    check_free(adata, key, [UNKNOWN], recorded=[column] * bool(read_record(adata, key, UNKNOWN)), mark=UNKNOWN)
    found = {
        "looks_like": as_text([population.looks_like for population in populations]),
        "known_types": as_text([" + ".join(labels[population.types]) for population in populations]),
        "depth": np.array([population.depth for population in populations]),
        "genes": as_text([", ".join(genes[population.markers]) for population in populations]),
    }
    write_record(adata, key, {UNKNOWN: {"params": dict(params), "populations": found if populations else {}}})
    adata.obs[column] = unknown_column(adata, key, codes)[column].array
    adata.obsm[field_name(key, _NUMBER)] = codes[:, None].astype(np.int32)
    discard(adata.uns, f"{column}_colors")
    if populations:
        adata.uns[f"{column}_colors"] = default_colors(len(populations))


def read_unknown(adata: AnnData, key: str) -> tuple[Positions, pd.DataFrame]:
    """Each cell's population or -1, and what was found of each, under its current name."""
    record, column, numbers = read_record(adata, key, UNKNOWN), field_name(key, UNKNOWN), field_name(key, _NUMBER)
    if not record or column not in adata.obs.columns or numbers not in adata.obsm:
        raise KeyError(f"No unknown populations are stored under the key {key!r}. Run tl.find_unknown first.")
    found = pd.DataFrame(record["populations"], columns=["looks_like", "known_types", "depth", "genes"])
    codes = np.asarray(adata.obsm[numbers]).ravel().astype(np.intp)
    names = current_names(pd.Categorical(in_memory(adata.obs, column)), _names(len(found)), codes)
    return codes, found.set_axis(pd.Index(names, dtype=object, name="population"))


def remove_unknown(adata: AnnData, key: str) -> bool:
    """Remove the populations, whose cells' labels are about to change; and say whether there were any."""
    if not read_record(adata, key, UNKNOWN):
        return False
    write_record(adata, key, {}, remove=[UNKNOWN])
    discard(adata.obs, field_name(key, UNKNOWN))
    discard(adata.obsm, field_name(key, _NUMBER))
    discard(adata.uns, field_name(key, f"{UNKNOWN}_colors"))
    return True


def _names(n: int) -> Names:
    return as_text([f"{UNKNOWN} {number + 1}" for number in range(n)])
