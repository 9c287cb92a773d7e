"""Genes as points, with the selected ones in colour."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._axes import ACCENT, MUTED

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


def scatter_genes(ax: Axes, selected: pd.Series[bool], x: pd.Series[Any], y: pd.Series[Any]) -> None:
    """The selected genes above the others, each with its count in the legend."""
    for genes, color, name in ((~selected, MUTED, "Other genes"), (selected, ACCENT, "Selected")):
        ax.scatter(x[genes], y[genes], s=8, c=color, lw=0, label=f"{name} ({genes.sum():,})", rasterized=True)


def add_legend(ax: Axes) -> None:
    """In the corner that falling curves leave emptiest, on a veil for the points that are there."""
    ax.legend(loc="lower left", markerscale=2, fontsize="small", edgecolor="none", framealpha=0.85)
