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
