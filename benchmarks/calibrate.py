"""Fit the marker method's weights: `python -m benchmarks.calibrate` rewrites its `weights.json`.

It needs the studies in `benchmarks.tasks.DATA`, and takes a few minutes. The forms below were chosen by leaving out one
tissue at a time; `python -m benchmarks.left_out` scores them in that way.
"""

import json
import logging
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.lessons import lessons
from scanpy_scmap._anndata.read import InputOptions, read_expression
from scanpy_scmap._blocks.threads import own_threads
from scanpy_scmap._expression.matching import match_genes
from scanpy_scmap._hierarchy.tree import Tree
from scanpy_scmap._projection.markers import calibration
from scanpy_scmap._projection.markers.calibration import log_odds, probability
from scanpy_scmap._projection.markers.cells import Sample
from scanpy_scmap._projection.markers.droplets import depths
from scanpy_scmap._projection.markers.measures import measure_neighborhoods
from scanpy_scmap._projection.markers.models import Calls, PlainModel, relative_fit
from scanpy_scmap._projection.markers.reference import PANEL_GENES, SharedReference
from scanpy_scmap._projection.markers.survey import Survey

# For each probability, the tests that must all be passed, and the measures that each one weighs.
FORMS = {
    "together": {
        "similarity": {
            "tissue": ["query.spared", "query.higher", "query.rival", "query.gained"],
            "type": [
                *("best.kept", "best.gained", "type.kept", "type.contrast", "type.gained"),
                *("within.lenient_kept", "within.lenient_gained", "within.lenient_higher"),
            ],
            "population": [
                *("best.support", "within.lenient_lost", "within.lenient_switched_on", "within.unadapted"),
                "odd.lenient_gained",
            ],
        },
        "confidence": {"right": ["known", "call", "fit", "depth"]},
        "group": {"within": ["shown", "top", "known", "query.unadapted", "query.rival"]},
    },
    "alone": {
        "similarity": {"type": ["kept", "higher", "gained", "call", "spread"]},
        "confidence": {"right": ["known", "call", "depth"]},
        "group": {"within": ["shown", "top", "known"]},
    },
}
# The weight of each kind of lesson: of its known and its unknown cells in the similarity, and of all in the confidence.
KINDS = pd.DataFrame(
    {
        "transfer": (1.0, 0.45, 1.0),
        "species": (0.15, 0.03, 0.1),
        "pure": (0.35, 0.04, 0.1),
        "close": (0.3, 0, 0.05),
        "stressed": (0.25, 0, 0.05),
        "shallow": (0.07, 0, 0.15),
        "panel": (0.06, 0.02, 0.15),
        "joined": (0.04, 0, 0),
        "missing": (0.1, 0.6, 0.15),
        "replaced": (0, 0.1, 0),
        "narrow": (0.08, 0.05, 0.05),
        "small": (0.03, 0.15, 0),
        "foreign": (0, 0.45, 0.03),
    },
    index=["known", "unknown", "confidence"],
).T
# For the test of a group: the weight of each kind of lesson, with a tree of its own and with groups from a column.
TREE_KINDS = {
    "foreign": 1,
    "missing": 1,
    "narrow": 0.5,
    "pure": 0.3,
    "replaced": 0.3,
    "transfer": 0.3,
    "grouped transfer": 1,
    "grouped subtypes": 1,
    "grouped missing": 1,
}
CELLS_PER_LESSON = 60
"""Of the known cells, and of the unknown ones."""
WRONG_LABELS = 0.02
PENALTY = 0.002


def observe_all():
    """The measures and the truth of some cells of every lesson, for each way of judging them."""
    with ProcessPoolExecutor() as pool:
        tables = [table for table in pool.map(_observe, lessons(), chunksize=12) if table is not None]
    return pd.concat(tables, keys=range(len(tables)), names=["lesson", "cell"]).reset_index()


