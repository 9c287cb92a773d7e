"""Gene names, symbols and Ensembl ids."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from scanpy_scmap._types import Array, Names, Positions

# Cell Ranger puts the genome before each name where there are several, and Seurat turns underscores into dashes.
_GENOME = r"(?:GRC[a-z]|hg|mm)\d+[_-]+"
GENE_ID = re.compile(
    rf"(?:{_GENOME})?(ENS[A-Z]*G\d+|FBgn\d+|WBGene\d+|ZDB-GENE-\d+-\d+|AT[1-5CM]G\d{{5}})", re.IGNORECASE
)
"""Of Ensembl, FlyBase, WormBase, ZFIN or TAIR."""
_DECORATION = re.compile(rf"^{_GENOME}|(__chr\w+|_ENS[A-Z]*G[\d.]+)$")
_BARCODE = re.compile(r"(.*[^A-Za-z])?[ACGT]{12,}([^A-Za-z].*)?$")
_SYMBOL = re.compile(r"[A-Za-z0-9][\w.\-/@]{0,24}")
_SYMBOL_COLUMN = re.compile(
    r"(feature|gene|hgnc|mgi|external_gene)?[_. ]?(short_name|names?|symbols?)|genes?", re.IGNORECASE
)
# Entrez ids are numbers too, but any real set of them reaches far beyond this.
_MOST_ROWS = 100_000
_remembered = lru_cache(2**17)  # every call spells the same few thousand names


@dataclass(frozen=True)
class Genes:
    """Distinct gene names, with each gene's symbol and database id where the object has them ("" if not)."""

    names: pd.Index[str]
    symbols: Names | None = None
    ensembl: Names | None = None
    with_copies: frozenset[str] | None = None
    """For a subset: the symbols that had a numbered copy (`GENE-1`) in the whole object."""

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def of(cls, var: pd.DataFrame, gene_symbols: str | None = None) -> tuple[Genes, Positions]:
        """The distinct genes of a table, and the gene that each row stands for. `gene_symbols` names a column."""
        names = var.index
        symbols, ensembl = _find_identifiers(var, gene_symbols)
        if names.is_unique:
            return cls(names, symbols, ensembl), np.arange(len(names))
        first = np.flatnonzero(~names.duplicated())
        return cls(names[first], _take(symbols, first), _take(ensembl, first)), names[first].get_indexer(names)

    def take(self, genes: Array) -> Genes:
        """The given genes, in the given order."""
        symbols = _take(self.symbols, genes)
        with_copies = self.copied_symbols and self.copied_symbols.intersection(() if symbols is None else symbols)
        return Genes(self.names[genes], symbols, _take(self.ensembl, genes), with_copies)

    @cached_property
    def copies(self) -> dict[int, str]:
        """The genes that `var_names_make_unique` renamed, with the symbol that each had before."""
        symbols = [] if self.symbols is None else self.symbols.tolist()
        parts = [(gene, symbol.rpartition("-")) for gene, symbol in enumerate(symbols) if "-" in symbol]
        numbered = {gene: bare for gene, (bare, _, suffix) in parts if suffix.isdigit() and bare}
        present = set(numbered.values()).intersection(symbols) if numbered else set()
        return {gene: bare for gene, bare in numbered.items() if bare in present}

    @property
    def copied_symbols(self) -> frozenset[str]:
        """The symbols of which the whole object keeps numbered copies."""
        return frozenset(self.copies.values()) if self.with_copies is None else self.with_copies

    @property
    def are_row_numbers(self) -> bool:
        """Whether the names are only positions."""
        return _are_row_numbers(self.names)

    @property
    def labels(self) -> Names:
        """What to call each gene in a table or plot."""
        names = as_text(self.names)
        return names if self.symbols is None else np.where(self.symbols == "", names, self.symbols)


def are_barcodes(names: pd.Index[str]) -> bool:
    """Whether these are the names of cells from droplets."""
    return _mostly(_BARCODE, names)


@_remembered
def bare_id(name: str) -> str:
    """A gene's id without its genome and its version, in upper case."""
    return found[1].upper() if (found := GENE_ID.match(name)) else name


@_remembered
def undecorated(symbol: str) -> str:
    """Without its genome or its locus."""
    return symbol if symbol.isalnum() else _DECORATION.sub("", symbol)


@_remembered
def bare_symbol(symbol: str) -> str:
    """Undecorated, and with dashes."""
    return symbol if symbol.isalnum() else with_dashes(undecorated(symbol))


def with_dashes(text: str) -> str:
    """In place of underscores and dots, which programs swap."""
    return text.replace("_", "-").replace(".", "-")


def as_text(values: Any) -> Names:
    """Python strings in an object array, from any of pandas' or NumPy's string types."""
    return np.asarray(values, dtype=object)


def first_rows(index: pd.Index[str], names: Any) -> Positions:
    """The first row of `index` that has each name, or -1."""
    if index is names:
        return np.arange(len(names))
    wanted = pd.Index(names, dtype=index.dtype if index.dtype.kind == "O" else None)  # or pandas converts the index
    if index.is_unique:
        return index.get_indexer(wanted)
    first = np.flatnonzero(~index.duplicated())
    return np.append(first, -1)[index[first].get_indexer(wanted)]


def _find_identifiers(var: pd.DataFrame, gene_symbols: str | None) -> tuple[Names | None, Names | None]:
    text = {str(name): var[name] for name in var.columns if var[name].dtype.kind in "OUT"}
    named_by_id = _mostly(GENE_ID, var.index)
    ids = var.index if named_by_id else next((c for c in text.values() if _mostly(GENE_ID, c)), None)
    if gene_symbols is not None:
        symbols = var[gene_symbols]
    elif named_by_id or _are_numbers(var.index):
        likely_first = sorted(text, key=lambda name: not _SYMBOL_COLUMN.fullmatch(name))
        symbols = next((text[name] for name in likely_first if _holds_symbols(name, text[name])), None)
    else:
        symbols = var.index
    return _filled(symbols), _filled(ids)


def _some(values: Any) -> list[str]:
    """A few values from across a column, without the missing ones."""
    return [value for value in as_text(values[:: max(len(values) // 64, 1)]) if isinstance(value, str) and value]


def _mostly(pattern: re.Pattern[str], values: Iterable[object]) -> bool:
    some = _some(values.array if isinstance(values, pd.Series) else values)
    return sum(bool(pattern.match(value)) for value in some) > len(some) / 2


def _holds_symbols(name: str, column: Any) -> bool:
    some = _some(as_text(column))
    symbols = {s for s in some if _SYMBOL.fullmatch(s) and not s.isdigit() and not GENE_ID.match(s)}
    # CELLxGENE fills a third or more of its symbol column with ids.
    return len(symbols) > len(some) * (0.1 if _SYMBOL_COLUMN.fullmatch(name) else 0.8)


def _are_numbers(names: Any) -> bool:
    return all(str(name).isdigit() for name in names[:: max(len(names) // 64, 1)])


def _are_row_numbers(names: Any) -> bool:
    return _are_numbers(names) and all(str(name).isdigit() and int(name) < _MOST_ROWS for name in names)


def _filled(column: Any) -> Names | None:
    if column is None:
        return None
    values = as_text(column)
    if pd.api.types.infer_dtype(values, skipna=False) == "string":
        return values
    return as_text(["" if pd.isna(value) else str(value) for value in values])


def _take(values: Names | None, genes: Array) -> Names | None:
    return None if values is None else values[genes]
