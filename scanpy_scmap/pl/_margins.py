"""The margins of a table: strips of category colours, guides, and lines that point at a few genes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.transforms import ScaledTranslation, Transform, blended_transform_factory
from scipy.optimize import isotonic_regression

from scanpy_scmap._types import Array, Vector

from ._axes import INK, MUTED
from ._names import LINE_SPACING, POINTS_PER_INCH, font_for, name_ticks

Side = Literal["left", "right", "bottom"]

# In inches from the axes.
_STRIP_NEAR, _STRIP_FAR = 0.03, 0.11
POINTER_LENGTH = 0.22
_FEW_ROWS = 14


def color_strip(ax: Axes, side: Side, colors: Array) -> None:
    """Put one colour at each whole position along that side."""
    along = np.arange(len(colors))[:, None] + np.array([-0.5, 0.5, 0.5, -0.5])
    boxes, transform = _in_margin(ax, side, along, [_STRIP_NEAR, _STRIP_NEAR, _STRIP_FAR, _STRIP_FAR])
    strip = PolyCollection(boxes, facecolors=list(colors), linewidths=0, transform=transform, clip_on=False)
    ax.add_collection(strip, autolim=False)


def point_at_genes(
    ax: Axes, side: Side, names: Sequence[str], positions: Array, *, n_genes: int, length: float
) -> None:
    """Name some of `n_genes` genes that span `length` inches, moving the names apart where they would overlap."""
    if not len(names):
        (ax.xaxis if side == "bottom" else ax.yaxis).set_ticks([])
        return
    order = np.argsort(positions)
    targets, names = positions[order], [names[i] for i in order]
    line = font_for(length / len(names)) * LINE_SPACING / POINTS_PER_INCH
    places = _spread(targets, min(line / length, 1 / len(names)) * n_genes, n_genes)
    if side == "bottom":
        name_ticks(ax.xaxis, names, length, places, rotation=90, ha="right", va="center", rotation_mode="anchor")
    else:
        ax.yaxis.tick_right()
        name_ticks(ax.yaxis, names, length, places)
    if len(names) < n_genes:
        along = np.column_stack([targets, targets, places, places])
        lines, transform = _in_margin(ax, side, along, POINTER_LENGTH * np.array([0.05, 0.25, 0.8, 1]))
        pointers = LineCollection(lines, colors=INK, linewidths=0.5, transform=transform, clip_on=False)
        ax.add_collection(pointers, autolim=False)


def _spread(targets: Array, gap: float, n: int) -> Vector:
    """The places nearest to ascending `targets` that are `gap` apart and within `range(n)`."""
    steps = gap * np.arange(len(targets))
    first = max(gap - 1, 0) / 2
    return np.clip(isotonic_regression(targets - steps).x, first, max(n - 1 - first - steps[-1], first)) + steps


def _in_margin(ax: Axes, side: Side, along: Array, outwards: Any) -> tuple[list[Any], Transform]:
    """Shapes given in data along a side and in inches out from it, with their transform. Moves the ticks out."""
    corner = ScaledTranslation(int(side == "right"), 0, ax.transAxes)  # type: ignore[arg-type]
    from_corner = ax.figure.dpi_scale_trans + corner
    across = np.broadcast_to(np.multiply(outwards, 1 if side == "right" else -1), along.shape)
    ax.tick_params(axis="x" if side == "bottom" else "y", pad=2.5 + max(outwards) * POINTS_PER_INCH)
    if side == "bottom":
        return list(np.stack([along, across], axis=-1)), blended_transform_factory(ax.transData, from_corner)
    return list(np.stack([across, along], axis=-1)), blended_transform_factory(from_corner, ax.transData)


def guide_lines(ax: Axes, n_rows: int, n_columns: int = 0) -> None:
    """Faint lines after every fifth row and column of a large table, for the eye to follow."""
    style: dict[str, Any] = {"color": MUTED, "lw": 0.4}
    for row in np.arange(4.5, n_rows - 1, 5) if n_rows > _FEW_ROWS else ():
        ax.axhline(row, **style)
    for column in np.arange(4.5, n_columns - 1, 5) if n_columns > _FEW_ROWS else ():
        ax.axvline(column, **style)
