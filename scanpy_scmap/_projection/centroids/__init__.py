"""scmap-cluster: each type's medians, and a vote of cosine, Pearson and Spearman."""

from .labeller import THRESHOLD, make_labeller
from .medians import build_index

__all__ = ["THRESHOLD", "build_index", "make_labeller"]
