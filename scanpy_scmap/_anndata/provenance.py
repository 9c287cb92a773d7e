"""What an object says of where its cells come from."""

from __future__ import annotations

from anndata import AnnData

from scanpy_scmap._expression.genes import Genes
from scanpy_scmap._expression.species import species_by_ids
from scanpy_scmap._version import __version__

from .columns import in_memory

# CELLxGENE's names first.
_IN_UNS = {
    "source": ("title", "source"),
    "citation": ("citation",),
    "licence": ("license", "licence"),
    "species": ("organism", "species"),
    "tissue": ("tissue",),
}
_IN_OBS = {"species": ("organism", "species"), "tissue": ("tissue", "organ")}
_COMMON_NAMES = {"homo sapiens": "human", "mus musculus": "mouse"}
_MOST_VALUES = 5


def about_cells(adata: AnnData, genes: Genes) -> dict[str, str]:
    """The facts that an index keeps, as far as they are known."""
    about = {"version": __version__}
    if species := species_by_ids(genes):
        about["species"] = species
    for fact, columns in _IN_OBS.items():
        for column in (column for column in reversed(columns) if column in adata.obs.columns):
            if 0 < len(values := sorted(map(str, in_memory(adata.obs, column).dropna().unique()))) <= _MOST_VALUES:
                about[fact] = ", ".join(values)
    for fact, keys in _IN_UNS.items():
        if texts := [adata.uns[key] for key in keys if isinstance(adata.uns.get(key), str)]:
            about[fact] = texts[0]
    return {fact: _COMMON_NAMES.get(text.lower(), text) for fact, text in about.items()}
