"""The library's mean profiles, on one scale and on each species' current genes."""

import warnings

import numpy as np
import pandas as pd
import rdata

from scanpy_scmap._expression.genes import Genes
from scanpy_scmap._expression.species import SPECIES, gene_table, orthologue_pairs

from .sources import SOURCES, source

TOTAL = 1e4
STUDIES = SOURCES.dropna(subset="name").reset_index().set_index("name")
STUDIES["species"] = np.where(STUDIES.index.str.startswith("mouse-"), "mouse", "human")

# The human brain's profiles are of nuclei. Beside each, the same type as whole cells.
_WHOLE_CELLS = {
    "brain/Astrocyte": ["mouse-brain/Astrocyte.Mfe8.high"],
    "brain/Oligodendrocyte": ["mouse-brain/Myelinating.oligodendrocyte"],
    "brain/OPC": ["mouse-brain/Oligodendrocyte.precursor"],
    "brain/Microglia": ["mouse-brain/Microglia"],
    "brain/L2.3.IT": ["mouse-brain/Neuron", "retina/retinal.ganglion.cell"],
    "brain/SST": ["mouse-brain/Neuron", "retina/amacrine.cell"],
}
_WHOLE_CELL_WEIGHT = 0.6
_HORMONE_LEVEL = 1_500  # a seventh of an islet cell's RNA is its hormone


def read_profiles(sources):
    """For each species, genes x "SOURCE/PROFILE" in counts per 10,000. Genes are rows of the species' table."""
    tables = {name: _read(sources, study) for name, study in STUDIES.iterrows()}
    by_species = {}
    for species in SPECIES:
        own = {name: table for name, table in tables.items() if STUDIES.loc[name, "species"] == species}
        # The library cut all studies but the brain's to the genes of one assay.
        genes = sorted(set().union(*(table.index for name, table in own.items() if name != "brain")))
        own = {name: _normalised(table.reindex(genes)) for name, table in own.items()}
        is_linear = STUDIES["values"] == "linear"
        typical = np.sort(pd.concat([own[name] for name in own if is_linear[name]], axis=1).fillna(0), axis=0).mean(
            axis=1
        )
        own = {name: table if is_linear[name] else _unlogged(table, typical) for name, table in own.items()}
        profiles = pd.concat(own, axis=1)
        by_species[species] = _normalised(_filled(profiles).set_axis(profiles.columns.map("/".join), axis=1))
    _model_islet_cells(by_species)
    by_species = {
        species: profiles.join(_translated(by_species[other], other, profiles, species))
        for (species, profiles), other in zip(by_species.items(), reversed(by_species), strict=True)
    }
    return by_species | {"mouse": by_species["mouse"].join(_as_whole_cells(by_species["mouse"]))}


def _read(sources, study):
    with warnings.catch_warnings(action="ignore"):
        table = rdata.read_rda(source(sources, study["file"]))["profile_matrix"]
    table = table if isinstance(table, pd.DataFrame) else table.to_pandas()
    names = np.array(list(map(str, table.index)), object)
    rows = gene_table(study["species"]).rows(Genes(pd.Index(names), names))[0]
    return table.rename(columns=str).groupby(rows).sum().drop(-1, errors="ignore")


def _normalised(profiles):
    return profiles * (TOTAL / profiles.sum())


def _unlogged(profiles, typical):
    """A mean of logs cannot be inverted, but it ranks genes as the mean does. Each rank gets its `typical` level."""
    levels = profiles.fillna(0).rank(method="first").astype(int).apply(lambda ranks: typical[ranks - 1])
    return (levels * (profiles > 0)).where(profiles.notna())


def _filled(profiles):
    """A study lacks the genes that it barely detected. Those that all cells express, it lacks for another reason."""
    means = profiles.mean(axis=1)
    is_broad = (profiles.quantile(0.25, axis=1) > means / 4) & (means > 0.5)
    return profiles.T.fillna(profiles.median(axis=1) * is_broad).T


def _translated(profiles, origin, natives, species):
    """On the other species' genes. Those without an orthologue get their median level there."""
    pairs = orthologue_pairs()
    pairs = pairs[pairs[origin].isin(profiles.index) & pairs[species].isin(natives.index)].drop_duplicates(species)
    found = profiles.loc[pairs[origin]].set_axis(pairs[species]).reindex(natives.index)
    return _normalised(found.T.fillna(natives.median(axis=1)).T)


def _model_islet_cells(by_species):
    """No study has PP cells, and the mouse's has one profile for all but its beta cells.

    A PP cell is what alpha and delta cells share, with its own hormone. The mouse's types are that one profile, times
    how each human type differs from the three's mean.
    """
    human, mouse = by_species["human"], by_species["mouse"]
    types = human[["pancreas/pancreatic.A.cell", "pancreas/pancreatic.D.cell"]].set_axis(["alpha", "delta"], axis=1)
    types["PP"] = types.min(axis=1).combine(np.sqrt(types.prod(axis=1)), lambda low, middle: min(2 * low, middle))
    types.loc[gene_table("human").by_symbol["PPY"], "PP"] = _HORMONE_LEVEL
    human["pancreas/modelled PP"] = _normalised(types["PP"])

    ratios = _translated(types, "human", mouse, "mouse") + 0.5
    ratios = ratios.div(ratios.mean(axis=1), axis=0)
    for name, own in ratios.items():
        mouse[f"mouse-pancreas/modelled {name}"] = _normalised(mouse["mouse-pancreas/Endocrine.cell"] * own)


def _as_whole_cells(profiles):
    """The human brain's types, with most of what sets its nuclei apart from the mouse's cells taken out."""
    whole = sum(profiles[names].mean(axis=1) for names in _WHOLE_CELLS.values())
    factors = ((whole + 0.5) / (profiles[list(_WHOLE_CELLS)].sum(axis=1) + 0.5)) ** _WHOLE_CELL_WEIGHT
    nuclei = profiles.loc[:, profiles.columns.str.startswith("brain/")]
    return _normalised(nuclei.mul(factors, axis=0)).add_suffix(" as whole cell")
