from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from scanpy_scmap._anndata.read import InputOptions, read_expression
from scanpy_scmap._experiments.sweep import PAPER_FEATURES, PAPER_SELECTORS, Sweep, run
from scanpy_scmap._experiments.trial import Query, Side, Trial
from scanpy_scmap._expression.labels import UNASSIGNED, as_name, read_labels
from scanpy_scmap._messages import listing, logger

if TYPE_CHECKING:
    from collections.abc import Iterable

    from anndata import AnnData

    from scanpy_scmap._projection.labelling import Flavor
    from scanpy_scmap._types import Column, Mask, MatrixName, ScaleName, Seed

T = TypeVar("T")
PerDataset: TypeAlias = T | Mapping[str, T]
Pair: TypeAlias = tuple[str, str]


def cross_projection(
    datasets: Mapping[str, AnnData],
    groupby: PerDataset[Column],
    *,
    positive: Iterable[Pair] | None = None,
    negative: Iterable[Pair] | None = None,
    mapping: PerDataset[Mapping[Any, str | None]] | None = None,
    selectors: str | Iterable[str] = PAPER_SELECTORS,
    n_features: int | Literal["all"] | Iterable[int | str] = PAPER_FEATURES,
    thresholds: float | Iterable[float | None] | None = None,
    classifiers: str | Iterable[str] = "centroids",
    flavor: Flavor = "paper",
    min_genes: int = 2,
    rng: Seed = 0,
    mask_obs: PerDataset[Mask] | None = None,
    use: PerDataset[MatrixName] | None = None,
    scale: PerDataset[ScaleName] | None = None,
    log_base: PerDataset[float] | None = None,
    target_sum: PerDataset[float] | None = None,
    gene_symbols: PerDataset[Column] | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Project studies on each other, as positive and negative controls.

    A positive pair is of one tissue, and its labels should agree. A negative pair is of different tissues, and
    its query should stay unassigned (Kiselev et al. 2018). Nothing is written. See :doc:`/experiments`.

    Parameters
    ----------
    datasets
        The studies, by name.
    groupby
        The `.obs` column with the cell types, or a dictionary with each study's own.
        A study that is only the query of negative pairs needs none.
    positive, negative
        Pairs of names, each `(reference, query)`. With neither, every study is projected on every other,
        and a pair is positive if it has a type in common.
    mapping
        New names for types that studies name differently: `{"PP": "gamma"}`, or `{"xin": {"PP": "gamma"}}` for
        one study. Types may share a name; they are still indexed apart. Cells of a type mapped to None count
        as unlabelled: they are neither indexed nor scored.
    selectors, n_features, thresholds, classifiers, flavor, min_genes
        As in :func:`~scanpy_scmap.metrics.self_projection`.
    rng, mask_obs, use, scale, log_base, target_sum, gene_symbols, n_jobs
        See :doc:`/input`. Those that describe a study also take a dictionary by name.

    Returns
    -------
    The table of :func:`~scanpy_scmap.metrics.self_projection`, with `control` (`"positive"` or `"negative"`),
    `reference` and `query` in place of `repeat`. A cell whose type the reference lacks is `correct` when it is
    unassigned. So for negative pairs `correct` equals `unassigned`, and `kappa` is missing.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> studies = {"first": cells[:350], "second": cells[350:]}
    >>> results = scm.metrics.cross_projection(studies, "bulk_labels", selectors="dropout", n_features=200)
    >>> results[["control", "reference", "query"]].to_numpy().tolist()
    [['positive', 'first', 'second'], ['positive', 'second', 'first']]
    """
    sweep = Sweep.of(
        selectors=selectors, n_features=n_features, thresholds=thresholds, classifiers=classifiers,
        flavor=flavor, min_genes=min_genes,
    )  # fmt: skip
    if not isinstance(datasets, Mapping):
        raise TypeError(f"datasets must be a dictionary of names and AnnData objects, not a {type(datasets).__name__}.")
    pairs = _pairs(datasets, positive, negative)
    described = {"use": use, "mask_obs": mask_obs, "scale": scale, "log_base": log_base}
    described |= {"target_sum": target_sum, "gene_symbols": gene_symbols}
    mappings = _mappings(mapping, datasets)

    sides = {}
    for name in dict.fromkeys(name for pair in pairs for name in pair):
        given = {argument: _for_study(name, datasets, argument, value) for argument, value in described.items()}
        options = InputOptions(**given, n_jobs=n_jobs)
        expression = read_expression(datasets[name], options, role=f"study {name!r}")
        logger.info("Study %r: %s cells of %s.", name, f"{expression.n_obs:,}", expression)
        sides[name] = Side(datasets[name], options, expression, None, {})
        if any(name == pair[0] or (name == pair[1] and control != "negative") for pair, control in pairs.items()):
            sides[name] = _labelled(name, sides[name], _for_study(name, datasets, "groupby", groupby), mappings[name])

    seed, trials = int(np.random.default_rng(rng).integers(2**31)), {}
    for (reference, query), stated in pairs.items():
        if reference not in trials:
            trials[reference] = Trial(sides[reference].take(sides[reference].known.codes >= 0), [], seed)
        control = _control(sides, reference, query, stated)
        columns = {"control": control, "reference": reference, "query": query}
        trials[reference].queries.append(Query(sides[query], columns, is_foreign=control == "negative"))
    return run(sweep, list(trials.values()))


def _pairs(datasets: Mapping[str, AnnData], positive: Any, negative: Any) -> dict[Pair, str | None]:
    """Each pair and its kind of control; None where the labels must tell."""
    pairs: dict[Pair, str | None] = {}
    if positive is None and negative is None:
        pairs = dict.fromkeys(permutations(datasets, 2))
    for control, given in (("positive", positive), ("negative", negative)):
        for pair in () if given is None else given:
            if not pd.api.types.is_list_like(pair, allow_sets=False) or len(pair) != 2:
                raise TypeError(f"{control} must list pairs of names, as in [('reference', 'query')], not {pair!r}.")
            _check_names(control, pair, datasets)
            if pairs.setdefault(tuple(pair), control) != control:
                raise ValueError(f"The pair {pair!r} is both a positive and a negative control. Keep it in one.")
    if not pairs:
        raise ValueError("There is no pair to project. Pass at least two studies, or use metrics.self_projection.")
    return pairs


def _check_names(argument: str, names: Iterable[str], datasets: Mapping[str, AnnData]) -> None:
    if unknown := [name for name in names if name not in datasets]:
        raise KeyError(f"{argument} names {listing(unknown)}, not among the datasets: {listing(datasets, 20)}.")


def _for_study(name: str, datasets: Mapping[str, AnnData], argument: str, value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    _check_names(argument, value, datasets)
    return value.get(name)


def _mappings(mapping: Any, datasets: Mapping[str, AnnData]) -> dict[str, dict[str, Any]]:
    """Each study's renamings: those for all, and then its own."""
    entries = {} if mapping is None else dict(mapping)
    own = {name: entry for name, entry in entries.items() if isinstance(entry, Mapping)}
    _check_names("mapping", own, datasets)
    shared = {old: new for old, new in entries.items() if old not in own}
    return {name: {as_name(old): new for old, new in {**shared, **own.get(name, {})}.items()} for name in datasets}


def _labelled(name: str, side: Side, groupby: Any, mapping: Mapping[str, Any]) -> Side:
    try:
        labels = read_labels(side.adata, groupby, side.expression.cells)
    except (KeyError, TypeError, ValueError) as error:
        raise type(error)(f"In the study {name!r}: {error.args[0]}") from None
    renamed = {old: as_name(new) for old, new in mapping.items() if not pd.isna(new) and new != UNASSIGNED}
    kept = np.array([old in renamed or old not in mapping for old in labels.types])
    if not kept.any():
        raise ValueError(f"mapping leaves the study {name!r} no type. Map fewer of them to None.")
    codes = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[labels.codes]
    labels = replace(labels, codes=codes, types=labels.types[kept], colors=labels.colors[kept])
    return replace(side, labels=labels, renamed=renamed)


def _control(sides: Mapping[str, Side], reference: str, query: str, stated: str | None) -> str:
    if stated == "negative":
        return stated
    if set(sides[reference].types) & set(sides[query].types):
        return "positive"
    apart = (
        f"{reference!r} ({listing(sides[reference].types, 3)}) and {query!r} ({listing(sides[query].types, 3)}) "
        "have no type in common"
    )
    if stated == "positive":
        raise ValueError(f"The positive pair {apart}. Give their types the same names with mapping.")
    logger.info("%s, so they are a negative control. If only their names differ, pass mapping.", apart)
    return "negative"
