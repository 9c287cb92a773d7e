"""Marker indexes from the bundled mean levels of each type."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from scanpy_scmap._bundled import builtin_catalogue, open_bundled
from scanpy_scmap._expression.genes import Genes, as_text
from scanpy_scmap._expression.labels import default_colors
from scanpy_scmap._expression.scale import Scale
from scanpy_scmap._hierarchy.tree import Tree
from scanpy_scmap._projection.index import Index
from scanpy_scmap._projection.markers.cells import TOTAL
from scanpy_scmap._types import Array, Floats, Names

LEVELS = (0.25 * np.expm1(0.085 * np.arange(128))).astype(np.float32)
"""The levels that the stored bytes stand for, in counts per 10,000."""
DEPTH, DISPERSION = 5_000, 0.5
"""The profiles have no variances. Those supplied are of negative binomial counts, in cells of this many."""
SOURCE = "NanoString's CellProfileLibrary (Danaher et al. 2022, Nat Commun 13:385), merged, rescaled and renamed"
LICENCE = "CC BY 4.0"


@dataclass(frozen=True)
class Library:
    """All types of one species."""

    genes: Genes
    codes: Array
    """Types x genes: positions in `LEVELS`."""
    variances: Floats
    """For each gene, how one type's logs differ between studies."""


@cache
def library(species: str) -> Library:
    """Read on first use."""
    with open_bundled(f"{species}_types.npz") as file, np.load(file) as stored:
        symbols, ids = (as_text(stored[name].astype(str)) for name in ("symbols", "ids"))
        genes = Genes(pd.Index(symbols, dtype=object), symbols, ids)
        return Library(genes, stored["levels"], stored["variances"].astype(np.float32))


def builtin_index(name: str) -> Index:
    """The index of a reference in the catalogue."""
    catalogue = builtin_catalogue()
    entry = catalogue["references"][name]
    types, own = as_text(list(entry["rows"])), library(entry["species"])
    codes = np.ascontiguousarray(own.codes[list(entry["rows"].values())].T)
    log_means, variances = _log_moments()
    per_gene = {
        "marker_means": LEVELS[codes],
        "marker_log_means": log_means[codes],
        "marker_log_variances": variances[codes] + own.variances[:, None] * (codes > 0),
        "marker_factors": np.zeros((len(codes), 1), np.float32),
    }
    tree = _tree(types, catalogue["parents"])
    tree = replace(tree, ids=as_text([catalogue["ids"][node] for node in tree.names]))
    about = {
        "source": SOURCE,
        "citation": "; ".join(entry["studies"]),
        "licence": LICENCE,
        "version": catalogue["version"],
    }
    about |= {fact: entry[fact] for fact in ("species", "tissue")}
    outsiders = tuple(np.flatnonzero(np.isin(types, catalogue["outsiders"])).tolist())
    scale = Scale("log", log_base=np.e, target_sum=TOTAL)
    return Index(
        "markers",
        own.genes,
        types,
        default_colors(len(types)),
        scale,
        per_gene,
        tree=tree,
        outsiders=outsiders,
        about=about,
    )


def _tree(types: Names, parents: Mapping[str, str]) -> Tree:
    """Without the groups that have one child here."""
    whole = Tree.of_parents(types, parents, "mapping")
    is_kept = (np.arange(len(whole)) < len(types)) | (np.bincount(whole.parents + 1, minlength=len(whole) + 1)[1:] > 1)
    paths = [whole.names[[node for node in path if node >= 0 and is_kept[node]]] for path in whole.paths]
    return Tree.of_parents(types, {path[-1]: path[-2] for path in paths if len(path) > 1}, "mapping")


@cache
def _log_moments() -> tuple[Floats, Floats]:
    """For each of the `LEVELS`, the mean and the variance of `log1p` among cells."""
    step = TOTAL / DEPTH
    counts = np.arange(2 * DEPTH)[:, None]
    means, size = np.maximum(LEVELS / step, 1e-9), 1 / DISPERSION
    log_binomials = np.cumsum(np.log((counts + size) / (counts + 1)), axis=0) - np.log((counts + size) / (counts + 1))
    chances = np.exp(np.maximum(log_binomials + counts * np.log(means / (means + size)), -100))
    chances /= chances.sum(axis=0)
    logs = np.log1p(step * counts)
    first, second = ((chances * logs**power).sum(axis=0) for power in (1, 2))
    return (first * (LEVELS > 0)).astype(np.float32), ((second - first**2) * (LEVELS > 0)).astype(np.float32)
