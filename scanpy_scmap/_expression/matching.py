"""Pairing a query's genes with a reference's."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from scanpy_scmap._messages import control, listing, warn
from scanpy_scmap._types import Names, Positions

from .genes import GENE_ID, Genes, as_text, bare_id, bare_symbol, first_rows, undecorated
from .species import gene_table, orthologue_pairs, species_of

MIN_GENES = 50
RULES = (
    "your table",
    "name",
    "id",
    "symbol",
    "punctuation",
    "id and symbol",
    "former symbol",
    "orthologue",
    "letter case",
    "copy",
)
"""The ways in which genes are paired, in order."""

_PAR_Y = ("_PAR_Y", "-PAR-Y")  # the Y chromosome's copy of a gene that X has too


@dataclass(frozen=True)
class GeneMatch:
    """Which reference gene each query gene is."""

    query: Genes
    reference: Genes
    targets: Positions
    """For each query gene, its reference gene or -1. Query genes that share one are summed."""
    rules: Mapping[str, int] = field(default_factory=dict)
    """How many of the query's genes each of the `RULES` paired, if any."""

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
                f"genes. If the names are in a .var column, name it with {control('gene_symbols')}."
            )
        raise ValueError(
            f"The query and the reference have only {n_usable:,} usable genes in common, of the index's "
            f"{len(self.reference):,}; at least {control('min_genes')}={min_genes} are needed. Query genes: "
            f"{listing(self.query.names)}. Reference genes: {listing(self.reference.names)}. {remedy}"
        )


def match_genes(query: Genes, reference: Genes, translated: Names | None = None, *, as_in_r: bool = False) -> GeneMatch:
    """Pair genes by each of the `RULES` in turn. `translated` has the user's own name for each query gene, or "".

    R's scmap pairs equal names only. `as_in_r` keeps to its genes, unless those are under half of the reference's.
    """
    for side, genes in (("query", query), ("reference", reference)):
        if genes.are_row_numbers and genes.symbols is None and genes.ensembl is None:
            option = control("gene_symbols" if side == "query" else "reference_gene_symbols")
            raise ValueError(
                f"The {side}'s var_names are row numbers ({listing(genes.names, 3)}), not gene names. "
                f"Set var_names to gene symbols or Ensembl ids, or name their .var column with {option}. "
                f"If the genes are in obs_names, the object is transposed: {control('pass its .T')}."
            )
    pairing = _Pairing(query, reference)
    if translated is not None:
        given = np.flatnonzero(translated != "")
        others, other_of_gene = Genes.of(pd.DataFrame(index=pd.Index(translated[given], dtype=object)))
        pairing.add("your table", given, match_genes(others, reference).targets[other_of_gene])
    if not (query.are_row_numbers or reference.are_row_numbers):
        pairing.by_name()
    pairing.by_spelling("id", query.ensembl, reference.ensembl, bare_id)
    pairing.by_spelling("symbol", query.symbols, reference.symbols, undecorated)
    if pairing.falls_short and not (as_in_r and 2 * sum(pairing.rules.values()) >= len(reference)):
        pairing.by_spelling("punctuation", query.symbols, reference.symbols, bare_symbol)
        pairing.by_tables()
        spelling = bare_symbol
    else:
        spelling = undecorated
    n_before = sum(pairing.rules.values())
    pairing.by_spelling("letter case", query.symbols, reference.symbols, lambda name: spelling(name).upper())
    if pairing.rules.get("letter case", 0) > n_before:
        _warn_of_species(query, reference)
    pairing.add_copies()
    return GeneMatch(query, reference, pairing.targets, pairing.rules)


def refuse_transposed(match: GeneMatch, cells: pd.Index[str]) -> None:
    """Where hardly a gene matches, see whether the query's cells do."""
    if len(match.found) < MIN_GENES and not Genes(cells).are_row_numbers:
        labels = {str(name).upper() for name in (*match.reference.names, *match.reference.labels)}
        if sum(str(name).upper() in labels for name in cells) > max(2 * len(match.found), 10):
            raise ValueError(
                f"The query looks transposed: its cell names ({listing(cells, 3)}) are the reference's genes. "
                f"An AnnData has a row for each cell, so {control('pass its .T')}."
            )


