"""Choosing an AnnData's expression matrix and inferring its scale. Every public function starts here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData

from scanpy_scmap._arguments import ScaleName, check_scale
from scanpy_scmap._blocks.matrix import Matrix
from scanpy_scmap._blocks.rows import Block, Rows, Selection
from scanpy_scmap._expression.expression import SAMPLE_CELLS, Expression, describe_matrix
from scanpy_scmap._expression.genes import Genes
from scanpy_scmap._expression.scale import Scale, UnusableMatrixError, infer_scale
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

    name, matrix, scale = _choose(adata, options, cells, earlier or {}, prefer_counts=prefer_counts, role=role)
    var = var_of(adata, name)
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
) -> tuple[str, Matrix, Scale]:
    """The first candidate whose scale is clear, or else the first that is usable at all."""
    usable, faults = [], []
    for name in _names_to_try(adata, options, earlier):
        matrix = open_matrix(adata, name, options.n_jobs)
        matrix = matrix if cells is None else matrix.take(cells)
        try:
            scale = _scale_of(matrix, options, earlier if earlier.get("matrix") == name else {})
        except UnusableMatrixError as fault:
            faults.append(f"{describe_matrix(name)} {fault}")
            continue
        usable.append((name, matrix, scale))
        described = options.scale or options.log_base
        if described or (scale.kind == "counts" if prefer_counts else not scale.is_undecided):
            return usable[-1]
    if usable:
        return min(usable, key=lambda candidate: candidate[2].is_undecided)
    raise ValueError(
        f"The {role} has no usable expression matrix: {'; '.join(faults) or '.X is empty'}. Keep counts or "
        "log-normalised values in .X, .raw or a layer, and name that matrix with use. This object has: "
        f"{', '.join(map(describe_matrix, matrix_names(adata))) or 'none'}."
    )


def _names_to_try(adata: AnnData, options: InputOptions, earlier: Mapping[str, Any]) -> list[str]:
    if options.use is not None:
        return [resolve_name(adata, options.use)]
    names = candidate_names(adata)
    recorded = earlier.get("matrix")
    # An inferred .X is checked again, since it may have been cut to variable genes.
    if recorded in matrix_names(adata) and (recorded != "X" or earlier.get("matrix_given")):
        return list(dict.fromkeys([recorded, *names]))
    return names


def _scale_of(matrix: Matrix, options: InputOptions, earlier: Mapping[str, Any]) -> Scale:
    if matrix.shape[1] == 0:
        raise UnusableMatrixError("has no genes")
    every_column = Selection.of(np.arange(matrix.shape[1]), matrix.shape[1])
    cells = matrix.take(matrix.cheap_sample(SAMPLE_CELLS))
    sample = Rows.stack(list(cells.map(partial(_unchecked, every_column), "Sampling cells")))

    kind, log_base = options.scale, options.log_base
    if kind is None and log_base is None and earlier.get("scale_given") and _is_as_recorded(sample, earlier):
        kind, log_base = earlier["scale"], earlier.get("log_base")
    scale = infer_scale(sample, kind, None if log_base is None else float(log_base))
    target_sum = options.target_sum or scale.target_sum
    if target_sum is None and (scale.kind, scale.log_base) == (earlier.get("scale"), earlier.get("log_base")):
        target_sum = earlier.get("target_sum")  # it cannot be inferred once genes are removed
    return replace(scale, target_sum=None if target_sum is None else float(target_sum))


def _is_as_recorded(sample: Rows, earlier: Mapping[str, Any]) -> bool:
    """Whether the values have about the recorded range. If they were logged since, the stated scale no longer holds."""
    return bool(earlier["largest"] / 2 <= sample.data.max(initial=0) <= earlier["largest"] * 2)


def _unchecked(selection: Selection, block: Block, _: slice) -> Rows:
    return block.select(selection)
