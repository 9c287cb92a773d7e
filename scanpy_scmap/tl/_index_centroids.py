from __future__ import annotations

from typing import TYPE_CHECKING

from scanpy_scmap._anndata.features import features_input
from scanpy_scmap._anndata.read import InputOptions, read_expression
from scanpy_scmap._anndata.reference import labelled_cells
from scanpy_scmap._anndata.slots import KEY, check_writable
from scanpy_scmap._projection.centroids import build_index
from scanpy_scmap._projection.checks import warn_if_unable_to_label_itself

from ._indexing import chosen_features, deliver_index, selection_key

if TYPE_CHECKING:
    from anndata import AnnData

    from scanpy_scmap._types import Column, Mask, MatrixName, ScaleName, Seed


def index_centroids(
    adata: AnnData,
    groupby: Column,
    *,
    mask: Mask | None = None,
    key: str | None = None,
    max_cells_per_type: int | None = None,
    rng: Seed = 0,
    mask_obs: Mask | None = None,
    use: MatrixName | None = None,
    scale: ScaleName | None = None,
    log_base: float | None = None,
    target_sum: float | None = None,
    gene_symbols: Column | None = None,
    n_jobs: int | None = None,
    key_added: str = KEY,
    out: bool = False,
) -> AnnData | None:
    """Index a reference by the median log value of each selected gene in each type.

    This is the index of scmap-cluster (Kiselev et al. 2018).

    Parameters
    ----------
    adata
        The reference.
    groupby
        The `.obs` column with the cell types. Cells without one are left out.
    mask
        The genes to use, in place of the flagged ones.
    key
        The `key_added` of the selection to use. By default, this call's `key_added` if it has one, else `"scmap"`.
    max_cells_per_type
        Use at most this many cells of each type, drawn with `rng`.
    rng, mask_obs, use, scale, log_base, target_sum, gene_symbols, n_jobs, key_added, out
        See :doc:`/input`. The matrix and scale default to those of the selection.

    Returns
    -------
    With `out=True`, the index as :func:`~scanpy_scmap.get.index` gives it. Otherwise it writes:

    `.varm["scmap_centroids"]` (float)
        Genes x types, NaN on the genes that are not used.
    `.uns["scmap"]["centroids"]`
        The genes, the types and their colours, the parameters and the input used.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> reference = sc.datasets.pbmc68k_reduced()
    >>> scm.pp.dropout_features(reference)
    >>> scm.tl.index_centroids(reference, "bulk_labels")
    >>> reference.varm["scmap_centroids"].shape
    (765, 10)
    """
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    key = selection_key(adata, key, key_added)
    expression = read_expression(adata, options, earlier=features_input(adata, key), role="reference")
    if not out:
        check_writable(adata, key_added)
    expression, labels = labelled_cells(adata, expression, groupby, max_cells_per_type=max_cells_per_type, rng=rng)

    index = build_index(expression, labels, chosen_features(adata, expression, mask, key))
    warn_if_unable_to_label_itself(index, expression, labels)

    params = {
        "groupby": labels.column,
        "features_key": key if mask is None else None,
        "max_cells_per_type": max_cells_per_type,
    }
    return deliver_index(adata, index, expression, options=options, params=params, key_added=key_added, out=out)
