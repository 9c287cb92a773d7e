"""Choosing among references."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.read import InputOptions
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._arguments import ScaleName
from scanpy_scmap._bundled import builtin_catalogue
from scanpy_scmap._expression.genes import Genes
from scanpy_scmap._expression.matching import match_genes, refuse_transposed
from scanpy_scmap._expression.species import SPECIES, species_of
from scanpy_scmap._messages import ScmapWarning, control, listing, logger, one_line, warn
from scanpy_scmap._projection.builtin.library import library
from scanpy_scmap._projection.builtin.ranking import LEAST_GENES, Ranking
from scanpy_scmap._projection.combining import confidence_of_labels
from scanpy_scmap._projection.engine import project_on
from scanpy_scmap._projection.labelling import Settings
from scanpy_scmap._types import Column, Mask, MatrixName, Seed

from ._query import Query
from ._references import Learning, Orthologues, Source, learn_indexes

_SAMPLE_CELLS, _NAMED_NEXT = 3_000, 2


def rank_references(
    adata: AnnData,
    references: Mapping[str, Source] | Sequence[str] | None = None,
    *,
    groupby: Column | Sequence[Column] | Mapping[str, Column | Sequence[Column]] | None = None,
    orthologues: Orthologues | None = None,
    rng: Seed = 0,
    mask_obs: Mask | None = None,
    use: MatrixName | None = None,
    scale: ScaleName | None = None,
    log_base: float | None = None,
    gene_symbols: Column | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Tell how well each reference explains a query, from a sample of its cells.

    Built-in references are ranked as :func:`~scanpy_scmap.tl.annotate` does to choose (:doc:`/builtin`). Those that you
    give each label the sample, so their figures compare only with each other.

    Parameters
    ----------
    adata
        The query, which stays as it is.
    references
        A list of names or paths, or a mapping of names to anything that `tl.annotate` takes.
        By default, the built-in ones.
    groupby, orthologues
        As for :func:`~scanpy_scmap.tl.annotate`.
    rng, mask_obs, use, scale, log_base, gene_symbols, n_jobs
        See :doc:`/input`.

    Returns
    -------
    A row for each reference, the best first:

    `explained`
        The share of the cells that fit one of its types.
    `score`
        How well they do on average, from 0 to 1; the others count as 0.
    `chosen`, `species`
        For the built-in ones: whether `tl.annotate` would use it, and its species. The query's own species comes first.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> scm.tl.rank_references(sc.datasets.pbmc68k_reduced()).index[0]
    'human-blood'
    """
    options = InputOptions(use, mask_obs, scale, log_base, None, gene_symbols, n_jobs)
    query = Query.read(adata, options, Settings(rng=rng), orthologues=orthologues, key=KEY, out=True)
    learning = Learning(groupby, None, InputOptions(n_jobs=n_jobs), None, rng)
    if references is not None:
        return _rank_given(query, _by_name(references), learning)
    learning.refuse_unused("No reference is given")
    own = _species(query)
    tables = [_rank_builtin(query, species).table() for species in sorted(SPECIES, key=lambda species: species != own)]
    table = pd.concat(tables)
    table["species"] = [builtin_catalogue()["references"][name]["species"] for name in table.index]
    return table.assign(chosen=table["chosen"] & (table["species"] == own))


def choose_builtin(query: Query) -> tuple[list[str], pd.DataFrame]:
    """The references to use and the ranking of their species, of which the user is told."""
    species = _species(query)
    ranking = _rank_builtin(query, species or next(iter(SPECIES)))
    table, n_genes = ranking.table(), ranking.n_genes
    chosen = list(table.index[table["chosen"]]) if species else []
    if chosen:
        shown = [f"{name} (explains {share:.0%})" for name, share in table["explained"].items()]
        used, following = " and ".join(shown[: len(chosen)]), " and ".join(shown[len(chosen) :][:_NAMED_NEXT])
        logger.info("Chose %s. Next came %s.", used, following)
        return chosen, table
    if species is None:
        cause = f"The genes ({listing(query.expression.genes.labels, 3)}) are neither human nor mouse"
        remedy = f", or a table of {control('orthologues')}"
    elif n_genes < LEAST_GENES:
        cause, remedy = f"Only {n_genes} genes are known, too few to tell the tissue", ", or name a built-in one"
    else:
        cause, remedy = f"The cells fit no {species} tissue, as with a cell line or an embryo", ""
    warn(
        f"No built-in reference fits, so all cells are unassigned. {cause}. Bring labelled cells as a reference, as in "
        f"{control('tl.annotate(adata, reference, groupby)')}{remedy}."
    )
    return [], table.assign(chosen=False)


def _species(query: Query) -> str | None:
    genes, translated = query.expression.genes, query.settings.translated
    if translated is not None:
        genes = Genes.of(pd.DataFrame(index=pd.Index(translated[translated != ""], dtype=object)))[0]
    return species_of(genes)


def _rank_builtin(query: Query, species: str) -> Ranking:
    with warnings.catch_warnings(action="ignore", category=ScmapWarning):  # labelling matches the genes again
        match = match_genes(query.expression.genes, library(species).genes, query.settings.translated)
    refuse_transposed(match, query.expression.obs_names)
    seed = int(np.random.default_rng(query.settings.rng).integers(2**63))
    return Ranking.of(query.expression, match, species, seed)


def _by_name(references: Any) -> Mapping[str, Any]:
    """A path in a list is called by its file's name."""
    if isinstance(references, Mapping):
        return references
    sources = list(references) if isinstance(references, list | tuple | pd.Index) else [references]
    named = {Path(source).name: source for source in sources if isinstance(source, str | os.PathLike)}
    if len(named) < len(sources):
        raise TypeError("These references need names of their own. Pass a mapping, such as {'a': first, 'b': second}.")
    return named


def _rank_given(query: Query, sources: Mapping[str, Any], learning: Learning) -> pd.DataFrame:
    """A reference that cannot label the query explains none of it."""
    sample, rows = query.expression.sample(_SAMPLE_CELLS, np.random.default_rng(query.settings.rng)), {}
    for name, reference in learn_indexes(sources, learning, threshold=None, names=None).items():
        try:
            [(projection, _)] = project_on({name: reference}, sample, query.settings, query.record).values()
        except ValueError as error:
            warn(one_line(error))
            rows[name] = 0.0, 0.0
        else:
            confidences = np.where(projection.nodes >= 0, confidence_of_labels(projection), 0)
            rows[name] = float(np.mean(projection.nodes >= 0)), float(confidences.mean())
    table = pd.DataFrame(rows.values(), pd.Index(list(rows), dtype=object, name="reference"), ["explained", "score"])
    return table.sort_index().sort_values("score", ascending=False, kind="stable")
