"""A matrix together with what its values and genes are. Methods read expression only through this."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scanpy_scmap._blocks.matrix import Matrix, spread_sample
from scanpy_scmap._blocks.rows import BadValueError, Block, Rows, Selection, Totals, positions_in
from scanpy_scmap._messages import control
from scanpy_scmap._types import Array, Positions, Vector

from .genes import Genes
from .matching import GeneMatch
from .scale import LARGEST_LOG, Scale

DEFAULT_TARGET_SUM = 1e6
SAMPLE_CELLS = 128


@dataclass(frozen=True)
class Conversion:
    """Checks a block, picks its genes, sums duplicates on the linear scale and normalises."""

    selection: Selection
    limit: float
    """The largest value that the matrix's scale allows."""
    from_base: float | None = None
    to_base: float | None = None
    factor: float = 1.0
    """Multiplies the linear values."""
    per_total: bool = False
    """Whether they are also divided by their cell's total."""
    summed: Selection | None = None
    """The columns that make up that total; all by default."""
    dtype: type[np.floating[Any]] = np.float64

    def __call__(self, block: Block) -> Rows:
        totals = Totals(np.empty(len(block)), self.summed, self.from_base) if self.per_total else None
        rows = block.select(self.selection, limit=self.limit, totals=totals)
        factors = self.factor if totals is None else factors_to(self.factor, totals.out)
        from_base = self.from_base
        if self.selection.merges:
            rows, from_base = rows.rescaled(from_base=from_base).merged(), None
        if from_base == self.to_base and totals is None and self.factor == 1:
            return rows
        return rows.rescaled(factors, from_base=from_base, to_base=self.to_base, dtype=self.dtype)

    def narrowed(self, genes: Positions) -> Conversion:
        """The same values for some of these genes, in the given order."""
        return replace(self, selection=self.selection.narrowed(genes))


def factors_to(target_sum: float, totals: Vector) -> Vector:
    """What brings each cell's total to `target_sum`; empty cells stay empty."""
    return target_sum / np.where(totals > 0, totals, 1)