def fit_weights(cells, without=None):
    """The content of `weights.json`, from the lessons in which the tissue `without` plays no part."""
    cells, weights = cells[(cells["reference_tissue"] != without) & (cells["query_tissue"] != without)], {}
    for way, forms in FORMS.items():
        own, groups = (cells[cells["way"] == name] for name in (way, f"{way} in groups"))
        own = own.astype({"is_known": bool})
        by_kind = KINDS.loc[own["kind"]]
        shares = np.where(own["is_known"], by_kind["known"], by_kind["unknown"])
        importance = shares * _balanced(own, 1 / own["n_drawn"], ["kind", "is_known"])
        similarity = _fit(forms["similarity"], own, own["is_known"], importance)
        own = own.assign(known=log_odds(probability(similarity, own)))
        importance = by_kind["confidence"].to_numpy() * _balanced(own, own["share"] / own["n_drawn"], ["kind"])
        weights[way] = {
            "similarity": similarity,
            "confidence": _fit(forms["confidence"], own, own["is_right"], importance),
            "group": _fit_groups(forms["group"], groups, probability(similarity, groups)),
        }
    return weights


def _fit_groups(tests, cells, similarity):
    """A group matters where the type is in doubt, so those cells count most."""
    weights = cells["share"] * (1 - similarity) ** 2
    weights /= np.sqrt(weights.groupby(cells["lesson"]).transform("sum"))
    importance = cells["kind"].map(TREE_KINDS).to_numpy() * _balanced(cells, weights, ["kind"])
    return _fit(tests, cells.assign(known=log_odds(similarity)), cells["is_right"], importance)


def _observe(lesson):
    logging.disable()
    with warnings.catch_warnings(action="ignore"), own_threads:
        query, index = lesson.build()
        expression = read_expression(query, InputOptions(n_jobs=1))
        match = match_genes(expression.genes, index.genes)
        if len(match.found) < PANEL_GENES:
            return None
        expression = expression.aligned(match)
        reference = SharedReference(index, match.found, expression)
        by_way = {"together": _together(reference, expression), "alone": _alone(reference, expression)}
    truth, parents = query.obs["label"].astype(object).reset_index(drop=True), lesson.parents()
    kind = f"grouped {lesson.kind}" if lesson.grouped else lesson.kind
    tables = []
    for way, (cells, groups) in by_way.items():
        if not lesson.grouped:
            tables += [table.assign(way=way) for table in _of_types(lesson, cells, truth, index.types)]
        if kind in TREE_KINDS and len(groups := _of_groups(lesson, groups, truth, index.tree, parents)):
            drawn = groups.sample(min(len(groups), 3 * CELLS_PER_LESSON), random_state=0)
            tables.append(drawn.assign(way=f"{way} in groups", share=len(groups) / len(drawn) / len(cells)))
    about = {"kind": kind, "reference_tissue": lesson.tissues[0], "query_tissue": lesson.tissues[1]}
    return pd.concat(tables).assign(**about) if tables else None


def _of_types(lesson, table, truth, types):
    """Some of the known cells, and some of the unknown ones."""
    is_known = truth.isin(types) & (lesson.kind != "foreign")
    is_labelled = truth.isin(lesson.hidden) if lesson.hidden else truth.notna() | (lesson.kind == "foreign")
    is_right = is_known[table.index] & (truth[table.index] == types[table["nearest"]])
    for group in (is_known, ~is_known & is_labelled):
        if len(cells := table.assign(is_known=is_known, is_right=is_right)[group[table.index]]) >= 5:
            drawn = cells.sample(min(len(cells), CELLS_PER_LESSON), random_state=0)
            yield drawn.assign(n_drawn=len(drawn), share=group.sum() / (is_known | is_labelled).sum())


def _of_groups(lesson, table, truth, tree, parents):
    """The tests of groups for cells whose place in the tree is known, where the groups above are right."""
    if lesson.kind == "foreign":
        return table[table["top"] > 0].assign(is_right=False)
    placed = {*truth.dropna()} if lesson.grouped else {*tree.names, *parents, *lesson.hidden}
    table = table[truth[table.index].isin(placed).to_numpy()]
    whole = Tree.of_parents(pd.unique(np.array([*tree.names, *sorted(placed)], object)), parents, "mapping")
    lies_in = np.pad(whole.within, ((0, 0), (0, 1)), constant_values=True)
    nodes = pd.Index(whole.names).get_indexer(truth[table.index])
    return table.assign(is_right=lies_in[nodes, table["node"]])[lies_in[nodes, tree.parents[table["node"]]]]


