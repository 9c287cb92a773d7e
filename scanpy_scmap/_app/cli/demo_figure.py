"""The demo's figure: the same cells three times, by their known labels and by each method's."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from scanpy_scmap._app.example import GROUPBY
from scanpy_scmap._expression.labels import UNASSIGNED, UNASSIGNED_COLOR, default_colors
from scanpy_scmap.pl._axes import INK

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from pathlib import Path

    import pandas as pd
    from anndata import AnnData
    from matplotlib.axes import Axes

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


def draw(query: AnnData, reference: AnnData, attempts: Sequence[Attempt]) -> Figure:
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


def save(figure: Figure, path: Path) -> None:
    """Write the figure, titled so that `is_demo_figure` knows it again."""
    figure.savefig(path, dpi=160, facecolor="white", metadata={"Title": _TITLE})


def is_demo_figure(path: Path) -> bool:
    """Whether this is a PNG from an earlier run of the demo."""
    with suppress(OSError), Image.open(path) as image:
        return image.info.get("Title") == _TITLE
    return False


def _cells(ax: Axes, query: AnnData, labels: pd.Series[str], colors: Mapping[str, str]) -> None:
    order = (labels != UNASSIGNED).to_numpy().argsort(kind="stable")  # grey ones underneath
    fills = [colors[label] for label in labels.iloc[order]]
    x, y = query.obsm["X_umap"][order].T
    ax.scatter(x, y, s=36, c=fills, edgecolors="white", lw=0.5)
