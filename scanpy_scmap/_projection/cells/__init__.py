"""scmap-cell: each cell's nearest reference cells by cosine, and a label where the nearest agree."""

from .indexing import build_index
from .labeller import THRESHOLD, make_labeller

__all__ = ["THRESHOLD", "build_index", "make_labeller"]
