"""Names on axes and in legends, kept legible however many and long they are."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch
from matplotlib.textpath import text_to_path

from scanpy_scmap._types import Array, Positions

from ._axes import plain

# Set here and not left to rcParams, since figures are sized to fit their text.
FONT = 9.0
TITLE_FONT = 10.0
SMALLEST_FONT = 4.5
LINE_SPACING = 1.2
POINTS_PER_INCH = 72
MANY_TYPES = 40
"""Beyond this many, related types are put side by side, whatever their own order."""

_LONGEST_NAME = 64
_LONGEST_SIDE = 20.0
_LEGEND_STYLE: dict[str, Any] = {
    "frameon": False, "alignment": "left", "borderaxespad": 0, "labelspacing": 0.3, "columnspacing": 1.2,
    "handlelength": 1, "handleheight": 1, "handletextpad": 0.5,
}  # fmt: skip


def display_names(names: Iterable[object]) -> list[str]:
    """Names as plain text. Very long ones lose their middle, unless that would make two alike."""
    full = [" ".join(str(name).split()) for name in names]
    half = _LONGEST_NAME // 2
    short = [name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}" for name in full]
    uses = Counter(short)
    return [plain(cut if uses[cut] == 1 else name) for name, cut in zip(full, short, strict=True)]


def text_width(names: Iterable[str], size: float = FONT) -> float:
    """The inches that the widest name takes."""
    font, longest = FontProperties(size=size), sorted(filter(None, names), key=len)[-4:]
    widths = (text_to_path.get_text_width_height_descent(name, font, ismath=False)[0] for name in longest)
    return max(widths, default=0) / POINTS_PER_INCH


def side_for(n: int, pitch: float, *, least: float = 1.0) -> float:
    """The inches for `n` rows or columns of `pitch` each, within what a screen can show."""
    return float(np.clip(n * pitch, least, _LONGEST_SIDE))


def inches(ax: Axes) -> tuple[float, float]:
    """The width and height to count on. A layout engine will shrink the axes later, to make room for names."""
    kept = 1 if ax.figure.figure.get_layout_engine() is None else 0.7
    return kept * ax.bbox.width / ax.figure.dpi, kept * ax.bbox.height / ax.figure.dpi


def font_for(pitch: float) -> float:
    """The font size for lines that are `pitch` inches apart."""
    return float(np.clip(pitch * POINTS_PER_INCH / LINE_SPACING, SMALLEST_FONT, FONT))


def name_ticks(axis: Axis, names: Sequence[str], length: float, positions: Any = None, **style: Any) -> None:
    """Write names along an axis of `length` inches. Where even the smallest font is too large, skip some."""
    positions = np.arange(len(names)) if positions is None else positions
    pitch = length / max(len(names), 1)
    all_fit = pitch * POINTS_PER_INCH >= SMALLEST_FONT
    step = 1 if all_fit else math.ceil(FONT * LINE_SPACING / POINTS_PER_INCH / pitch)
    shown = range((len(names) - 1) % step, len(names), step)  # the last is often "unassigned"
    axis.set_tick_params(length=0, pad=3, labelsize=font_for(pitch * step))
    axis.set_ticks([positions[i] for i in shown], [names[i] for i in shown], **style)


def column_style(names: Sequence[str], pitch: float) -> tuple[dict[str, Any], float]:
    """How to write names under columns of `pitch` inches, and the height that this takes."""
    width = text_width(names, font_for(pitch))
    if width < 0.9 * pitch:
        return {}, 0.2
    return {"rotation": 90, "ha": "right", "va": "center", "rotation_mode": "anchor"}, width


def title_axes(ax: Axes, x: str = "", y: str = "") -> None:
    """Say what the axes show."""
    ax.set_xlabel(plain(x), fontsize=TITLE_FONT)
    ax.set_ylabel(plain(y), fontsize=TITLE_FONT)


def color_bar(ax: Axes, image: ScalarMappable, title: str, height: float, **options: Any) -> Colorbar:
    """A slim colour bar beside axes that are `height` inches high."""
    bar = ax.figure.colorbar(image, ax=ax, shrink=min(1.6 / height, 1), aspect=13, pad=0.025, anchor=(0, 1), **options)
    bar.set_label(title, fontsize=FONT)
    bar.ax.tick_params(labelsize=FONT - 1, length=2)
    bar.ax.spines["outline"].set_linewidth(0.4)
    return bar


def color_legend(ax: Axes, names: Sequence[str], colors: Iterable[Any], **placement: Any) -> None:
    """A compact legend of coloured squares."""
    handles = [Patch(facecolor=color, lw=0) for color in colors]
    ax.legend(handles, list(names), fontsize=FONT, title_fontsize=FONT, **_LEGEND_STYLE, **placement)


def most_common(sizes: Array, n: int) -> Positions:
    """The `n` largest groups, in their own order: those that a legend has room for."""
    return np.sort(np.argsort(-sizes, kind="stable")[:n])


def legend_size(names: Sequence[str], n_columns: int) -> tuple[float, float]:
    """The width and height of that legend, in inches."""
    return n_columns * (text_width(names) + 0.36), math.ceil(len(names) / n_columns) * 0.175 + 0.2
