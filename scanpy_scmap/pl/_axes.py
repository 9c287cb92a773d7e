"""Making axes, and showing or returning them."""

from __future__ import annotations

import sys

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

MUTED = "#b8bec6"
ACCENT = "#d1495b"
INK = "#22303c"


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (5.2, 4.0)) -> Axes:
    """The user's axes, or those of a new figure."""
    if ax is None:
        ax = plt.figure(figsize=size, layout="constrained").add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
    ax.grid(visible=False)
    return ax


def wants_showing(show: bool | None, ax: Axes | None) -> bool:
    """As in scanpy: by default a plot is shown, unless it is part of the user's figure or `autoshow` is off."""
    if show is not None:
        return show
    return ax is None and bool(getattr(getattr(sys.modules.get("scanpy"), "settings", None), "autoshow", True))


def finish(ax: Axes, show: bool) -> Axes | None:
    """Show the figure, or hand back its axes."""
    if not show:
        return ax
    plt.show()
    return None


def plain(text: object) -> str:
    """A user's name for something, kept from being read as matplotlib's maths."""
    return str(text).replace("$", r"\$")
