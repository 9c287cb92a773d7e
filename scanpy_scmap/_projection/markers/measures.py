"""Numbers that say how well cells fit their nearest type. `calibration.py` turns them into probabilities.

Most are sums of cubes of log ratios, which let a few clear genes outweigh many noisy ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._types import Array, Floats, Positions

from .calibration import Measures
from .cells import chunks, evenly
from .classifier import lead, probabilities_of
from .comparison import HALF_WEIGHT_CELLS, Comparison, Expectations, over_other_types
from .neighbors import choose_anchors
from .survey import Survey

MARGIN = 0.8
"""How far a gene may deviate at no cost, in standard deviations of all genes from the reference."""
CELLS_AT_ONCE = 128  # their dense levels stay in the cache

_STRONGEST_MARKERS = 20
_MEAN_NOISE_LOSS = 0.4  # the mean of the negative part of a standard normal
_PRIOR_SHARE = 0.6  # faint markers say little either way
_PROBES, _LEAST_PROBES_PER_TYPE = 400, 16
_LEAST_BEST_CELLS, _OWN_WEIGHT = 8, 0.3
_LEAST_RANGE = 0.3


@dataclass(frozen=True)
class Context:
    """What the query's other types show, for each type and gene. What they share with it is no evidence of type."""

    platform: Floats
    """Their mean log ratio to the reference."""
    rises: Floats
    """How far above the reference their higher cells lie, as under stress."""
    in_query: Floats
    in_reference: Floats
    """Their levels on either side."""
    lowest: Floats
    """For each gene, the level that four fifths of the query reach."""

    @classmethod
    def without_others(cls, expected: Expectations) -> Context:
        """For a cell on its own."""
        zeros = np.broadcast_to(np.float32(0), expected.levels.shape)
        return cls(zeros, zeros, expected.backgrounds, expected.backgrounds, zeros[0])

    @classmethod
    def of(cls, survey: Survey, members: Positions, n_jobs: int | None) -> Context:
        """From some of these cells' neighbourhoods, for each call."""
        expected, calls, sizes = survey.expected, survey.calls[members], survey.sizes(members)
        levels, residuals, rises = (np.zeros_like(expected.levels) for _ in range(3))
        n_probes = max(_PROBES // int(np.count_nonzero(sizes)), _LEAST_PROBES_PER_TYPE)
        groups = [evenly(members[calls == own], n_probes) for own in np.flatnonzero(sizes)]
        fits = thread_map(survey.compare, [evenly(members, _PROBES // 2), *groups], n_jobs)
        probes = np.sort(next(fits).levels.T)
        for own, fit in zip(np.flatnonzero(sizes), fits, strict=True):
            levels[own], residuals[own] = fit.levels.mean(axis=0), fit.residuals.mean(axis=0)
            rises[own] = 1.5 * np.sqrt(np.square(_positive(fit.residuals)).mean(axis=0))
        # Where the query holds less than one other type, the reference's other types make up the rest.
        rest: Array = expected.backgrounds * _positive(1 - over_other_types(np.ones_like(levels[:, :1]), sizes))
        return cls(
            platform=over_other_types(residuals, sizes),
            rises=over_other_types(rises, sizes),
            in_query=rest + _positive(over_other_types(levels, sizes)),
            in_reference=rest + _positive(over_other_types(expected.levels, sizes)),
            lowest=probes[:, probes.shape[1] // 5],
        )


def measure(fit: Comparison, seconds: Positions, context: Context) -> Measures:
    """How each profile fits its type, whose runner-up is in `seconds`. The `spread` is that of all its genes.

    The `lenient_` measures forgive each gene as much as it varies among the reference's own cells of that type.
    """
    platform, leeways = context.platform[fit.types], fit.expected.leeways[fit.types]
    by_gene = _markers(fit, platform, leeways) | _gains(fit, platform, leeways, seconds, context)
    return by_gene | _contrast(fit, leeways, context) | {"spread": np.log(fit.spreads[:, 0] + 0.05)}


def measure_neighborhoods(survey: Survey, members: Positions, n_jobs: int | None) -> Measures:
    """For each of these cells of the sample, taken as a query, how its neighbourhood and its call fit.

    Each measure comes in five forms:

    - `best.` is the mean over the tenth of the call's cells that fit best, which are of that type if any are.
    - `query.` is the mean of that over all calls: is this the reference's tissue?
    - `type.` is its difference from the other calls: does this type fit as well as the rest?
    - `within.` is the neighbourhood's difference from the best: is it another population with the same call?
    - `odd.` is that difference beside those of other neighbourhoods. In a clean query, a small one already tells.
    """
    calls, sizes, graph = survey.calls[members], survey.sizes(members), survey.own_graph[members][:, members]
    anchors = choose_anchors(graph, calls, survey.n_detected[members])
    own = _measure_anchors(survey, members, members[anchors], n_jobs)
    values, best = np.column_stack(list(own.values())), np.zeros((len(sizes), len(own)), np.float32)
    ranked = np.argsort(-(own["kept"] + own["higher"]), kind="stable")
    for call in np.flatnonzero(sizes):
        of_call = ranked[calls[anchors[ranked]] == call]
        best[call] = values[of_call[: max(len(of_call) // 10, _LEAST_BEST_CELLS)]].mean(axis=0)
    to_anchors = graph[:, anchors]
    values = to_anchors @ values / to_anchors.sum(axis=1)[:, None]

    weights = np.square(sizes / (sizes + HALF_WEIGHT_CELLS)).astype(np.float32)[:, None]
    total, within = (weights * best).sum(axis=0), values - best[calls]
    # Where the query holds hardly any other call, the call's own weight takes its difference to zero.
    others = (total + (_OWN_WEIGHT - weights) * best) / (weights.sum() + _OWN_WEIGHT - weights)
    low, middle, high = np.quantile(
        within[anchors], [0.25, 0.5, 0.75], axis=0, weights=sizes[calls[anchors]] ** -0.5, method="inverted_cdf"
    )
    tables = {
        "best.": best[calls],
        "query.": np.broadcast_to(total / weights.sum(), values.shape),
        "type.": (best - others)[calls],
        "within.": within,
        "odd.": np.arcsinh((within - middle) / (2 * (high - low) + _LEAST_RANGE)),
    }
    return {prefix + name: table[:, i] for prefix, table in tables.items() for i, name in enumerate(own)}


def _measure_anchors(survey: Survey, members: Positions, anchors: Positions, n_jobs: int | None) -> Measures:
    seconds = lead(survey.graph @ survey.log_likelihoods, survey.calls)[1]
    of_chunk = partial(_measure_chunk, survey, seconds, Context.of(survey, members, n_jobs))
    parts = list(thread_map(of_chunk, [anchors[cells] for cells in chunks(len(anchors), CELLS_AT_ONCE)], n_jobs))
    before_adapting = survey.graph @ probabilities_of(survey.plain_log_likelihoods)
    return joined(parts) | {"unadapted": before_adapting[anchors, survey.calls[anchors]]}


def joined(parts: Sequence[Measures]) -> Measures:
    """The measures of consecutive chunks of cells, as one."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _measure_chunk(survey: Survey, seconds: Positions, context: Context, cells: Positions) -> Measures:
    return measure(survey.compare(cells), seconds[cells], context)


def _markers(fit: Comparison, platform: Floats, leeways: Floats) -> Measures:
    """Of the type's markers: the `support` given, what is `kept` or `lost`, and what is `spared` beyond chance."""
    heights, residuals = fit.heights, fit.on_signature(fit.residuals)
    # Other types barely express these genes, so their platform effect counts half.
    reached = heights - fit.on_signature(platform) / 2
    kept = np.clip(reached + residuals, 0, heights)[:, :_STRONGEST_MARKERS]
    lenient = np.clip(reached + np.maximum(residuals, np.minimum(residuals + fit.on_signature(leeways), 0)), 0, heights)
    strongest = heights[:, :_STRONGEST_MARKERS]
    # Noise alone takes much from the faint markers that tell two close types apart.
    despite_noise = np.maximum(strongest - _MEAN_NOISE_LOSS * fit.spreads, strongest / 2)
    return {
        "support": _log_cubes(np.clip(heights + residuals, 0, heights)),
        "kept": _share(kept, strongest, strongest),
        "spared": np.vecdot(strongest, kept - despite_noise) / (np.vecdot(strongest, strongest) + _STRONGEST_MARKERS),
        "lenient_kept": _share(lenient[:, :_STRONGEST_MARKERS], strongest, strongest),
        "lenient_lost": _log_cubes(heights - lenient - MARGIN * fit.spreads),
    }


def _gains(fit: Comparison, platform: Floats, leeways: Floats, seconds: Positions, context: Context) -> Measures:
    """Genes above the type's level: the share of the `rival`'s, any that are `gained`, and those `switched_on`."""
    rises = fit.residuals - _positive(platform)
    of_rival = _positive(fit.log(fit.expected.levels[seconds]) - fit.log_wanted)
    rival = _share(np.minimum(_positive(rises), of_rival), of_rival, of_rival * of_rival * of_rival)
    np.minimum(rises, fit.residuals - context.rises[fit.types], out=rises)
    above_the_rest = fit.logs - fit.log(context.lowest)
    strict, lenient = np.minimum(rises, above_the_rest), np.minimum(rises - leeways, above_the_rest)
    margins, specificities = MARGIN * fit.spreads, fit.expected.specificities
    return {
        "rival": rival,
        "gained": _log_cubes((strict - margins) * specificities),
        "lenient_gained": _log_cubes((lenient - margins) * specificities),
        "lenient_switched_on": _log_cubes(lenient * (2 * fit.floors) / (fit.wanted + 2 * fit.floors)),
    }


def _contrast(fit: Comparison, leeways: Floats, context: Context) -> Measures:
    """Whether cells differ from the query's other types as in the reference: by all genes, and by the `higher` ones."""
    found = fit.logs - fit.log(context.in_query[fit.types])
    wanted = fit.log_wanted - fit.log(context.in_reference[fit.types])
    lenient, higher = found - np.clip(found - wanted, -leeways, leeways), _positive(wanted)
    return {
        "contrast": _cosines(found, wanted),
        "higher": _cosines(_positive(found), higher),
        "lenient_higher": _cosines(_positive(lenient), higher),
    }


def _cosines(a: Floats, b: Floats) -> Floats:
    return np.vecdot(a, b) / np.sqrt((np.vecdot(a, a) + 2) * (np.vecdot(b, b) + 2))


def _share(parts: Floats, wholes: Floats, weights: Floats) -> Floats:
    return (np.vecdot(weights, parts) + 2 * _PRIOR_SHARE) / (np.vecdot(weights, wholes) + 2)


def _log_cubes(values: Floats) -> Floats:
    positive = _positive(values)
    return np.log(np.vecdot(positive * positive, positive) + 3)


def _positive(values: Floats) -> Floats:
    return np.maximum(values, 0)
