"""The matrices that an AnnData holds."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._blocks.containers import open_source
from scanpy_scmap._blocks.containers.stored_array import refuse_if_shortened
from scanpy_scmap._blocks.matrix import Matrix
from scanpy_scmap._messages import control, listing
from scanpy_scmap._types import Positions

# Other layers, such as spliced or imputed values, look usable but are not what the user means.
_COUNTS_LAYER = re.compile(r"(raw|umi|read)?[_. ]?(counts?|umis?|raw)([_. ]?(raw|rna))?", re.IGNORECASE)
_NORMALISED_LAYER = re.compile(r"log.*|norm.*|data|[ct]pm|[rf]pkm", re.IGNORECASE)
_CELLXGENE_CUT = "feature_is_filtered"


def matrix_names(adata: AnnData) -> list[str]:
    """Every matrix of the object."""
    whole = _viewed(adata)
    if whole.isbacked and whole.file.is_open:
        refuse_if_shortened(whole.file["/"].file)
    names = ["X"] if whole.X is not None else []
    names += ["raw"] if whole.raw is not None else []
    return names + [f"layers.{name}" for name in whole.layers if name is not None]


def candidate_names(adata: AnnData) -> list[str]:
    """The matrices to try when the user names none, best first."""
    names = matrix_names(adata)
    main: list[str] = [name for name in ("X", "raw") if name in names]
    if "raw" in main and _viewed(adata).raw.n_vars > _genes_left_in_x(adata):
        main.reverse()
    layers = [name for name in names if name.startswith("layers.")]
    for pattern in (_COUNTS_LAYER, _NORMALISED_LAYER):
        main += [name for name in layers if pattern.fullmatch(name.removeprefix("layers."))]
    return main


def resolve_name(adata: AnnData, use: object) -> str:
    """The matrix that `use` means: a name, a path such as `"layers.counts"`, or an accessor."""
    names = matrix_names(adata)
    if not isinstance(use, str):
        accessor = getattr(use, "acc", use)
        if type(accessor).__name__ != "LayerAcc":
            raise TypeError(
                f"use must name a matrix, but is a {type(use).__name__}. Choose from: {listing(names, 20)}."
            )
        layer = getattr(accessor, "k", None)
        use = "X" if layer is None else f"layers.{layer}"
    for candidate in (use, f"layers.{use}", use.removesuffix(".X")):
        if candidate in names:
            return candidate
    raise KeyError(f"{control('use', use)} is not a matrix of this object. Choose from: {listing(names, 20)}.")


def var_of(adata: AnnData, name: str) -> pd.DataFrame:
    """The table that describes a matrix's columns, in memory."""
    var = _viewed(adata).raw.var if name == "raw" else adata.var
    return var if isinstance(var, pd.DataFrame) else var.to_memory()


def open_matrix(adata: AnnData, name: str, n_jobs: int | None) -> Matrix:
    """A reader for the matrix. A view is read from its parent, since asking it for `.X` would copy."""
    whole = _viewed(adata)
    source = open_source(_container(whole, name))
    if whole is adata:
        return Matrix(source, n_jobs=n_jobs)
    rows = _positions(adata._oidx, whole.n_obs)
    columns = None if name == "raw" else _positions(adata._vidx, whole.n_vars)
    if rows is not None and not source.random_access and (np.diff(rows) <= 0).any():
        return Matrix(open_source(_container(adata, name)), n_jobs=n_jobs)
    return Matrix(source, rows, columns, n_jobs)


def _genes_left_in_x(adata: AnnData) -> int:
    """CELLxGENE keeps the genes that it cuts from `.X` as columns of zeros, and flags them."""
    flags = adata.var[_CELLXGENE_CUT] if _CELLXGENE_CUT in adata.var.columns else []
    return adata.n_vars - int(np.sum(np.asarray(flags).astype(str) == "True"))


def _viewed(adata: AnnData) -> Any:
    # anndata has no public way from a view to its parent.
    return adata._adata_ref if adata.is_view else adata


def _container(adata: Any, name: str) -> Any:
    if name.startswith("layers."):
        return adata.layers[name.removeprefix("layers.")]
    return adata.raw.X if name == "raw" else adata.X


def _positions(index: Any, n: int) -> Positions | None:
    if isinstance(index, slice):
        return None if index.indices(n) == (0, n, 1) else np.arange(*index.indices(n))
    return np.atleast_1d(np.arange(n)[np.asarray(index)])
