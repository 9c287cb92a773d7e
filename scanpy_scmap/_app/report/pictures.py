"""Plots that need no file beside the page."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.colors import is_color_like, to_hex
from matplotlib.figure import Figure

from scanpy_scmap._expression.labels import UNASSIGNED_COLOR

_DPI, _PIXELS_PER_INCH = 150, 100


@dataclass(frozen=True)
class Picture:
    """A PNG, and the width in the page at which its text has the intended size."""

    uri: str
    width: int

    @classmethod
    def of(cls, figure: Figure) -> Picture:
        """The figure as it stands."""
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=_DPI)
        uri = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        return cls(uri, round(_PIXELS_PER_INCH * figure.get_figwidth()))


def picture(plot: Callable[..., Any], *arguments: object) -> Picture:
    """What a function of `pl` draws."""
    plt.switch_backend("agg")  # a job never opens a window
    figure = plot(*arguments, show=False).figure
    plt.close(figure)
    return Picture.of(figure)


def css_color(color: str) -> str:
    """A reference's colours are its owner's text, which must not reach the page as it is."""
    return to_hex(color) if is_color_like(color) else UNASSIGNED_COLOR
