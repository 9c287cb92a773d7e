from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from scanpy_scmap._store.features import read_features
from scanpy_scmap._store.slots import KEY

from ._axes import ACCENT, INK, MUTED, axes_or_new, finish, wants_showing

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


def dropout_curve(adata: AnnData, *, key: str = KEY, ax: Axes | None = None, show: bool | None = None) -> Axes | None:
    """Plot each gene's zeros against its mean, with the fit and the selected genes.

    Parameters
    ----------
    adata
        An object on which :func:`~scanpy_scmap.pp.dropout_features` has run.
    key
        The `key_added` of that call.
    ax
        The axes to draw in.
    show
        Whether to show the figure. If not, the axes are returned.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scm.pp.dropout_features(adata, n_top_genes=100)
    >>> ax = scm.pl.dropout_curve(adata, show=False)
    """
    genes, record = read_features(adata, key)
    genes = genes[genes["score"].notna()]
    show = wants_showing(show, ax)
    ax = axes_or_new(ax)
    for selected, color, name in ((False, MUTED, "Other genes"), (True, ACCENT, "Selected")):
        part = genes[genes["feature"] == selected]
        label = f"{name} ({len(part):,})"
        ax.scatter(part["mean"], np.log2(100 * part["dropout_rate"]), s=8, c=color, lw=0, label=label, rasterized=True)
    ends = np.array([genes["mean"].min(), genes["mean"].max()])
    ax.plot(ends, record["intercept"] + record["slope"] * ends, color=INK, lw=1.5, label="Linear fit")
    ax.set(xlabel="Mean log expression", ylabel="log2(% of cells at zero)")
    ax.legend(frameon=False, markerscale=2, loc="lower left")
    return finish(ax, show)
