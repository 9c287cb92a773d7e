"""Our own method: label each cell by marker genes, then ask whether its neighbourhood looks like that type."""

from .indexing import build_index
from .labeller import THRESHOLD, make_labeller
from .reference import PANEL_GENES, check_panel

__all__ = ["PANEL_GENES", "THRESHOLD", "build_index", "check_panel", "make_labeller"]
