from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from scanpy_scmap._anndata.features import read_features
from scanpy_scmap._anndata.slots import KEY

from ._axes import INK, axes_or_new, finish, wants_showing
from ._genes import add_legend, scatter_genes

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes


def mean_variance(adata: AnnData, *, key: str = KEY, ax: Axes | None = None, show: bool | None = None) -> Axes | None:
    """Plot each gene's variation against its mean, with Brennecke's curve of technical noise.

    Parameters
    ----------
    adata
        An object on which :func:`~scanpy_scmap.pp.variable_features` has run with `method="brennecke"`.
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
    >>> scm.pp.variable_features(adata, method="brennecke")
    >>> ax = scm.pl.mean_variance(adata, show=False)
    """
    genes, record = read_features(adata, key)
    if (method := record["params"]["method"]) != "brennecke":
        raise ValueError(
            f"The genes under {key!r} were selected by {method!r}. Run pp.variable_features(method='brennecke') first."
        )
    genes = genes[genes["cv2"] > 0]
    tested = genes[genes["score"].notna()]

    show = wants_showing(show, ax)
    ax = axes_or_new(ax)
    scatter_genes(ax, tested["feature"], tested["mean"], tested["cv2"])
    if "spike_in" in genes:
        spikes = genes[genes["spike_in"]]
        ax.scatter(spikes["mean"], spikes["cv2"], s=14, c="#00798c", lw=0, label=f"Spike-ins ({len(spikes):,})")
    grid = np.geomspace(genes["mean"].min(), genes["mean"].max(), 300)
    noise = record["a0"] + record["a1"] / grid
    ax.set(xscale="log", yscale="log", xlabel="Mean normalised expression", ylabel="Variance / mean²")
    limits = ax.get_ylim()  # far from the fitted genes, the curve would leave them a corner of the plot
    ax.plot(grid, np.where(noise > 0, noise, np.nan), color=INK, lw=1.5, label="Technical noise")
    ax.set_ylim(limits)
    add_legend(ax)
    return finish(ax, show)
