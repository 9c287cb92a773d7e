"""The costly part of labelling a block: each cell's products with the centroids, and its nearest anchor."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from scanpy_scmap._blocks.rows import Block, Rows
from scanpy_scmap._expression.expression import Conversion
from scanpy_scmap._types import Floats, Positions

from . import kernels
from .neighbors import Anchors
from .products import Panels


class Placed(NamedTuple):
    """A row for each cell."""

    levels: Rows
    along_centroids: Floats
    energies: Floats
    smallest: Floats
    """Its smallest level."""
    places: Floats
    nearest: Positions
    distances: Floats


@dataclass(frozen=True)
class Placer:
    """One product gives a cell's length along each centroid, and its place among the anchors."""

    features: Conversion
    weights: Panels
    """Features x the types, followed by the axes."""
    precisions: Floats
    n_types: int
    anchors: Anchors

    @classmethod
    def of(cls, features: Conversion, weights: Floats, precisions: Floats, axes: Floats, anchors: Anchors) -> Placer:
        """`weights` and `precisions` are those of the markers, which are the first features."""
        others = (0, len(axes) - len(weights))
        both = Panels.of(np.hstack([np.pad(weights, (others, (0, 0))), axes]))
        return cls(features, both, np.pad(precisions, others), weights.shape[1], anchors)

    def __call__(self, cells: Block) -> Placed:
        levels = self.features(cells)
        logs, sums = np.empty_like(levels.data), np.empty((3, len(levels)), np.float32)
        kernels.log_levels(levels.arrays, self.precisions, logs, sums)
        products, (energies, squares, smallest) = self.weights.after(replace(levels, data=logs)), sums
        places = self.anchors.places(products[:, self.n_types :], np.maximum(np.sqrt(squares), 1e-12))
        return Placed(levels, products[:, : self.n_types], energies, smallest, places, *self.anchors.nearest(places))
