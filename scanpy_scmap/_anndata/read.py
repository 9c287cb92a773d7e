"""Choosing an AnnData's expression matrix and inferring its scale. Every public function starts here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from scanpy_scmap._arguments import ScaleName, check_scale
from scanpy_scmap._blocks.matrix import Matrix
from scanpy_scmap._blocks.rows import Block, Rows, Selection
from scanpy_scmap._expression.expression import SAMPLE_CELLS, Expression, describe_matrix
from scanpy_scmap._expression.genes import Genes, are_barcodes
from scanpy_scmap._expression.non_genes import non_genes
from scanpy_scmap._expression.scale import Scale, UnusableMatrixError, confirms, infer_scale
from scanpy_scmap._messages import control, listing, logger
from scanpy_scmap._types import Positions

from .columns import resolve_mask, symbols_column
from .matrices import candidate_names, matrix_names, open_matrix, resolve_name, var_of


@dataclass(frozen=True)
class InputOptions:
    """The common arguments of the public functions. None leaves a matter to inference."""

    use: object = None
    mask_obs: object = None
    scale: ScaleName | None = None
    log_base: float | None = None
    target_sum: float | None = None
    gene_symbols: object = None
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        check_scale(self.scale, self.log_base, self.target_sum)

    def refuse_target_sum(self, method: str) -> None:
        """For a method that finds each cell's size by itself."""
        if self.target_sum is not None:
            raise ValueError(f"target_sum has no effect on {method}, which works at any library size. Leave it out.")


class _Candidate(NamedTuple):
    name: str
    matrix: Matrix
    var: pd.DataFrame
    scale: Scale


def check_anndata(adata: object, role: str) -> None:
    """Refuse anything but an AnnData."""
    if not isinstance(adata, AnnData):
        raise TypeError(f"The {role} must be an AnnData, not a {type(adata).__name__}.")


def read_expression(
    adata: AnnData,
    options: InputOptions,
    *,
    earlier: Mapping[str, Any] | None = None,
    prefer_counts: bool = False,
    role: str = "data",
) -> Expression:
    """Choose the matrix and judge its scale.

    `earlier` is an earlier step's `input_record`, whose choices are reused if they still fit the data.
    `role` is what errors call the object.
    """
    check_anndata(adata, role)
    cells = None
    if options.mask_obs is not None:
        cells = np.flatnonzero(resolve_mask(adata.obs, options.mask_obs, axis="obs", argument="mask_obs"))
    if adata.n_obs == 0 or (cells is not None and not len(cells)):
        raise ValueError(f"The {role} has no cells. Check the filters{'' if cells is None else ' and mask_obs'}.")

    name, matrix, var, scale = _choose(adata, options, cells, earlier or {}, prefer_counts=prefer_counts, role=role)
    if len(whole := var_of(adata, name)) > len(var):
        logger.info("Left out %s, which are no genes.", listing(whole.index[non_genes(whole)]))
    gene_symbols = symbols_column(var, options.gene_symbols)
    if gene_symbols is None and earlier and earlier.get("gene_symbols") in var.columns:
        gene_symbols = earlier["gene_symbols"]
    genes, gene_of_column = Genes.of(var, gene_symbols)
    return Expression(matrix, name, scale, genes, gene_of_column, adata.obs_names, var.index, cells)


def input_record(adata: AnnData, expression: Expression, options: InputOptions) -> dict[str, Any]:
    """What a step used, in plain values, for `.uns` and for later steps."""
    scale = expression.scale
    record: dict[str, Any] = {
        "matrix": expression.name,
        "scale": scale.kind,
        "log_base": scale.log_base,
        "target_sum": scale.target_sum,
        "largest": scale.largest,
        "matrix_given": options.use is not None,
        "scale_given": options.scale is not None or options.log_base is not None,
        "gene_symbols": symbols_column(var_of(adata, expression.name), options.gene_symbols),
    }
    return {field: value for field, value in record.items() if value is not None}


