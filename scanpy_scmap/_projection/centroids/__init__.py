"""scmap-cluster: each type's medians, and a vote of cosine, Pearson and Spearman."""

from .indexing import build_index
from .labeller import THRESHOLD, make_labeller

__all__ = ["THRESHOLD", "build_index", "make_labeller"]
