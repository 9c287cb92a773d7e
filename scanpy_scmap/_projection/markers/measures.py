"""Numbers that say how well cells fit their nearest type. `calibration.py` turns them into probabilities.

Most are sums of cubes of log ratios, which let a few clear genes outweigh many noisy ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from scanpy_scmap._blocks.containers.source import spans_of_size
from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._blocks.threads import thread_map
from scanpy_scmap._types import Array, Floats, Positions

from . import gene_kernels
from .calibration import Measures
from .cells import by_rows, chunks, evenly
from .classifier import lead, probabilities_of
from .comparison import HALF_WEIGHT_CELLS, Comparison, Expectations, over_other_types
from .neighbors import choose_anchors
from .products import times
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
        zeros = np.zeros(expected.levels.shape, np.float32)
        return cls(zeros, zeros, expected.backgrounds, expected.backgrounds, zeros[0])

    @classmethod
    def of(cls, survey: Survey, members: Positions, n_jobs: int | None) -> Context:
        """From some of these cells' neighbourhoods, for each call."""
        expected, calls, sizes = survey.expected, survey.calls[members], survey.sizes(members)
        levels, residuals, rises = (np.zeros_like(expected.levels) for _ in range(3))
        n_probes = max(_PROBES // int(np.count_nonzero(sizes)), _LEAST_PROBES_PER_TYPE)
        probes = np.sort(survey.compare(evenly(members, _PROBES // 2)).levels.T.copy())
        present = np.flatnonzero(sizes)
        groups = [evenly(members[calls == own], n_probes) for own in present]
        spans = spans_of_size(np.minimum(sizes[present], n_probes), CELLS_AT_ONCE)
        means = thread_map(lambda span: _means_by_group(survey, groups[span]), spans, n_jobs)
        for span, own in zip(spans, means, strict=True):
            levels[present[span]], residuals[present[span]], rises[present[span]] = own
        # Where the query holds less than one other type, the reference's other types make up the rest.
        rest: Array = expected.backgrounds * _positive(1 - over_other_types(np.ones_like(levels[:, :1]), sizes))
        return cls(
            platform=over_other_types(residuals, sizes),
            rises=over_other_types(1.5 * np.sqrt(rises), sizes),
            in_query=rest + _positive(over_other_types(levels, sizes)),
            in_reference=rest + _positive(over_other_types(expected.levels, sizes)),
            lowest=probes[:, probes.shape[1] // 5].copy(),
        )


def _means_by_group(survey: Survey, groups: Sequence[Positions]) -> list[Floats]:
    """Of the cells' neighbourhoods: the levels, the residuals, and the squares of the positive ones."""
    fit, sizes = survey.compare(np.concatenate(groups)), np.array([len(cells) for cells in groups])
    shares = np.repeat(np.diag(1 / sizes).astype(np.float32), sizes, axis=1)
    return [shares @ values for values in (fit.levels, fit.residuals, np.square(_positive(fit.residuals)))]


def measure(fit: Comparison, seconds: Positions, context: Context) -> Measures:
    """How each profile fits its type, whose runner-up is in `seconds`. The `spread` is that of all its genes.

    The `lenient_` measures forgive each gene as much as it varies among the reference's own cells of that type.
    """
    by_gene = _markers(fit, context) | _gains(fit, seconds, context) | _contrast(fit, context)
    return by_gene | {"spread": np.log(fit.spreads[:, 0] + 0.05)}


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
    seconds = lead(times(graph := Rows.from_scipy(survey.graph), survey.log_likelihoods, n_jobs), survey.calls)[1]
    of_chunk = partial(_measure_chunk, survey, seconds, Context.of(survey, members, n_jobs))
    parts = list(thread_map(of_chunk, [anchors[cells] for cells in chunks(len(anchors), CELLS_AT_ONCE)], n_jobs))
    before_adapting = times(graph, by_rows(probabilities_of, n_jobs, survey.plain_log_likelihoods), n_jobs)
    return joined(parts) | {"unadapted": before_adapting[anchors, survey.calls[anchors]]}


def joined(parts: Sequence[Measures]) -> Measures:
    """The measures of consecutive chunks of cells, as one."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _measure_chunk(survey: Survey, seconds: Positions, context: Context, cells: Positions) -> Measures:
    return measure(survey.compare(cells), seconds[cells], context)


def _markers(fit: Comparison, context: Context) -> Measures:
    """Of the type's markers: the `support` given, what is `kept` or `lost`, and what is `spared` beyond chance."""
    heights, residuals = fit.heights, fit.on_signature(fit.logs) - fit.on_signature(fit.log_wanted)
    # Other types barely express these genes, so their platform effect counts half.
    reached = heights - fit.of_signature(context.platform) / 2
    kept = _between(reached + residuals, heights)[:, :_STRONGEST_MARKERS]
    forgiven = np.maximum(residuals, np.minimum(residuals + fit.of_signature(fit.expected.leeways), 0))
    lenient = _between(reached + forgiven, heights)
    strongest = heights[:, :_STRONGEST_MARKERS]
    squares = np.vecdot(strongest, strongest)
    # Noise alone takes much from the faint markers that tell two close types apart.
    despite_noise = np.maximum(strongest - _MEAN_NOISE_LOSS * fit.spreads, strongest / 2)
    return {
        "support": _log_sum(_cubes(_between(heights + residuals, heights))),
        "kept": _share(np.vecdot(strongest, kept), squares),
        "spared": np.vecdot(strongest, kept - despite_noise) / (squares + _STRONGEST_MARKERS),
        "lenient_kept": _share(np.vecdot(strongest, lenient[:, :_STRONGEST_MARKERS]), squares),
        "lenient_lost": _log_sum(_cubes(_positive(heights - lenient - MARGIN * fit.spreads))),
    }


def _gains(fit: Comparison, seconds: Positions, context: Context) -> Measures:
    """Genes above the type's level: the share of the `rival`'s, any that are `gained`, and those `switched_on`."""
    expected, sums = fit.expected, np.empty((5, len(seconds)), np.float32)
    gene_kernels.sum_gains(
        (fit.logs, fit.log_wanted, fit.floors.ravel(), MARGIN * fit.spreads.ravel(), fit.types, seconds),
        (expected.levels, expected.leeways, expected.specificities),
        (context.platform, context.rises, context.lowest),
        sums,
    )
    gains = zip(("gained", "lenient_gained", "lenient_switched_on"), _log_sum(sums[2:]), strict=True)
    return {"rival": _share(sums[0], sums[1]), **dict(gains)}


def _contrast(fit: Comparison, context: Context) -> Measures:
    """Whether cells differ from the query's other types as in the reference: by all genes, and by the `higher` ones."""
    profiles, cosines = (
        (fit.logs, fit.log_wanted, fit.floors.ravel(), fit.types),
        np.empty((3, len(fit.types)), np.float32),
    )
    gene_kernels.contrast(profiles, fit.expected.leeways, (context.in_query, context.in_reference), cosines)
    return dict(zip(("contrast", "higher", "lenient_higher"), cosines, strict=True))


def _share(parts: Floats, wholes: Floats) -> Floats:
    return (parts + 2 * _PRIOR_SHARE) / (wholes + 2)


def _cubes(values: Floats) -> Floats:
    return np.vecdot(values * values, values)


def _log_sum(cubes: Floats) -> Floats:
    return np.log(cubes + 3)


def _between(values: Floats, limits: Floats) -> Floats:
    return np.minimum(_positive(values), limits)


def _positive(values: Floats) -> Floats:
    return np.maximum(values, 0)
