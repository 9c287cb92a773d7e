"""The labelled cells on the query's own embedding. Labels are numbered, since sixty colours cannot be told apart."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from scanpy_scmap._anndata.given_labels import labels_of
from scanpy_scmap._anndata.stored_projection import StoredProjection
from scanpy_scmap._types import Array, Positions
from scanpy_scmap.pl._axes import INK

from .pictures import Picture, css_color

_EMBEDDINGS = ("umap", "tsne", "draw_graph", "spatial", "pca")
_MOST_CELLS, _MOST_NUMBERS, _INCHES = 50_000, 100, 5.6
_SPACING = 0.045  # between two numbers, as a share of the map


@dataclass(frozen=True)
class CellMap:
    """The picture and its key."""

    embedding: str
    picture: Picture
    legend: list[tuple[int | None, str, str]]
    """Each label's number, name and colour. Unassigned cells have no number."""


def draw_map(adata: AnnData, stored: StoredProjection) -> CellMap | None:
    """None if the query has no embedding."""
    names = [name for kind in _EMBEDDINGS for name in sorted(adata.obsm, key=len) if kind in name.lower()]
    if (name := next((name for name in names if _is_embedding(adata.obsm[name])), None)) is None:
        return None
    labels, points = labels_of(adata, stored), np.asarray(adata.obsm[name])[:, :2].astype(np.float64)
    cells = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(points).all(axis=1)))[:_MOST_CELLS]
    if not len(cells):
        return None
    codes, points, colors = labels.codes[cells], points[cells], np.array(list(map(css_color, labels.colors)))
    points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-12)
    sizes = np.bincount(codes, minlength=len(colors))
    numbered = np.argsort(-sizes[:-1], kind="stable")[: min(np.count_nonzero(sizes[:-1]), _MOST_NUMBERS)]

    figure = Figure((_INCHES, _INCHES))
    ax = figure.add_axes((0, 0, 1, 1), xlim=(-0.04, 1.04), ylim=(-0.04, 1.04))
    ax.set_axis_off()
    size = np.clip(30_000 / len(cells), 1.5, 22)
    ax.scatter(points[:, 0], points[:, 1], s=size, c=to_rgba_array(colors)[codes], linewidths=0)
    box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.75}
    for number, (x, y) in enumerate(_places(points, codes, numbered), 1):
        ax.text(x, y, str(number), ha="center", va="center", size=10, weight="bold", color=INK, bbox=box)
    legend: list[tuple[int | None, str, str]] = [
        (n, labels.types[own], colors[own]) for n, own in enumerate(numbered, 1)
    ]
    return CellMap(name, Picture.of(figure), legend + [(None, labels.types[-1], colors[-1])] * bool(sizes[-1]))


def _is_embedding(values: Any) -> bool:
    return values.ndim == 2 and values.shape[1] >= 2 and np.asarray(values[:1]).dtype.kind in "fiu"


def _places(points: Array, codes: Positions, labels: Positions) -> list[Array]:
    """For each label in turn, the free place nearest to its most central cell."""
    steps = np.linspace(0, 1, 60)
    free, places = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2), []
    for label in labels:
        own = points[codes == label]
        centre = own[np.linalg.norm(own - np.median(own, axis=0), axis=1).argmin()]
        places.append(free[np.linalg.norm(free - centre, axis=1).argmin()])
        free = free[np.abs(free - places[-1]).max(axis=1) > _SPACING]
    return places
