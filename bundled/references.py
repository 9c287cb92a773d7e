"""The built-in references: each type's levels, from the profiles that `profiles.toml` gives it."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

from scanpy_scmap._expression.species import gene_table
from scanpy_scmap._hierarchy.ontology import term_named
from scanpy_scmap._projection.builtin.library import LEVELS
from scanpy_scmap._version import __version__

from .profiles import STUDIES, TOTAL, read_profiles

_RECIPES = tomllib.loads(Path(__file__).with_name("profiles.toml").read_text("utf-8"))
_TYPES = pd.read_csv(Path(__file__).with_name("types.csv"), index_col="type", na_filter=False)
_FLOOR = 0.2


def build(sources, data):
    catalogue = {}
    for species, profiles in read_profiles(sources).items():
        recipes, logs = _RECIPES[species], np.log(profiles + _FLOOR)
        members = {tissue: _types_of(own, recipes["sets"]) for tissue, own in recipes["references"].items()}
        mixtures = list(dict.fromkeys(tuple(names) for types in members.values() for names in types.values()))
        levels = np.array([np.exp(logs[list(names)].mean(axis=1)) - _FLOOR for names in mixtures])
        levels *= TOTAL / levels.sum(axis=1, keepdims=True)
        table = gene_table(species)
        np.savez_compressed(
            data / f"{species}_types.npz",
            levels=np.searchsorted((LEVELS[1:] + LEVELS[:-1]) / 2, levels).astype(np.uint8),
            symbols=table.symbols[profiles.index].astype(bytes),
            ids=table.ids[profiles.index].astype(bytes),
            variances=_between_studies(profiles, mixtures),
        )
        for tissue, types in sorted(members.items()):
            studies = [name.partition("/")[0] for names in types.values() for name in names]
            catalogue[f"{species}-{tissue}"] = {
                "species": species,
                "tissue": tissue.replace("-", " "),
                "studies": list(dict.fromkeys(STUDIES.loc[studies, "study"])),
                "rows": {name: mixtures.index(tuple(names)) for name, names in types.items()},
            }
    ids = {name: term_named(term or name) for name, term in _TYPES["term"].items()}
    if unknown := [name for name, term in ids.items() if not term]:
        raise ValueError(f"The ontology has no term for {unknown}.")
    parents = _TYPES["parent"][_TYPES["parent"] != ""].to_dict()
    whole = {"version": __version__, "references": catalogue, "parents": parents, "ids": ids}
    whole["outsiders"] = sorted({name for recipes in _RECIPES.values() for name in recipes["sets"]["outsiders"]})
    whole["unspecific"] = _TYPES.index[_TYPES["unspecific"] != ""].tolist()
    (data / "references.json").write_text(json.dumps(whole, indent=1, ensure_ascii=False) + "\n", "utf-8")


def _types_of(recipe, sets):
    own = {name: profiles for name, profiles in recipe.items() if name != "includes"}
    covered = {above for name in own for above in _lineage(name)}
    shared = {name: profiles for included in recipe["includes"][::-1] for name, profiles in sets[included].items()}
    return own | {name: profiles for name, profiles in shared.items() if name not in covered}


def _lineage(name):
    return [name, *_lineage(_TYPES.loc[name, "parent"])] if name else []


def _between_studies(profiles, mixtures):
    """For each gene, the variance of one type's logs from study to study."""
    logs = [np.log1p(profiles[list(names)]) for names in mixtures if len(names) > 1]
    return np.mean([own.var(axis=1) for own in logs], axis=0).round(2).astype(np.float16)
