"""The costly part of labelling a block: each cell's products with the centroids, and its nearest anchor."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from scanpy_scmap._blocks.rows import Block, GpuRows, Rows, ln
from scanpy_scmap._expression.expression import Conversion
from scanpy_scmap._types import Floats, Positions

from . import kernels
from .neighbors import Anchors
from .products import Panels


class Placed(NamedTuple):
    """A row for each cell."""

    levels: Rows | GpuRows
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
        if isinstance(cells, GpuRows) and (placed := self._on_gpu(cells)) is not None:
            return placed
        levels = self.features(cells)
        logs, sums = np.empty_like(levels.data), np.empty((3, len(levels)), np.float32)
        kernels.log_levels(levels.arrays, self.precisions, logs, sums)
        products, (energies, squares, smallest) = self.weights.after(replace(levels, data=logs)), sums
        places = self.anchors.places(products[:, self.n_types :], np.maximum(np.sqrt(squares), 1e-12))
        return Placed(levels, products[:, : self.n_types], energies, smallest, places, *self.anchors.nearest(places))

    def _on_gpu(self, cells: GpuRows) -> Placed | None:
        """The same on dense arrays. None if a value is bad, which the host then explains."""
        import cupy
        from cupyx.scipy import sparse

        with cells.x.data.device:
            if (levels := _levels_on_gpu(cells.x, self.features)) is None:
                return None
            logs = cupy.log1p(levels)
            products, squares = logs @ cupy.asarray(self.weights.matrix), cupy.square(logs)
            lengths = cupy.maximum(cupy.sqrt(squares.sum(axis=1)), 1e-12)
            places = products[:, self.n_types :] / lengths[:, None] - cupy.asarray(self.anchors.origin)
            lifted = cupy.asarray(self.anchors.lifted)
            closeness = places @ lifted[:, :-1].T + lifted[:, -1]
            results = (
                products[:, : self.n_types],
                squares @ cupy.asarray(self.precisions),
                cupy.where(levels > 0, levels, np.float32(np.inf)).min(axis=1),
                places,
                cupy.asarray(self.anchors.order)[closeness.argmax(axis=1)],
                cupy.square(places).sum(axis=1) - closeness.max(axis=1),
            )
            return Placed(GpuRows(sparse.csr_matrix(levels)), *(result.get() for result in results))


def _levels_on_gpu(x: Any, shares: Conversion) -> Any:
    """What the conversion to shares gives, as a dense array; None if a value is bad."""
    import cupy

    x = x.copy()
    x.sum_duplicates()
    if not ((x.data >= 0) & (x.data <= min(shares.limit, float(np.finfo(x.dtype).max)))).all():
        return None
    if shares.from_base is not None:
        x.data = cupy.expm1(x.data * ln(shares.from_base))
    selection, summed = shares.selection, shares.summed or shares.selection
    totals = x @ cupy.asarray(summed.wanted[: x.shape[1]], x.dtype)
    entries = cupy.flatnonzero(cupy.asarray(selection.wanted)[x.indices])
    rows = cupy.searchsorted(x.indptr, entries, "right") - 1
    levels = cupy.zeros((x.shape[0], selection.n_slots), np.float32)
    values = x.data[entries] * (shares.factor / cupy.where(totals > 0, totals, 1))[rows]
    cupy.add.at(levels, (rows, cupy.asarray(selection.slots)[x.indices[entries]]), values.astype(np.float32))
    return levels
