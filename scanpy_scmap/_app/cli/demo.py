"""`scanpy-scmap demo`: our method beside the published one, on cells that ship with scanpy."""

from __future__ import annotations

import warnings
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

import scanpy_scmap as scm
from scanpy_scmap._app.example import GROUPBY, split_example
from scanpy_scmap._expression.labels import UNASSIGNED, UNASSIGNED_COLOR, default_colors
from scanpy_scmap._files.writing import check_output, png_title
from scanpy_scmap.pl._axes import INK

from .outputs import write_outputs

_TITLE = "scanpy-scmap demo"
_SOFT, _FRAME, _BACKDROP = "#566573", "#dde3e8", "#f0f3f6"


@dataclass(frozen=True)
class Attempt:
    """One method's labels, and their scores."""

    name: str
    labels: pd.Series[str]
    kappa: float
    unassigned: float
    correct: float


def run_demo(args: Namespace) -> None:
    """Label part of the cells from the rest, print how well that went, and save a figure."""
    force = args.force or png_title(args.output) == _TITLE  # so that the demo can be run twice
    check_output(args.output, (".png", ".pdf", ".svg"), (), force=force)
    cells = split_example()
    reference, query = cells["reference"], cells["query"]

    scm.tl.annotate(query, reference, GROUPBY)
    with warnings.catch_warnings(action="ignore", category=scm.ScmapWarning):  # its advice is the call above
        scm.pp.dropout_features(reference)
        scm.tl.index_centroids(reference, GROUPBY)
        scm.tl.project(query, reference, key_added="published")
    attempts = [_score("Published scmap", query, "published_label"), _score("tl.annotate", query, "scmap_label")]

    print(f"\n{query.n_obs} blood cells, labelled from {reference.n_obs} others (scanpy's pbmc68k_reduced)\n")
    print(f"{'':<16}{'kappa':>7}{'unassigned':>12}{'correct':>9}")
    for attempt in attempts:
        print(f"{attempt.name:<16}{attempt.kappa:>7.2f}{attempt.unassigned:>12.1%}{attempt.correct:>9.1%}")
    save = partial(_draw(query, reference, attempts).savefig, dpi=160, facecolor="white", metadata={"Title": _TITLE})
    write_outputs({args.output: save}, force=force)
    print(f"\nKappa is over the assigned cells, and correct over all. Saved {args.output}.")


def _score(name: str, query: AnnData, column: str) -> Attempt:
    truth, labels = query.obs[GROUPBY].astype(str), query.obs[column].astype(str)
    kappa, unassigned = scm.metrics.kappa(truth, labels)
    return Attempt(name, labels, kappa, unassigned, (labels == truth).mean())


def _draw(query: AnnData, reference: AnnData, attempts: Sequence[Attempt]) -> Figure:
    """UMAPs of the query, over the reference's cells in outline."""
    types = query.obs[GROUPBY].value_counts().index
    colors = dict(zip(types, default_colors(len(types)), strict=True)) | {UNASSIGNED: UNASSIGNED_COLOR}
    panels = [("Known labels", f"{query.n_obs} blood cells, held out", query.obs[GROUPBY].astype(str))]
    panels += [
        (a.name, f"{a.correct:.0%} correct · {a.unassigned:.0%} unassigned · κ {a.kappa:.2f}", a.labels)
        for a in attempts
    ]
    figure = Figure(figsize=(3.7 * len(panels), 4.9), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.1, h_pad=0.12)  # type: ignore[union-attr, call-arg]
    for ax, (title, subtitle, labels) in zip(figure.subplots(1, len(panels)), panels, strict=True):
        x, y = reference.obsm["X_umap"].T
        ax.scatter(x, y, s=170, c=_BACKDROP, lw=0)
        _cells(ax, query, labels, colors)
        ax.set_title(title, loc="left", size=14, weight="bold", color=INK, pad=25)
        ax.text(0, 1.03, subtitle, transform=ax.transAxes, size=10.5, color=_SOFT)
        ax.set(xticks=[], yticks=[], xmargin=0.09, ymargin=0.08)
        ax.spines[:].set_color(_FRAME)
    dots = [Line2D([], [], marker="o", ms=7, ls="", color=color, label=name) for name, color in colors.items()]
    figure.legend(
        handles=dots, loc="outside lower center", ncols=4, frameon=False, fontsize=9, labelcolor=INK, handletextpad=0.1
    )
    return figure


def _cells(ax: Axes, query: AnnData, labels: pd.Series[str], colors: Mapping[str, str]) -> None:
    order = (labels != UNASSIGNED).to_numpy().argsort(kind="stable")  # grey ones underneath
    fills = [colors[label] for label in labels.iloc[order]]
    x, y = query.obsm["X_umap"][order].T
    ax.scatter(x, y, s=36, c=fills, edgecolors="white", lw=0.5)
