"""Each species' genes with their former symbols, and the orthologues between mouse and human."""

import pandas as pd

from .sources import source

# MGI does not tell former symbols from other aliases.
_FORMER = {"human": "previous", "mouse": "aliases"}
# Well-known pairs that Ensembl's table lacks.
_MORE_ORTHOLOGUES = {"Lyz2": "LYZ", "Lyz1": "LYZ", "Hbb-bs": "HBB", "Hbb-bt": "HBB", "Hba-a1": "HBA1", "Hba-a2": "HBA2"}


def read_genes(sources, species):
    genes = pd.read_csv(source(sources, f"genes/{species}.csv.gz"), keep_default_na=False)
    return genes.drop_duplicates("ensembl_id").sort_values("ensembl_id", ignore_index=True)


def build(sources, data):
    ids = {}
    for species, column in _FORMER.items():
        genes = read_genes(sources, species)
        former = genes[column].str.upper().str.split("|").explode().rename("name").reset_index().drop_duplicates()
        is_plain = former["name"].str.fullmatch(r"[\w.-]+") & ~former["name"].isin(genes["symbol"].str.upper())
        former = former[is_plain].drop_duplicates("name", keep=False).groupby("index")["name"].agg("|".join)
        genes.assign(former=former)[["ensembl_id", "symbol", "former"]].to_csv(
            data / f"{species}_genes.csv.xz", index=False
        )
        ids[species] = genes.set_index("symbol")["ensembl_id"]

    pairs = pd.read_csv(source(sources, "genes/orthologues.csv.gz"), keep_default_na=False)
    pairs["same_name"] = pairs["mouse_symbol"].str.upper() == pairs["human_symbol"]
    pairs = pairs[(pairs["kind"] != "ortholog_many2many") | (pairs["confident"] == 1) | pairs["same_name"]]
    pairs = pairs.sort_values(["same_name", "confident", "mouse_id"], ascending=[False, False, True])
    more = {
        "mouse_id": ids["mouse"][list(_MORE_ORTHOLOGUES)],
        "human_id": ids["human"][list(_MORE_ORTHOLOGUES.values())],
    }
    pairs = pd.concat([pd.DataFrame({name: own.to_numpy() for name, own in more.items()}), pairs[list(more)]])
    rows = pd.DataFrame({species: pd.Index(own).get_indexer(pairs[f"{species}_id"]) for species, own in ids.items()})
    rows[(rows >= 0).all(axis=1)].drop_duplicates().to_csv(data / "orthologues.csv.xz", index=False)
