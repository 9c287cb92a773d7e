"""Pairing a query's genes with a reference's."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scanpy_scmap._messages import control, listing, warn
from scanpy_scmap._types import Names, Positions

from .genes import ENSEMBL_ID, Genes, as_text, first_rows

MIN_GENES = 50
_DECORATION = re.compile(r"^(GRC[a-z]|hg|mm)\d+_+|(__chr\w+|_ENS[A-Z]*G[\d.]+)$")


@dataclass(frozen=True)
class GeneMatch:
    """Which reference gene each query gene is."""

    query: Genes
    reference: Genes
    targets: Positions
    """For each query gene, its reference gene or -1. Query genes that share one are summed."""

    @property
    def found(self) -> Positions:
        """The reference genes that the query measures, ascending."""
        return np.flatnonzero(np.bincount(self.targets + 1, minlength=1)[1:])

    def require(self, n_usable: int, min_genes: int | None) -> None:
        """Refuse to go on with too few genes."""
        min_genes = MIN_GENES if min_genes is None else min_genes
        if n_usable >= max(min_genes, 1):
            return
        n_found = len(self.found)
        if len(self.reference) < min_genes:
            remedy = f"Index more genes, or lower {control('min_genes')}."
        elif n_found >= min_genes:
            remedy = f"{n_found - n_usable:,} more match by name, but are not expressed. Check the query's matrix."
        else:
            remedy = (
                "Check that both name their genes alike and are of one species, and that neither was cut to a few "
                "genes. If the names are in a .var column, pass it as gene_symbols."
            )
        raise ValueError(
            f"The query and the reference have only {n_usable:,} usable genes in common, of the index's "
            f"{len(self.reference):,}; at least {control('min_genes')}={min_genes} are needed. Query genes: "
            f"{listing(self.query.names)}. Reference genes: {listing(self.reference.names)}. {remedy}"
        )


def match_genes(query: Genes, reference: Genes) -> GeneMatch:
    """Match by name, then by Ensembl id, then by symbol, then ignoring case. Earlier matches are never replaced."""
    for side, genes in (("query", query), ("reference", reference)):
        if genes.are_row_numbers and genes.symbols is None and genes.ensembl is None:
            raise ValueError(
                f"The {side}'s var_names are row numbers ({listing(genes.names, 3)}), not gene names. "
                "Set var_names to gene symbols or Ensembl ids, or pass the .var column with them as gene_symbols. "
                "If the genes are in obs_names, the object is transposed: pass its .T."
            )
    targets = np.full(len(query), -1)
    if not (query.are_row_numbers or reference.are_row_numbers):
        in_query = first_rows(query.names, reference.names)
        targets[in_query[in_query >= 0]] = np.flatnonzero(in_query >= 0)
    _match_rest(targets, query.ensembl, reference.ensembl, _without_version)
    _match_rest(targets, query.symbols, reference.symbols, _undecorated)
    n_exact = np.count_nonzero(targets >= 0)
    n_by_case = _match_rest(targets, query.symbols, reference.symbols, lambda symbol: _undecorated(symbol).upper())
    if n_by_case > n_exact:
        _warn_of_species(query, reference)
    if query.ensembl is None or reference.ensembl is None:
        _add_numbered_copies(targets, query, reference)
    return GeneMatch(query, reference, targets)


def refuse_transposed(match: GeneMatch, cells: pd.Index[str]) -> None:
    """Where hardly a gene matches, see whether the query's cells do."""
    if len(match.found) < MIN_GENES and not Genes(cells).are_row_numbers:
        labels = {str(name).upper() for name in (*match.reference.names, *match.reference.labels)}
        if sum(str(name).upper() in labels for name in cells) > max(2 * len(match.found), 10):
            raise ValueError(
                f"The query looks transposed: its obs_names ({listing(cells, 3)}) are the reference's genes. "
                "An AnnData has a row for each cell, so pass its .T."
            )


def _match_rest(
    targets: Positions,
    query: Names | None,
    reference: Names | None,
    spelling: Callable[[str], str],
) -> int:
    """Pair the genes that are still free on both sides. A name that two reference genes share matches neither."""
    if query is None or reference is None:
        return 0
    free_reference = np.flatnonzero(np.bincount(targets + 1, minlength=len(reference) + 1)[1:] == 0)
    if not len(free_reference):
        return 0
    names = pd.Index([spelling(name) for name in reference[free_reference]], dtype=object)
    distinct = ~names.duplicated(keep=False) & (names != "")
    gene_named = dict(zip(names[distinct], free_reference[distinct].tolist(), strict=True))
    free_query = np.flatnonzero(targets < 0)
    targets[free_query] = [gene_named.get(spelling(name), -1) for name in query[free_query].tolist()]
    return int(np.count_nonzero(targets[free_query] >= 0))


def _without_version(identifier: str) -> str:
    return identifier.partition(".")[0].upper() if identifier[:3].upper() == "ENS" else identifier


def _undecorated(symbol: str) -> str:
    return _DECORATION.sub("", symbol) if "_" in symbol else symbol


def _add_numbered_copies(targets: Positions, query: Genes, reference: Genes) -> None:
    """Sum `GENE-1` into `GENE`, unless the reference keeps such copies apart too."""
    kept_apart = reference.copied_symbols
    copies = {gene: bare for gene, bare in query.copies.items() if targets[gene] < 0 and bare not in kept_apart}
    if copies:
        target_of = dict(zip(as_text(query.symbols).tolist(), targets.tolist(), strict=True))
        targets[list(copies)] = [target_of[bare] for bare in copies.values()]


def _species(genes: Genes) -> str | None:
    symbols = [s for s in as_text(genes.symbols)[:: max(len(genes) // 500, 1)] if s and not ENSEMBL_ID.match(s)]
    if sum(symbol.isupper() for symbol in symbols) > len(symbols) / 2:
        return "human"
    return "mouse" if sum(symbol == symbol.capitalize() for symbol in symbols) > len(symbols) / 2 else None


def _warn_of_species(query: Genes, reference: Genes) -> None:
    ours, theirs = _species(query), _species(reference)
    if ours and theirs and ours != theirs:
        warn(
            f"The query's genes look {ours} and the reference's look {theirs}: they were matched by letter case "
            "alone. Across species this misses renamed orthologues, so check the labels, or rename by an "
            "orthologue table first."
        )
