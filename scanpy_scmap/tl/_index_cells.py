from __future__ import annotations

from typing import TYPE_CHECKING

from scanpy_scmap._anndata.cells import read_annotations
from scanpy_scmap._anndata.features import features_input
from scanpy_scmap._anndata.read import InputOptions, read_expression
from scanpy_scmap._anndata.reference import labelled_cells
from scanpy_scmap._anndata.slots import KEY, check_writable
from scanpy_scmap._projection.cells import build_index
from scanpy_scmap._projection.checks import warn_if_unable_to_label_itself

from ._indexing import chosen_features, deliver_index, selection_key

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData

    from scanpy_scmap._types import Column, Mask, MatrixName, ScaleName, Seed


def index_cells(
    adata: AnnData,
    groupby: Column | None = None,
    *,
    transfer: str | Sequence[str] | None = None,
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
    """Index a reference by the log values of the selected genes in each of its cells.

    This is the index of scmap-cell (Kiselev et al. 2018), without its product quantisation: the search is exact.
    It is a snapshot. Reordering the reference's cells afterwards is harmless, and cutting some out is an error.

    Parameters
    ----------
    adata
        The reference.
    groupby
        The `.obs` column with the cell types. Cells without one are left out.
        Without it, a projection gives neighbours and no labels.
    transfer
        The `.obs` columns and `.obsm` embeddings that projections take over by default, and that a saved index keeps.
    mask
        The genes to use, in place of the flagged ones.
    key
        The `key_added` of the selection to use. By default, this call's `key_added` if it has one, else `"scmap"`.
    max_cells_per_type
        Keep at most this many cells of each type, drawn with `rng`.
    rng, mask_obs, use, scale, log_base, target_sum, gene_symbols, n_jobs, key_added, out
        See :doc:`/input`. The matrix and scale default to those of the selection.

    Returns
    -------
    With `out=True`, the index as :func:`~scanpy_scmap.get.index` gives it. Otherwise it writes:

    `.obsm["scmap_cells"]` (sparse float32)
        Cells x selected genes; empty for the cells that were left out.
    `.obs["scmap_cell_number"]` (int)
        Each indexed cell's number, from 0; -1 for the others.
    `.uns["scmap"]["cells"]`
        The genes, the cells' types and their colours, the parameters and the input used.

    Examples
    --------
    >>> import scanpy as sc, scanpy_scmap as scm
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> reference, query = cells[:500].copy(), cells[500:].copy()
    >>> scm.pp.dropout_features(reference)
    >>> scm.tl.index_cells(reference, "bulk_labels")
    >>> scm.tl.project(query, reference, transfer="X_umap")
    >>> query.obsm["scmap_neighbors"].shape, query.obsm["scmap_ref_X_umap"].shape
    ((200, 10), (200, 2))
    """
    if groupby is None and max_cells_per_type is not None:
        raise ValueError("max_cells_per_type needs types. Pass groupby, or choose cells with mask_obs.")
    options = InputOptions(use, mask_obs, scale, log_base, target_sum, gene_symbols, n_jobs)
    key = selection_key(adata, key, key_added)
    expression = read_expression(adata, options, earlier=features_input(adata, key), role="reference")
    if not out:
        check_writable(adata, key_added)
    labels = None
    if groupby is not None:
        expression, labels = labelled_cells(adata, expression, groupby, max_cells_per_type=max_cells_per_type, rng=rng)

    annotations = read_annotations(adata, transfer, expression.cells)
    index = build_index(expression, labels, chosen_features(adata, expression, mask, key), annotations)
    if labels is not None:
        warn_if_unable_to_label_itself(index, expression, labels)

    params = {
        "groupby": None if labels is None else labels.column,
        "features_key": key if mask is None else None,
        "max_cells_per_type": max_cells_per_type,
    }
    return deliver_index(adata, index, expression, options=options, params=params, key_added=key_added, out=out)