class _Pairing:
    """Rules pair only genes that are still free on both sides, so an earlier match always stands."""

    def __init__(self, query: Genes, reference: Genes) -> None:
        self.query, self.reference = query, reference
        self.targets = np.full(len(query), -1)
        self.rules: dict[str, int] = {}
        self._is_free = np.ones(len(query), np.bool_), np.ones(len(reference), np.bool_)

    @property
    def falls_short(self) -> bool:
        return all(side.any() for side in self._is_free)

    def add(self, rule: str, genes: Positions, targets: Positions) -> None:
        genes, targets = genes[targets >= 0], targets[targets >= 0]
        self.targets[genes] = targets
        self._is_free[0][genes] = self._is_free[1][targets] = False
        if len(genes):
            self.rules[rule] = self.rules.get(rule, 0) + len(genes)

    def by_name(self) -> None:
        genes = first_rows(self.query.names, self.reference.names)
        targets = np.flatnonzero((genes >= 0) & self._is_free[0][genes] & self._is_free[1])
        self.add("name", genes[targets], targets)

    def by_spelling(
        self, rule: str, query: Names | None, reference: Names | None, spelling: Callable[[str], str]
    ) -> None:
        if query is not None and reference is not None and self.falls_short:
            genes, targets = map(np.flatnonzero, self._is_free)
            theirs = ["" if name.endswith(_PAR_Y) else spelling(name) for name in reference[targets].tolist()]
            if not set(ours := list(map(spelling, query[genes].tolist()))).isdisjoint(theirs):
                self.add(rule, genes, _paired(ours, theirs, targets, ""))

    def by_tables(self) -> None:
        """Within a species, by the gene that an id or a former symbol stands for. Across them, by orthologues."""
        if (
            not self.falls_short
            or (ours := species_of(self.query)) is None
            or (theirs := species_of(self.reference)) is None
        ):
            return
        genes, targets = map(np.flatnonzero, self._is_free)
        rows, is_former = gene_table(ours).rows(self.query.take(genes))
        their_rows, theirs_is_former = gene_table(theirs).rows(self.reference.take(targets))
        their_rows[[str(name).endswith(_PAR_Y) for name in as_text(self.reference.names)[targets]]] = -1
        if ours != theirs:
            pairs = orthologue_pairs()
            best = pairs[pairs[theirs].isin(their_rows)].drop_duplicates(ours)
            partners = np.append(best[theirs], -1)[pd.Index(best[ours]).get_indexer(rows)]
            self.add("orthologue", genes, _paired(partners, their_rows, targets, -1))
            self._is_free[0][genes[np.isin(rows, pairs[ours])]] = False  # a namesake of theirs is another gene
            return
        found = _paired(rows, their_rows, np.arange(len(targets)), -1)
        is_former |= theirs_is_former[found]
        # Two current symbols of one gene differ only in case, which is the next rule.
        has_id = self.query.ensembl is not None or self.reference.ensembl is not None
        for rule, which in (("id and symbol", ~is_former & has_id), ("former symbol", is_former)):
            self.add(rule, genes[which], np.append(targets, -1)[found[which]])

    def add_copies(self) -> None:
        """Sum `GENE_PAR_Y` into `GENE`. Without ids, `GENE-1` too, unless the reference keeps such copies apart."""
        query, names = self.query, as_text(self.query.names)
        text = "\n".join(map(str, names.tolist()))  # searching it first is several times faster
        free = np.flatnonzero(self.targets < 0).tolist() if any(ending in text for ending in _PAR_Y) else []
        if on_y := [gene for gene in free if str(names[gene]).endswith(_PAR_Y)]:
            on_x = first_rows(query.names, [names[gene][: -len(_PAR_Y[0])] for gene in on_y])
            self.add("copy", np.array(on_y), np.append(self.targets, -1)[on_x])
        if query.ensembl is not None and self.reference.ensembl is not None:
            return
        kept_apart = self.reference.copied_symbols
        if copies := {
            gene: bare for gene, bare in query.copies.items() if self.targets[gene] < 0 and bare not in kept_apart
        }:
            target_of = dict(zip(as_text(query.symbols).tolist(), self.targets.tolist(), strict=True))
            self.add("copy", np.array(list(copies)), np.array([target_of[bare] for bare in copies.values()]))


def _paired(keys: Any, their_keys: Any, targets: Positions, blank: object) -> Positions:
    """The target with each key, or -1. A key that two targets share matches neither."""
    theirs = pd.Index(their_keys, dtype=object if blank == "" else None)
    distinct = ~theirs.duplicated(keep=False) & (theirs != blank)
    return np.append(targets[distinct], -1)[first_rows(theirs[distinct], keys)]


def _style(genes: Genes) -> str | None:
    symbols = [s for s in as_text(genes.symbols)[:: max(len(genes) // 500, 1)] if s and not GENE_ID.match(s)]
    for style, spelling in (("in upper case", str.upper), ("capitalised", str.capitalize)):
        if sum(symbol == spelling(symbol) for symbol in symbols) > len(symbols) / 2:
            return style
    return None


def _warn_of_species(query: Genes, reference: Genes) -> None:
    ours, theirs, species = _style(query), _style(reference), species_of(query)
    if ours and theirs and ours != theirs and (species is None or species != species_of(reference)):
        warn(
            f"The query's genes are {ours} and the reference's {theirs}: they were matched by letter case alone. "
            f"Across species this misses renamed genes: check the labels, or give a table as {control('orthologues')}."
        )
