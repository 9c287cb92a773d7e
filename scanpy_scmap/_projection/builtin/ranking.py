"""Which built-in references suit a query.

A sample of its cells is pooled by their nearest type among all of the species' types. A pool fits a type if it
shows the genes that set this type above nearly all others, and if its raised genes are the type's.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from scanpy_scmap._blocks.threads import own_threads
from scanpy_scmap._bundled import builtin_catalogue
from scanpy_scmap._expression.expression import Expression
from scanpy_scmap._expression.matching import GeneMatch
from scanpy_scmap._projection.markers.cells import logged, unit_length
from scanpy_scmap._projection.markers.comparison import PSEUDOCOUNT, typical_levels
from scanpy_scmap._projection.markers.sampling import draw_sample
from scanpy_scmap._types import Floats, Positions

from .library import LEVELS, library

LEAST_GENES, LEAST_GENES_FOR_SEVERAL = 100, 1_000
"""Fewer shared genes cannot tell tissues apart, or show that there is more than one."""
LEAST_FIT = 0.4
"""From here on a pool is of a type. Tissues reach 0.45 to 0.9, and cell lines and embryos 0.1 to 0.3."""
FIRST_SHARE, FURTHER_SHARE = 0.02, 0.05
"""The share of the cells that only a reference explains, for it to be chosen first, or beside others."""
CLEAR_LEAD = 1.25
"""Only one reference explains a pool if it fits this many times better than any other."""
BLOOD_SHARE, BLOOD_LEAD = 0.2, 1.03
"""Blood has the types of every tissue, in finer kinds. It is added where this share of the cells fit those better."""

_SAMPLE_CELLS, _LEAST_POOL, _SIGNATURE_GENES, _HIGH_QUANTILE = 1_000, 3, 30, 0.8
_BLOOD, _COMMON = "blood", "immune stromal"


@dataclass(frozen=True)
class Ranking:
    """The references of one species."""

    n_genes: int
    shares: Floats
    """Each pool's share of the cells."""
    fits: Mapping[str, Floats]
    """For each reference, how well its best type fits each pool; 0 where none does."""
    telling_fits: Mapping[str, Floats]
    """The same without the types that many tissues and tumours resemble, such as basal cells."""

    @classmethod
    def of(cls, query: Expression, match: GeneMatch, species: str, seed: int) -> Ranking:
        """`match` pairs the query's genes with those of the species' library."""
        entries = {
            name: entry for name, entry in builtin_catalogue()["references"].items() if entry["species"] == species
        }
        if len(match.found) < LEAST_GENES:
            return cls(len(match.found), np.empty(0), *[dict.fromkeys(entries, np.empty(0))] * 2)
        with own_threads:
            shares, fits = _fit_pools(query.aligned(match), match.found, species, seed)
        fits *= fits >= LEAST_FIT

        def best(without: Collection[str]) -> dict[str, Floats]:
            rows = {
                name: [row for own, row in entry["rows"].items() if own not in without]
                for name, entry in entries.items()
            }
            return {name: fits[:, own].max(axis=1) for name, own in rows.items()}

        return cls(
            len(match.found), shares, *(best(builtin_catalogue()[without]) for without in ("outsiders", "unspecific"))
        )

    def choose(self) -> list[str]:
        """The tissues whose own types are there; else blood, or the types of every tissue; else none."""
        tissues = {builtin_catalogue()["references"][name]["tissue"]: name for name in self.fits}
        blood, common = tissues[_BLOOD], tissues[_COMMON]
        chosen: list[str] = []
        while name := self._best(tissues.values(), [*chosen, blood, common], FURTHER_SHARE if chosen else FIRST_SHARE):
            chosen.append(name)
        if not chosen and (name := self._best([blood, common], [], FIRST_SHARE)):
            chosen.append(name)
        if chosen and blood not in chosen and self._only(blood, chosen, BLOOD_LEAD) >= BLOOD_SHARE:
            chosen.append(blood)
        return chosen if self.n_genes >= LEAST_GENES_FOR_SEVERAL else chosen[:1]

    def table(self) -> pd.DataFrame:
        """The chosen ones first, and then the others by their score."""
        chosen = self.choose()
        fits = np.array(list(self.fits.values()))
        columns = {"explained": (fits > 0) @ self.shares, "score": fits @ self.shares}
        table = pd.DataFrame(columns, pd.Index(list(self.fits), dtype=object, name="reference"))
        others = table.drop(chosen).sort_values("score", ascending=False, kind="stable")
        return pd.concat([table.loc[chosen].assign(chosen=True), others.assign(chosen=False)])

    def _best(self, candidates: Iterable[str], rivals: list[str], least_share: float) -> str | None:
        """Of those that explain enough cells which the rivals do not, the one with the highest score."""
        needed = [name for name in candidates if self._only(name, rivals, CLEAR_LEAD) >= least_share]
        return max(needed, key=lambda name: float(self.shares @ self.fits[name]), default=None)

    def _only(self, name: str, rivals: list[str], lead: float) -> float:
        others = np.max([self.fits[rival] for rival in rivals], axis=0) if rivals else 0
        return float(self.shares @ (self.telling_fits[name] > lead * others))


def _fit_pools(query: Expression, shared: Positions, species: str, seed: int) -> tuple[Floats, Floats]:
    """Each pool's share of the cells, and pools x types of fits."""
    codes = library(species).codes[:, shared]
    total = float(np.bincount(codes.ravel(), minlength=len(LEVELS)) @ LEVELS) / len(codes)
    ranked, log_levels = np.sort(codes.T, kind="stable"), np.log(LEVELS + PSEUDOCOUNT)
    middle, high = (log_levels[ranked[:, int(share * (len(codes) - 1))]] for share in (0.5, _HIGH_QUANTILE))
    signatures = np.array(
        [np.argpartition(high - log_levels[own], _SIGNATURE_GENES)[:_SIGNATURE_GENES] for own in codes]
    )
    genes, signatures = np.unique(signatures, return_inverse=True)
    logs, middle, high = log_levels[codes[:, genes]], middle[genes], high[genes]

    sample = draw_sample(query, query.as_shares(shared, total), _SAMPLE_CELLS, np.empty(0, np.intp), seed)
    cells = sample.on_genes(genes)
    cell_logs = logged(cells).to_scipy()
    calls = (cell_logs @ unit_length(logs - logs.mean(axis=0)).T).argmax(axis=1)
    sizes = np.bincount(calls)
    members = sparse.csr_array((1 / sizes[calls], (calls, np.arange(len(calls)))), dtype=np.float32)[
        sizes >= _LEAST_POOL
    ]
    pools = np.log(
        typical_levels((members @ cells.to_scipy()).toarray(), (members @ cell_logs).toarray()) + PSEUDOCOUNT
    )

    heights = np.maximum(np.take_along_axis(logs - high, signatures.reshape(len(logs), -1), axis=1), 0)
    reached = np.clip((pools - high)[:, signatures.reshape(len(logs), -1)], 0, heights)
    shown = np.vecdot(reached, np.square(heights)) / (np.vecdot(heights, np.square(heights)) + 3)
    cosines = unit_length(np.maximum(pools - middle, 0)) @ unit_length(np.maximum(logs - middle, 0)).T
    return sizes[sizes >= _LEAST_POOL] / len(calls), cosines * np.sqrt(shown)
