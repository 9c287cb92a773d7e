"""The Cell Ontology, cut to its terms, their parents and their names."""

import pandas as pd

from .sources import source

# Spellings that many references use, and that the ontology lacks.
_MORE_SYNONYMS = {
    "CL:0000624": "CD4 T cell|CD4+ T cell",
    "CL:0000625": "CD8 T cell|CD8+ T cell",
}
_NEUROENDOCRINE_CELL, _ENDOCRINE_CELL = "CL:0000165", "CL:0000163"


def build(sources, data):
    terms = pd.read_csv(source(sources, "genes/cell_ontology.csv.gz"), index_col="id", keep_default_na=False)
    for term, synonyms in _MORE_SYNONYMS.items():
        terms.loc[term, "synonyms"] += f"|{synonyms}"
    # Or the islet cells of an atlas would be grouped with its neurons.
    parents = terms.loc[_NEUROENDOCRINE_CELL, "parents"].split("|")
    terms.loc[_NEUROENDOCRINE_CELL, "parents"] = "|".join(parent for parent in parents if parent == _ENDOCRINE_CELL)
    current = terms["obsolete"] == 0
    terms.loc[~current, ["name", "parents", "synonyms"]] = ""
    terms = terms[current | terms["replaced_by"].isin(terms.index[current])]
    terms.drop(columns="obsolete").sort_index().to_csv(data / "cell_ontology.csv.xz")
