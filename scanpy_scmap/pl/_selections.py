"""Plots of gene selections, and of the models behind them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from scanpy_scmap._anndata.danb import read_zeros
from scanpy_scmap._anndata.features import read_features
from scanpy_scmap._anndata.slots import KEY
from scanpy_scmap._arguments import check_choice
from scanpy_scmap._features.curves import CURVES, CurveName, MichaelisMenten

from ._axes import ACCENT, INK, MUTED, axes_or_new, finish, wants_showing

_STYLES = {"michaelis_menten": (INK, "-"), "logistic": ("#00798c", "--"), "exponential": ("#e09f3e", "-.")}


def dropout_curve(
    adata: AnnData,
    *,
    fits: CurveName | Iterable[CurveName] = (),
    key: str = KEY,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Plot each gene's zeros against its mean, with the method's curve and the selected genes.

    Parameters
    ----------
    adata
        An object on which :func:`~scanpy_scmap.pp.dropout_features` has run. Genes from
        :func:`~scanpy_scmap.pp.variable_features` are shown beside the Michaelis-Menten curve.
    fits
        Further curves: `"michaelis_menten"`, `"logistic"` or `"exponential"`. They need un-logged means,
        which every method but `"linear"` has.
    key
        The `key_added` of the selection.
    ax
        The axes to draw in.
    show
        Whether to show the figure. If not, the axes are returned.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scm.pp.dropout_features(adata, method="m3drop", n_top_genes=100)
    >>> ax = scm.pl.dropout_curve(adata, fits=["logistic", "exponential"], show=False)
    """
    curves = [fits] if isinstance(fits, str) else list(fits)
    for name in curves:
        check_choice("fits", name, CURVES)
    genes, record = read_features(adata, key)
    genes, method = genes[genes["score"].notna()], record["params"]["method"]
    if curves and method == "linear":
        raise ValueError("Those fits need un-logged means. Select genes with method='m3drop' to compare them.")
    if not genes["dropout_rate"].any():
        raise ValueError("No gene has a zero, so there is no dropout curve. See pl.mean_variance instead.")

    show = wants_showing(show, ax)
    ax = axes_or_new(ax)
    if method == "linear":
        _draw_linear(ax, genes, record)
    else:
        _scatter_genes(ax, genes["feature"], genes["mean"], genes["dropout_rate"])
        if method == "danb":
            by_mean = genes.sort_values("mean")
            ax.plot(by_mean["mean"], by_mean["dropout_rate"] - by_mean["score"], color="#5b4b9a", lw=1.8, label="DANB")
        _draw_curves(ax, genes, curves if method == "danb" else ["michaelis_menten", *curves], record)
        unit = "count" if method.startswith("danb") else "normalised expression"
        ax.set(xscale="log", xlabel=f"Mean {unit}", ylabel="Share of cells at zero")
    _add_legend(ax)
    return finish(ax, show)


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
    _scatter_genes(ax, tested["feature"], tested["mean"], tested["cv2"])
    if "spike_in" in genes:
        spikes = genes[genes["spike_in"]]
        ax.scatter(spikes["mean"], spikes["cv2"], s=14, c="#00798c", lw=0, label=f"Spike-ins ({len(spikes):,})")
    grid = np.geomspace(genes["mean"].min(), genes["mean"].max(), 300)
    noise = record["a0"] + record["a1"] / grid
    ax.set(xscale="log", yscale="log", xlabel="Mean normalised expression", ylabel="Variance / mean²")
    limits = ax.get_ylim()  # far from the fitted genes, the curve would leave them a corner of the plot
    ax.plot(grid, np.where(noise > 0, noise, np.nan), color=INK, lw=1.5, label="Technical noise")
    ax.set_ylim(limits)
    _add_legend(ax)
    return finish(ax, show)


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


def _draw_linear(ax: Axes, genes: pd.DataFrame, record: dict[str, Any]) -> None:
    _scatter_genes(ax, genes["feature"], genes["mean"], np.log2(100 * genes["dropout_rate"]))
    ends = np.array([genes["mean"].min(), genes["mean"].max()])
    ax.plot(ends, record["intercept"] + record["slope"] * ends, color=INK, lw=1.5, label="Linear fit")
    ax.set(xlabel="Mean log expression", ylabel="log2(% of cells at zero)")


def _draw_curves(ax: Axes, genes: pd.DataFrame, names: Iterable[str], record: dict[str, Any]) -> None:
    mean, dropout_rate = genes["mean"].to_numpy(), genes["dropout_rate"].to_numpy()
    grid = np.geomspace(mean.min(), mean.max(), 300)
    for name in dict.fromkeys(names):
        # Use the constant that was tested, even if genes have been removed since.
        tested = name == "michaelis_menten" and "k" in record
        curve = MichaelisMenten(record["k"]) if tested else CURVES[name](mean, dropout_rate)
        color, line = _STYLES[name]
        ax.plot(grid, curve(grid), color=color, ls=line, lw=1.5, label=str(curve))


def _scatter_genes(ax: Axes, selected: pd.Series[bool], x: pd.Series[Any], y: pd.Series[Any]) -> None:
    """The selected genes above the others, each with its count in the legend."""
    for genes, color, name in ((~selected, MUTED, "Other genes"), (selected, ACCENT, "Selected")):
        ax.scatter(x[genes], y[genes], s=8, c=color, lw=0, label=f"{name} ({genes.sum():,})", rasterized=True)


def _add_legend(ax: Axes) -> None:
    """A translucent legend at the lower left, where falling curves leave the fewest points."""
    ax.legend(loc="lower left", markerscale=2, fontsize="small", edgecolor="none", framealpha=0.85)


def _panels(ax: Axes | Sequence[Axes] | None) -> list[Axes]:
    if ax is None:
        return list(plt.figure(figsize=(8, 3.8), layout="constrained").subplots(1, 2))
    if isinstance(ax, Axes):
        ax.set_axis_off()
        return [ax.inset_axes((left, 0, 0.4, 1)) for left in (0, 0.6)]
    if len(ax) != 2:
        raise ValueError(f"ax holds {len(ax)} axes. Pass one or two.")
    return list(ax)
