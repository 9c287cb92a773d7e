"""Category colours beside the rows or columns of a table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from matplotlib.collections import PolyCollection
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from ._names import POINTS_PER_INCH

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import NDArray

_NEAR, _FAR = -0.03, -0.11  # inches from the axes


def color_strip(ax: Axes, axis: Literal["x", "y"], colors: NDArray[Any] | None) -> None:
    """Put one colour at each whole position of the axis, between the axes and their names."""
    if colors is None:
        return
    from_corner = ax.figure.dpi_scale_trans + ScaledTranslation(0, 0, ax.transAxes)
    boxes = [[(i - 0.5, _NEAR), (i + 0.5, _NEAR), (i + 0.5, _FAR), (i - 0.5, _FAR)] for i in range(len(colors))]
    transform = blended_transform_factory(ax.transData, from_corner)
    if axis == "y":
        boxes = [[(across, along) for along, across in box] for box in boxes]
        transform = blended_transform_factory(from_corner, ax.transData)
    strip = PolyCollection(boxes, facecolors=list(colors), linewidths=0, transform=transform, clip_on=False)
    ax.add_collection(strip, autolim=False)
    ax.tick_params(axis=axis, pad=3 - _FAR * POINTS_PER_INCH)
