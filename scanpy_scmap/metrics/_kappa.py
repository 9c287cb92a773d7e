from __future__ import annotations

from typing import NamedTuple

from numpy.typing import ArrayLike

from scanpy_scmap._groups.kappa import compare_labels


class Agreement(NamedTuple):
    """How well labels agree with the truth. Neither number means much without the other."""

    kappa: float
    """Cohen's kappa over the assigned cells: 1 is perfect, and 0 is chance."""
    unassigned: float
    """The share of cells that are unassigned."""


def kappa(truth: ArrayLike, labels: ArrayLike) -> Agreement:
    """Cohen's kappa over the assigned cells, and the share of cells left unassigned.

    Kappa is `(observed - chance) / (1 - chance)`: the share of cells on which both agree, against the share
    on which they would agree if shuffled. Rejecting nearly every cell can give a high kappa, so always read
    the two numbers together (Kiselev et al. 2018).

    Parameters
    ----------
    truth
        Each cell's known type. Cells without one, or with `"unassigned"`, are left out.
    labels
        Each cell's type or `"unassigned"`. Cells with a missing value, as outside `mask_obs`, are left out.
        Types are compared as text, so `1` equals `"1"`. Two Series of the same cells are paired by name.

    Returns
    -------
    A named tuple of `kappa` and `unassigned`. Kappa is NaN if no cell is assigned, or if the assigned ones
    have one and the same type on both sides, where agreement cannot be told from chance.

    Examples
    --------
    >>> import scanpy_scmap as scm
    >>> scm.metrics.kappa(["B", "B", "T", "T", "T"], ["B", "T", "T", "T", "unassigned"])
    Agreement(kappa=0.5, unassigned=0.2)
    """
    return Agreement(*compare_labels(truth, labels))
