"""A linkage matrix as lines. SciPy's own drawing recurses, which deep trees overflow."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray


def branches(tree: NDArray[Any], order: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """One line through all merges, broken by NaN: its places among the leaves, and its heights from 0 to 1."""
    left, right = tree[:, :2].astype(np.intp).T
    along = np.argsort(order).tolist()
    for first, second in zip(left.tolist(), right.tolist(), strict=True):
        along.append((along[first] + along[second]) / 2)
    heights = np.append(np.zeros(len(order)), tree[:, 2] / (tree[:, 2].max(initial=0) or 1))
    merged, gap = np.arange(len(order), len(heights)), np.full(len(tree), -1)
    return (
        np.append(along, np.nan)[np.column_stack([left, left, right, right, gap]).ravel()],
        np.append(heights, np.nan)[np.column_stack([left, merged, merged, right, gap]).ravel()],
    )
