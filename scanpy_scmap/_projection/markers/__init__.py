"""Our own method: label each cell by marker genes, then ask whether its neighbourhood looks like that type."""

from .calibration import THRESHOLD
from .indexing import build_index
from .labeller import make_labeller

__all__ = ["THRESHOLD", "build_index", "make_labeller"]
