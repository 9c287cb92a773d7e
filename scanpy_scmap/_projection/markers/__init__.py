"""Our own method: label each cell by marker genes, then ask whether its population looks like that type."""

from .indexing import build_index
from .labeller import THRESHOLD, make_labeller

__all__ = ["THRESHOLD", "build_index", "make_labeller"]