def _choose(
    adata: AnnData,
    options: InputOptions,
    cells: Positions | None,
    earlier: Mapping[str, Any],
    *,
    prefer_counts: bool,
    role: str,
) -> _Candidate:
    """The first candidate whose scale is clear, and is the stated one; or else the first that is usable at all."""
    usable, faults = [], []
    for name in _names_to_try(adata, options, earlier):
        matrix, var = _on_genes(open_matrix(adata, name, options.n_jobs), var_of(adata, name), role)
        matrix = matrix if cells is None else matrix.take(cells)
        try:
            scale, is_evident = _scale_of(matrix, options, earlier if earlier.get("matrix") == name else {})
            if (
                role != "query"
                and not scale.largest
                and not any(matrix.map(partial(_has_values, _every_column(matrix)), "Reading cells"))
            ):
                raise UnusableMatrixError("holds only zeros")
        except UnusableMatrixError as fault:
            faults.append(f"{describe_matrix(name)} {fault}")
            continue
        usable.append((not is_evident, _Candidate(name, matrix, var, scale)))
        if is_evident and (options.scale or options.log_base or scale.kind == "counts" or not prefer_counts):
            return usable[-1][1]
    if usable:
        return min(usable, key=itemgetter(0))[1]
    raise ValueError(
        f"The {role} has no usable expression matrix: {'; '.join(faults) or '.X is empty'}. Keep counts or "
        f"log-normalised values in .X, .raw or a layer, and name that matrix with {control('use')}. This object has: "
        f"{', '.join(map(describe_matrix, matrix_names(adata))) or 'none'}."
    )


def _on_genes(matrix: Matrix, var: pd.DataFrame, role: str) -> tuple[Matrix, pd.DataFrame]:
    if are_barcodes(var.index):
        raise ValueError(
            f"The {role} looks transposed: its gene names are cell barcodes ({listing(var.index, 3)}). "
            f"An AnnData has a row for each cell, so {control('pass its .T')}."
        )
    is_gene = ~non_genes(var)
    return (matrix, var) if is_gene.all() else (matrix.take_columns(np.flatnonzero(is_gene)), var[is_gene])


def _names_to_try(adata: AnnData, options: InputOptions, earlier: Mapping[str, Any]) -> list[str]:
    if options.use is not None:
        return [resolve_name(adata, options.use)]
    names = candidate_names(adata)
    recorded = earlier.get("matrix")
    # An inferred .X is checked again, since it may have been cut to variable genes.
    if recorded in matrix_names(adata) and (recorded != "X" or earlier.get("matrix_given")):
        return list(dict.fromkeys([recorded, *names]))
    return names


def _scale_of(matrix: Matrix, options: InputOptions, earlier: Mapping[str, Any]) -> tuple[Scale, bool]:
    """The scale, and whether the values themselves show it."""
    if matrix.shape[1] == 0:
        raise UnusableMatrixError("has no genes")
    cells = matrix.take(matrix.cheap_sample(SAMPLE_CELLS))
    sample = Rows.stack(list(cells.map(partial(_unchecked, _every_column(matrix)), "Sampling cells")))

    kind, log_base = options.scale, options.log_base
    if kind is None and log_base is None and earlier.get("scale_given") and _is_as_recorded(sample, earlier):
        kind, log_base = earlier["scale"], earlier.get("log_base")
    scale = infer_scale(sample, kind, None if log_base is None else float(log_base))
    is_evident = confirms(sample, scale) if options.scale or options.log_base else not scale.is_undecided
    target_sum = options.target_sum or scale.target_sum
    if target_sum is None and (scale.kind, scale.log_base) == (earlier.get("scale"), earlier.get("log_base")):
        target_sum = earlier.get("target_sum")  # it cannot be inferred once genes are removed
    scale = replace(scale, target_sum=None if target_sum is None else float(target_sum))
    return scale, is_evident and scale.largest > 0


def _is_as_recorded(sample: Rows, earlier: Mapping[str, Any]) -> bool:
    """Whether the values have about the recorded range. If they were logged since, the stated scale no longer holds."""
    return bool(earlier["largest"] / 2 <= sample.data.max(initial=0) <= earlier["largest"] * 2)


def _unchecked(selection: Selection, block: Block, _: slice) -> Rows:
    return block.select(selection)


def _every_column(matrix: Matrix) -> Selection:
    return Selection.of(np.arange(matrix.shape[1]), matrix.shape[1])


def _has_values(selection: Selection, block: Block, _: slice) -> bool:
    return len(block.select(selection).data) > 0
