"""`scanpy-scmap demo`: one call on the blood cells that ship with scanpy."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Collection, Iterable
from functools import partial

from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

import scanpy_scmap as scm
from scanpy_scmap._app.example import GROUPBY, example_cells
from scanpy_scmap._expression.labels import UNASSIGNED, UNASSIGNED_COLOR, default_colors
from scanpy_scmap._files.writing import check_output, png_title
from scanpy_scmap.pl._axes import INK

from .outputs import write_outputs

_TITLE = "scanpy-scmap demo"
_SOFT, _FRAME = "#566573", "#dde3e8"
_GROUP = "a group, such as T cell"


def run_demo(args: Namespace) -> None:
    """Label the cells without a reference, print the labels, and save a figure."""
    force = args.force or png_title(args.output) == _TITLE  # so that the demo can be run twice
    check_output(args.output, (".png", ".pdf", ".svg"), (), force=force)
    cells = example_cells()
    scm.tl.annotate(cells)

    print(f"\nscm.tl.annotate(cells), on {cells.n_obs} blood cells (scanpy's pbmc68k_reduced)\n")
    for name, row in scm.get.hierarchy(cells).query("n_total > 0").iterrows():
        print(f"{'  ' * (row['level'] - 1) + str(name):<44}{row['n_total']:>5}")
    write_outputs(
        {args.output: partial(_draw(cells).savefig, dpi=160, facecolor="white", metadata={"Title": _TITLE})},
        force=force,
    )
    print(f"\nSaved {args.output}.")


def _draw(cells: AnnData) -> Figure:
    figure = Figure(figsize=(13.5, 4.4), layout="constrained")
    ours, theirs = figure.subplots(1, 2)
    tree, reference = scm.get.hierarchy(cells), cells.uns["scmap"]["params"]["reference"]
    types = tree.query("n_cells > 0").index.drop([*tree["parent"].dropna(), UNASSIGNED], errors="ignore")
    colors = _colors(types) | {_GROUP: _SOFT, UNASSIGNED: UNASSIGNED_COLOR}
    labels = [label if label in colors else _GROUP for label in cells.obs["scmap_label"]]
    _draw_map(ours, cells, labels, colors, ("scm.tl.annotate(cells)", f"{cells.n_obs} blood cells, and {reference}"))
    known = cells.obs[GROUPBY]
    _draw_map(theirs, cells, known, _colors(known.cat.categories), ("The study's own labels", "Zheng et al. 2017"))
    return figure


def _colors(names: Collection[str]) -> dict[str, str]:
    return dict(zip(names, default_colors(len(names)), strict=True))


def _draw_map(ax: Axes, cells: AnnData, labels: Iterable[str], colors: dict[str, str], titles: tuple[str, str]) -> None:
    x, y = cells.obsm["X_umap"].T
    ax.scatter(x, y, s=24, c=[colors[label] for label in labels], edgecolors="white", lw=0.4)
    ax.set_title(titles[0], loc="left", size=14, weight="bold", color=INK, pad=25)
    ax.text(0, 1.03, titles[1], transform=ax.transAxes, size=10.5, color=_SOFT)
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_color(_FRAME)
    dots = [Line2D([], [], marker="o", ms=7, ls="", color=color, label=name) for name, color in colors.items()]
    ax.legend(
        handles=dots,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=9,
        labelcolor=INK,
        handletextpad=0.1,
    )
