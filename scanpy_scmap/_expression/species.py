"""The genes of human and mouse: their ids, their current and former symbols, and their orthologues."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cache
from itertools import count

import numpy as np
import pandas as pd

from scanpy_scmap._bundled import bundled_table
from scanpy_scmap._types import Flags, Names, Positions

from .genes import Genes, as_text, bare_id, bare_symbol, with_dashes

SPECIES = {"human": "ENSG", "mouse": "ENSMUSG"}
"""Each with the start of its Ensembl ids."""

_PROBES = 400
_SURE_SHARE, _SURE_OWN_SHARE = 0.96, 0.02
_OWN_FAMILIES = {"human": re.compile(r"ZNF\d|C\w+orf\d|LINC\d|HLA-"), "mouse": re.compile(r"Zfp\d|Gm\d|H2-|.*Rik$")}
_LEAST_KNOWN, _LEAST_KNOWN_IN_LOWER_CASE = 0.3, 0.6  # a fish shares two fifths of its symbols with us


@dataclass(frozen=True)
class GeneTable:
    """One species' genes, and the row of each id and of each symbol in upper case."""

    ids: Names
    symbols: Names
    by_id: dict[str, int]
    by_symbol: dict[str, int]
    by_former: dict[str, int]
    """Only those that one gene alone had, and that no gene has now."""

    def rows(self, genes: Genes) -> tuple[Positions, Flags]:
        """Each gene's row or -1, by its id or else by its symbol; and whether that symbol is a former one."""
        rows, is_former = np.full(len(genes), -1), np.zeros(len(genes), np.bool_)
        if genes.ensembl is not None:
            rows[:] = [self.by_id.get(bare_id(name), -1) for name in genes.ensembl.tolist()]
        if genes.symbols is not None and len(rest := np.flatnonzero(rows < 0)):
            keys = [bare_symbol(name).upper() for name in genes.symbols[rest].tolist()]
            rows[rest] = [self.by_symbol.get(key, -1) for key in keys]
            for place in np.flatnonzero(rows[rest] < 0):
                rows[rest[place]] = row = self.by_former.get(keys[place], -1)
                is_former[rest[place]] = row >= 0
        return rows, is_former


@cache
def gene_table(species: str) -> GeneTable:
    """Read on first use."""
    table = bundled_table(f"{species}_genes")
    former = table["former"][table["former"] != ""]
    former_rows = np.repeat(former.index, [names.count("|") + 1 for names in former.tolist()]).tolist()
    return GeneTable(
        as_text(table["ensembl_id"]),
        as_text(table["symbol"]),
        dict(zip(table["ensembl_id"].tolist(), count())),
        dict(zip(_keys(table["symbol"]), count())),
        dict(zip(_keys(former), former_rows, strict=True)),
    )


def _keys(symbols: pd.Series[str]) -> list[str]:
    """All at once, which is many times faster. A bar parts a gene's symbols."""
    return with_dashes("|".join(symbols.tolist())).upper().split("|")


@cache
def orthologue_pairs() -> pd.DataFrame:
    """Rows of the `human` and the `mouse` table, the surest pairs first."""
    return bundled_table("orthologues")


def species_by_ids(genes: Genes) -> str | None:
    """The one whose ids most of the genes have. This reads no table."""
    ids = [] if genes.ensembl is None else genes.ensembl[:: max(len(genes) // _PROBES, 1)].tolist()
    starts = [bare_id(name).rstrip("0123456789") for name in ids if name]
    return next((species for species, start in SPECIES.items() if 2 * starts.count(start) > len(starts)), None)


def species_of(genes: Genes) -> str | None:
    """By the ids; or else by the symbols, whatever their case, which makes a rat a mouse and a monkey a human."""
    if species := species_by_ids(genes):
        return species
    rows = np.arange(0, len(genes), max(len(genes) // _PROBES, 1))
    some = Genes(genes.names[rows], None if genes.symbols is None else genes.symbols[rows])
    symbols = [] if some.symbols is None else [bare_symbol(name) for name in some.symbols if name]
    if not symbols:
        return None
    in_upper, in_lower = (np.mean([test(name) for name in symbols]) > 0.5 for test in (str.isupper, str.islower))
    # The usual case of the letters makes one species likely. Only where that stays in doubt is the other's table read.
    shares = {}
    for species in SPECIES if in_upper or in_lower else reversed(SPECIES):
        shares[species] = np.mean(gene_table(species).rows(some)[0] >= 0)
        of_own_families = np.mean([bool(_OWN_FAMILIES[species].match(name)) for name in symbols])
        if shares[species] > _SURE_SHARE or (of_own_families > _SURE_OWN_SHARE and shares[species] > 0.5):
            break
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] >= (_LEAST_KNOWN_IN_LOWER_CASE if in_lower else _LEAST_KNOWN) else None


def with_symbols(genes: Genes) -> Genes:
    """With the table's symbols for the ids that have none."""
    symbols = as_text([""] * len(genes)) if genes.symbols is None else genes.symbols.copy()
    if genes.ensembl is not None and len(blank := np.flatnonzero(symbols == "")) and (species := species_of(genes)):
        table = gene_table(species)
        symbols[blank] = np.append(table.symbols, "")[table.rows(genes.take(blank))[0]]
    return replace(genes, symbols=symbols)