def _together(reference, expression):
    sample = Sample.load(expression, reference.conversion)
    survey = Survey.of(reference, sample, np.random.default_rng(0))
    counts, every = depths(sample.on_genes(survey.features), reference.total)[survey.rows], np.arange(len(survey.rows))
    measures = Calls.of(survey.log_likelihoods + survey.log_priors, counts, reference).measures()
    measures |= measure_neighborhoods(survey, every, 1) | relative_fit(
        survey.log_likelihoods, survey.calls, survey.fits
    )
    return _tables(reference.groups, survey.neighborhoods(survey.on_groups, every), measures, survey.rows)


def _alone(reference, expression):
    model = PlainModel(reference, with_scores=False)

    def observe(block, cells):
        calls = model.classify(model.markers(block))[1]
        which = np.flatnonzero(calls.counts > 0)
        profiles, measures = model.on_groups(block, calls, which), model.measure(block, calls, which)
        return _tables(reference.groups, profiles, measures, cells.start + which)

    return [pd.concat(tables) for tables in zip(*expression.map(observe), strict=True)]


def _tables(groups, profiles, measures, rows):
    """One with a row for each cell, and one with a row for each group above a cell's nearest type."""
    cells, levels, of_groups = groups.measure(groups.narrow, profiles, measures)
    nodes = groups.tree.paths[profiles.types[cells], levels]
    return (
        pd.DataFrame(measures | {"nearest": profiles.types}, index=rows),
        pd.DataFrame(of_groups | {"node": nodes}, index=rows[cells]),
    )


def _balanced(cells, weights, groups):
    """Weights that add up to 1 in each group, where a tissue counts by the root of its lessons."""
    keys = [cells[name] for name in groups]
    weights = weights / np.sqrt(weights.groupby([*keys, cells["reference_tissue"]]).transform("sum"))
    return (weights / weights.groupby(keys).transform("sum")).to_numpy()


def _fit(tests, cells, outcomes, importance):
    """Maximum likelihood for a product of logistic models, with a penalty on the standardised weights."""
    outcomes, importance = outcomes.to_numpy(float), importance / importance.sum()
    means, deviations = (
        [getattr(cells[names].astype(float), moment)() for names in tests.values()] for moment in ("mean", "std")
    )
    designs = [
        np.column_stack([np.ones(len(cells)), (cells[mean.index] - mean) / deviation])
        for mean, deviation in zip(means, deviations, strict=True)
    ]
    is_slope = np.concatenate([np.arange(design.shape[1]) > 0 for design in designs])
    cuts = np.flatnonzero(~is_slope)[1:]

    def loss(weights):
        passes = [expit(design @ own) for design, own in zip(designs, np.split(weights, cuts), strict=True)]
        product = (1 - 2 * WRONG_LABELS) * np.prod(passes, axis=0)
        chances = WRONG_LABELS + product
        value = -importance @ np.log(np.where(outcomes, chances, 1 - chances))
        slopes = importance * (chances - outcomes) / (chances * (1 - chances)) * product
        gradient = np.concatenate([(slopes * (1 - own)) @ design for design, own in zip(designs, passes, strict=True)])
        return value + PENALTY * np.square(weights[is_slope]).sum() / 2, gradient + PENALTY * weights * is_slope

    fitted = np.split(minimize(loss, 2.0 * ~is_slope, jac=True, method="L-BFGS-B").x, cuts)
    return {
        test: {"intercept": round(own[0] - own[1:] @ (mean / deviation), 3), **(own[1:] / deviation).round(3).to_dict()}
        for test, own, mean, deviation in zip(tests, fitted, means, deviations, strict=True)
    }


if __name__ == "__main__":
    path = Path(calibration.__file__).with_name("weights.json")
    path.write_text(json.dumps(fit_weights(observe_all()), indent=2) + "\n")
    print(f"Wrote {path}.")
