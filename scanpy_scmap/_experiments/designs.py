"""Which cells are projected on which: splits of one study, or pairs of studies."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._anndata.labels import labelled_cells, read_labels
from scanpy_scmap._anndata.read import InputOptions, read_expression
from scanpy_scmap._expression.labels import UNASSIGNED, as_name
from scanpy_scmap._messages import listing, logger
from scanpy_scmap._types import Column, Flags, Positions, Seed

from .trial import Query, Side, Trial

type Pair = tuple[str, str]


def trials_within(
    adata: AnnData, groupby: Column, options: InputOptions, n_repeats: int, reference_fraction: float, rng: Seed
) -> list[Trial]:
    """Random splits of one study into a reference and a query."""
    expression = read_expression(adata, options, role="reference")
    expression, labels = labelled_cells(expression, read_labels(adata, groupby, expression.cells))
    if len(labels.types) < 2 or len(labels.types) == expression.n_obs:
        raise ValueError(
            f"Self-projection needs at least two types, and a type with at least two cells. .obs[{labels.column!r}] "
            f"has {listing(labels.types)} on {expression.n_obs:,} cells."
        )
    logger.info("Splitting %s cells of %s.", f"{expression.n_obs:,}", expression)

    cells, trials = Side(adata, options, expression, labels, {}), []
    for repeat, seed in enumerate(np.random.default_rng(rng).integers(2**31, size=n_repeats).tolist()):
        kept = _stratified(labels.codes, reference_fraction, np.random.default_rng(seed))
        trials.append(Trial(cells.take(kept), [Query(cells.take(~kept), {"repeat": repeat})], seed))
    return trials


def trials_between(
    datasets: Mapping[str, AnnData],
    groupby: Any,
    positive: Any,
    negative: Any,
    mapping: Any,
    described: Mapping[str, Any],
    rng: Seed,
) -> list[Trial]:
    """One trial for each study that is a reference. `described` holds `InputOptions`, for all studies or by name."""
    if not isinstance(datasets, Mapping):
        raise TypeError(f"datasets must be a dictionary of names and AnnData objects, not a {type(datasets).__name__}.")
    pairs = _pairs(datasets, positive, negative)
    mappings = _mappings(mapping, datasets)

    sides = {}
    for name in dict.fromkeys(name for pair in pairs for name in pair):
        given = {argument: _for_study(name, datasets, argument, value) for argument, value in described.items()}
        options = InputOptions(**given)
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
    return list(trials.values())


def _stratified(codes: Positions, fraction: float, rng: np.random.Generator) -> Flags:
    """That fraction of each type. Unlike scikit-learn's split, it leaves no type out of the reference, however rare."""
    sizes = np.bincount(codes)
    quotas = np.maximum(np.minimum(np.round(fraction * sizes), sizes - 1), 1)
    by_type = np.lexsort((rng.random(len(codes)), codes))
    place_in_type = np.argsort(by_type) - (np.cumsum(sizes) - sizes)[codes]
    return place_in_type < quotas[codes]


def _pairs(datasets: Mapping[str, AnnData], positive: Any, negative: Any) -> dict[Pair, str | None]:
    """Each pair and its kind of control; None where the labels decide."""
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
