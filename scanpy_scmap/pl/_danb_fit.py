from __future__ import annotations

from collections.abc import Sequence

import matplotlib.pyplot as plt
from anndata import AnnData
from matplotlib.axes import Axes

from scanpy_scmap._anndata.danb import read_zeros
from scanpy_scmap._anndata.slots import KEY

from ._axes import INK, wants_showing


def danb_fit(
    adata: AnnData, *, key: str = KEY, ax: Axes | Sequence[Axes] | None = None, show: bool | None = None
) -> list[Axes] | None:
    """Plot observed against expected zeros, by gene and by cell. A good fit lies on the diagonal.

    Parameters
    ----------
    adata
        An object on which :func:`~scanpy_scmap.tl.fit_danb` has run.
    key
        The `key_added` of that call.
    ax
        Two axes to draw in, or one whose space the two panels share.
    show
        Whether to show the figure. If not, the two axes are returned.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scm.tl.fit_danb(adata)
    >>> by_gene, by_cell = scm.pl.danb_fit(adata, show=False)
    """
    fit, panels = read_zeros(adata, key), _panels(ax)
    for panel, unit, zeros in zip(panels, ("gene", "cell"), (fit.genes, fit.cells), strict=True):
        expected, observed = zeros["expected_zeros"], zeros["observed_zeros"]
        panel.scatter(expected, observed, s=8, c="#4c78a8", alpha=0.4, lw=0, rasterized=True)
        ends = min(expected.min(), observed.min()), max(expected.max(), observed.max())
        panel.plot(ends, ends, color=INK, lw=1)
        panel.set(xlabel="Expected zeros", ylabel="Observed zeros")
        panel.set_title(f"By {unit}: error {fit.summary[f'{unit}_error']:.3g}", loc="left", fontsize="medium")
        panel.locator_params(nbins=5)
        panel.grid(visible=False)
        panel.spines[["top", "right"]].set_visible(False)
    if not wants_showing(show, None if ax is None else panels[0]):
        return panels
    plt.show()
    return None


def _panels(ax: Axes | Sequence[Axes] | None) -> list[Axes]:
    if ax is None:
        return list(plt.figure(figsize=(8, 3.8), layout="constrained").subplots(1, 2))
    if isinstance(ax, Axes):
        ax.set_axis_off()
        return [ax.inset_axes((left, 0, 0.4, 1)) for left in (0, 0.6)]
    if len(ax) != 2:
        raise ValueError(f"ax holds {len(ax)} axes. Pass one or two.")
    return list(ax)