@dataclass(frozen=True)
class Expression:
    """Cells x distinct genes, read in blocks."""

    matrix: Matrix
    name: str
    """Where the matrix is: `"X"`, `"raw"` or `"layers.NAME"`."""
    scale: Scale
    genes: Genes
    gene_of_column: Positions
    """For each column of the matrix, its position in `genes` or -1."""
    obs_names: pd.Index[str]
    var_names: pd.Index[str]
    cells: Positions | None = None
    """The rows of `.obs` that the matrix holds, where it does not hold all."""

    @property
    def n_obs(self) -> int:
        return self.matrix.shape[0]

    @property
    def n_genes(self) -> int:
        return len(self.genes)

    def __str__(self) -> str:
        n_duplicates = len(self.gene_of_column) - self.n_genes
        summed = f"; {n_duplicates:,} duplicate gene names summed" if n_duplicates else ""
        return f"{describe_matrix(self.name)} ({self.scale}{summed})"

    def take(self, cells: Array) -> Expression:
        """The given cells, by ascending position. Nothing is read."""
        if len(cells) == self.n_obs:
            return self
        return replace(self, matrix=self.matrix.take(cells), cells=cells if self.cells is None else self.cells[cells])

    def sample(self, size: int, rng: np.random.Generator | None = None) -> Expression:
        """At most `size` cells from across the matrix."""
        return self.take(spread_sample(self.n_obs, size, rng))

    def aligned(self, match: GeneMatch) -> Expression:
        """The same cells on a reference's genes. Those outside `match.found` are unmeasured, and read as zeros."""
        return replace(self, genes=match.reference, gene_of_column=np.append(match.targets, -1)[self.gene_of_column])

    def as_log(self, genes: Array | None = None, *, like: Scale | None = None) -> Conversion:
        """Log values: logs as they are, anything else as `log2(1 + target_sum * x / total)`.

        With `like`, the scale of a reference, cells are brought to its library size where that is possible.
        """
        own = self.scale
        if own.kind != "log":
            size = own.target_sum or (like and (like.target_sum or like.typical_total)) or DEFAULT_TARGET_SUM
            return self._conversion(genes, to_base=2.0, factor=size, per_total=True)
        factor = like.target_sum / own.target_sum if like and like.target_sum and own.target_sum and own.log_base else 1
        factor = 1 if math.isclose(factor, 1, rel_tol=1e-4) else factor
        return self._conversion(genes, from_base=own.likely_base, to_base=own.likely_base, factor=factor)

    @property
    def log_scale(self) -> Scale:
        """The scale of what `as_log` gives by default."""
        if self.scale.typical_total and not self.scale.target_sum:
            # Queries will be brought to it, so it comes from cells that do not depend on the container.
            totals = self.sample(SAMPLE_CELLS).load(self.as_linear()).totals()
            return replace(self.scale, typical_total=float(f"{np.median(totals[totals > 0]):.6g}"))
        if self.scale.kind == "log":
            return self.scale
        size = self.scale.target_sum or DEFAULT_TARGET_SUM
        return replace(self.scale, kind="log", log_base=2.0, target_sum=size, typical_total=size)

    def as_linear(self, genes: Array | None = None, *, guess_base: bool = False) -> Conversion:
        """Linear values: logs are un-logged, and nothing is normalised."""
        if self.scale.is_undecided and not guess_base:
            raise ValueError(
                f"This method needs un-logged values, but the scale of {describe_matrix(self.name)} cannot be told "
                f"from its values (the largest is {self.scale.largest:.3g}). Set {control('log_base')} if they are "
                f"logs, or {control('scale', 'linear')} if not, or choose a matrix of counts with {control('use')}."
            )
        return self._conversion(genes, from_base=self.scale.likely_base if self.scale.kind == "log" else None)

    def as_shares(self, genes: Positions, target_sum: float) -> Conversion:
        """Linear values in single precision, which sum to `target_sum` over these genes in every cell."""
        linear = self.as_linear(genes, guess_base=True)
        return replace(linear, factor=target_sum, per_total=True, summed=linear.selection, dtype=np.float32)

    def _conversion(self, genes: Array | None, **steps: Any) -> Conversion:
        slots = self.gene_of_column
        if genes is not None:
            slots = positions_in(genes, self.n_genes + 1)[slots]
        # Logs that the user declared may run higher than any that we would have inferred.
        limit = math.inf if self.scale.kind != "log" or self.scale.largest > LARGEST_LOG else LARGEST_LOG
        return Conversion(Selection.from_slots(slots, self.n_genes if genes is None else len(genes)), limit, **steps)

    def map[R](self, function: Callable[[Block, slice], R], description: str = "Reading cells") -> Iterator[R]:
        """Yield `function(block, its cells)` in order, computed in parallel.

        The function applies a `Conversion` to the block first. It may run in another process, so it
        returns its results and changes nothing.
        """
        try:
            yield from self.matrix.map(function, description)
        except BadValueError as error:
            raise ValueError(self._explain(error)) from None

    def map_rows[R](
        self, conversion: Callable[[Block], Rows], function: Callable[[Rows], R], description: str = "Reading cells"
    ) -> Iterator[R]:
        """As `map`, for a function of the converted block alone."""
        return self.map(partial(_of_converted, conversion, function), description)

    def blocks(
        self, conversion: Callable[[Block], Rows], description: str = "Reading cells"
    ) -> Iterator[tuple[Rows, slice]]:
        """Yield each converted block, and its cells."""
        return self.map(partial(_converted, conversion), description)

    def load(self, conversion: Callable[[Block], Rows]) -> Rows:
        """All cells at once: for a sample, or for few genes."""
        return Rows.gather((rows for rows, _ in self.blocks(conversion)), self.n_obs)

    def _explain(self, error: BadValueError) -> str:
        cell = self.obs_names[error.row if self.cells is None else self.cells[error.row]]
        gene = self.var_names[error.column]
        found = f"{describe_matrix(self.name)} holds {error.value:g} in cell {cell!r}, gene {gene!r}."
        if not math.isfinite(error.value):
            return (
                f"{found} NaN and infinite values are no expression levels: remove those cells or genes, or choose "
                f"another matrix with {control('use')}. If an outer join left them, fill them with 0."
            )
        if error.value < 0:
            return f"{found} Negative values come from scaling or correction: choose others with {control('use')}."
        return f"{found} That is too large for the log values in other cells: normalise all cells alike first."


def describe_matrix(name: str) -> str:
    """A matrix's name as the user would type it."""
    return f".layers[{name.removeprefix('layers.')!r}]" if name.startswith("layers.") else f".{name}"


def _converted(conversion: Callable[[Block], Rows], block: Block, cells: slice) -> tuple[Rows, slice]:
    return conversion(block), cells


def _of_converted[R](conversion: Callable[[Block], Rows], function: Callable[[Rows], R], block: Block, _: slice) -> R:
    return function(conversion(block))
