from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from scanpy_scmap._arguments import check_choice
from scanpy_scmap._expression.labels import default_colors
from scanpy_scmap._messages import listing

from ._axes import INK, axes_or_new, finish, wants_showing
from ._names import FONT, display_names, title_axes

_MEASURES = {
    "kappa": "Cohen's kappa",
    "unassigned": "Unassigned cells",
    "correct": "Correct cells",
    "seconds": "Seconds",
}
_SETTINGS = ("classifier", "selector", "n_features", "threshold")
_STYLES = (("-", "o"), ("--", "s"), (":", "^"), ("-.", "D"), ((0, (5, 1, 1, 1, 1, 1)), "v"))
# These keep their colours from plot to plot, and stay apart for colour-blind readers.
_COLORS = {"dropout": "#d55e00", "variable": "#0072b2", "random": "#009e73", "none": INK}
_COLORS |= {"centroids": "#d55e00", "cells": "#e69f00", "markers": INK, "svm": "#0072b2", "random_forest": "#009e73"}
_NAMES = {"svm": "SVM", "random_forest": "random forest"}


def kappa(
    results: pd.DataFrame,
    y: Literal["kappa", "unassigned", "correct", "seconds"] = "kappa",
    *,
    control: Literal["positive", "negative"] | None = None,
    threshold: float | None = None,
    spread: bool | None = None,
    legend: bool = True,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Plot kappa, the unassigned share or the run time against the number of genes.

    Line styles are classifiers, and colours are selectors where there are several. Each point is the median over
    repeats or pairs of studies, without those in which the measure is undefined. The marker index chooses its own
    genes, so it is a level line.

    Parameters
    ----------
    results
        Rows from :func:`~scanpy_scmap.metrics.self_projection` or :func:`~scanpy_scmap.metrics.cross_projection`.
    y
        The column to draw.
    control
        Which pairs of a cross-projection to draw. By default the positive ones, if there are any.
    threshold
        Which threshold to draw, where a classifier has several.
    spread
        Whether to shade between the quartiles. By default, if there are at most four curves.
    legend
        Whether to draw the legend.
    ax
        The axes to draw in.
    show
        Whether to show the figure. If not, the axes are returned.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> results = scm.metrics.self_projection(cells, "bulk_labels", selectors="dropout", n_features=[100, 200, "all"])
    >>> ax = scm.pl.kappa(results, "unassigned", show=False)
    """
    check_choice("y", y, _MEASURES)
    results = _chosen_rows(results, y, control, threshold)
    counts = sorted(set(results.loc[results["selector"] != "none", "n_features"]))
    hue = "selector" if len(set(results["selector"]) - {"none"}) > 1 else "classifier"
    colors = _colors(list(results[hue].unique()))
    styles = {name: _STYLES[i % len(_STYLES)] for i, name in enumerate(results["classifier"].unique())}
    curves = results.groupby(["classifier", "selector"], sort=False, observed=True)
    shaded = curves.ngroups <= 4 if spread is None else spread

    show = wants_showing(show, ax)
    ax = axes_or_new(ax, (5.6 if legend else 4.2, 3.4))
    for (classifier, selector), rows in curves:
        low, median, high = (rows.groupby("n_features")[y].quantile(share) for share in (0.25, 0.5, 0.75))
        line, marker = styles[classifier]
        color = colors[rows[hue].iloc[0]]
        look: Any = {"color": color, "ls": line, "lw": 1.4, "label": f"{classifier}, {selector}"}
        if selector == "none":
            ax.axhline(median.iloc[0], **look)
            continue
        x = [counts.index(count) for count in median.index]
        ax.plot(x, median.to_numpy(), marker=marker, ms=3.5, **look)
        if shaded:
            ax.fill_between(x, low.to_numpy(), high.to_numpy(), color=color, alpha=0.13, lw=0)
    _label_axes(ax, y, counts)
    if legend:
        _draw_legend(ax, colors, styles, level=set(results.loc[results["selector"] == "none", "classifier"]))
    return finish(ax, show)


def _chosen_rows(results: pd.DataFrame, y: str, control: str | None, threshold: float | None) -> pd.DataFrame:
    """The rows to draw. Controls and thresholds are never averaged together."""
    if not isinstance(results, pd.DataFrame) or not {*_SETTINGS, y} <= set(results.columns):
        raise TypeError(
            "results must be a table from metrics.self_projection or metrics.cross_projection, "
            f"with the columns {listing([*_SETTINGS, y])}."
        )
    controls = sorted(results["control"].dropna().unique()) if "control" in results else []
    if control is not None:
        check_choice("control", control, controls)
    if control or len(controls) > 1:
        results = results[results["control"] == (control or "positive")]
    tried = listing(sorted(results["threshold"].unique()), 10)
    if threshold is not None:
        results = results[np.isclose(results["threshold"], threshold)]
    if (results.groupby("classifier", observed=True)["threshold"].nunique() > 1).any() or (threshold and results.empty):
        raise ValueError(f"Choose one of the table's thresholds with threshold: {tried}.")
    if results[y].isna().all():
        raise ValueError(
            f"No row has a value for {y!r}. Kappa needs assigned cells and a positive control: try y='unassigned'."
        )
    return results


def _colors(names: Sequence[str]) -> dict[str, str]:
    others = iter(default_colors(len(names) + 4)[4:])  # the first four are too like the fixed colours
    return {name: _COLORS.get(name) or next(others) for name in names}


def _label_axes(ax: Axes, y: str, counts: Sequence[float]) -> None:
    names = [
        "all" if count == math.inf else f"{count / 1000:g}k" if count >= 1000 else f"{count:g}" for count in counts
    ]
    ax.set_xticks(range(len(counts)), names)
    if y == "seconds":
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    else:
        ax.set_ylim(min(ax.dataLim.y0, 0) - 0.03, 1.03)
        if y != "kappa":
            ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.tick_params(which="both", labelsize=FONT)
    title_axes(ax, "Number of genes", _MEASURES[y])


def _draw_legend(ax: Axes, colors: dict[str, str], styles: dict[str, Any], level: set[str]) -> None:
    """One entry for each selector and each classifier, not one for each pair of them."""
    selectors = {name: Line2D([], [], color=colors[name], lw=3) for name in colors if name not in ("none", *styles)}
    classifiers = {
        _NAMES.get(name, name): Line2D(
            [], [], color=colors.get(name, INK), lw=1.4, ls=line, marker="" if name in level else marker, ms=4
        )
        for name, (line, marker) in styles.items()
    }
    blank, entries = Line2D([], [], ls=""), []
    for title, handles in (("Selector", selectors), ("Classifier", classifiers)):
        entries += [(title, blank), *handles.items()] if handles else []
    names, lines = zip(*entries, strict=True)
    placement: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1), "handlelength": 2.8}
    box = ax.legend(lines, display_names(names), fontsize=FONT, frameon=False, **placement)
    for text, line in zip(box.get_texts(), lines, strict=True):
        text.set_fontweight("bold" if line is blank else "normal")
