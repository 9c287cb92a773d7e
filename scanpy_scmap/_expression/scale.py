"""Telling counts, linear values and logs apart, from a sample of cells."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from scanpy_scmap._arguments import ScaleName
from scanpy_scmap._blocks.jit import kernel
from scanpy_scmap._blocks.rows import Rows
from scanpy_scmap._messages import control
from scanpy_scmap._types import Array, Flags, Vector

LARGEST_LOG = 30.0
_BASES = (None, math.e, 2.0, 10.0)
_N_SMALLEST = 4
_INFINITY_BITS = 0x7FF0000000000000
_MULTIPLE_TOLERANCE = 0.01
_TOTAL_TOLERANCE = 0.005


class UnusableMatrixError(ValueError):
    """The values are no expression levels. The message continues a sentence about the matrix."""


@dataclass(frozen=True)
class Scale:
    """What a matrix's values are."""

    kind: ScaleName
    log_base: float | None = None
    """For logs, their base where it is known."""
    target_sum: float | None = None
    """For logs, the library size where it is known; otherwise the one that the user asked for."""
    typical_total: float | None = None
    """For logs of a known base, the median linear total of a cell."""
    largest: float = 0.0
    """The largest value in the sample."""

    @property
    def is_undecided(self) -> bool:
        """Whether the values look like logs, but of no base that could be confirmed."""
        return self.kind == "log" and self.log_base is None

    @property
    def likely_base(self) -> float:
        """The base of the logs, or a guess, for uses that tolerate a wrong base."""
        return self.log_base or (2.0 if self.largest > math.log(1e5) else math.e)

    def __str__(self) -> str:
        if self.kind != "log":
            return "counts" if self.kind == "counts" else "linear values"
        if self.log_base is None:
            return "log values of unknown base"
        name = "natural log" if self.log_base == math.e else f"log{self.log_base:g}"
        return f"{name} of {self.target_sum:,.0f} a cell" if self.target_sum else f"{name}, library size unknown"


def infer_scale(sample: Rows, kind: ScaleName | None = None, log_base: float | None = None) -> Scale:
    """Infer the scale of a sample of cells. `kind` and `log_base` are used where given."""
    smallest, lowest, highest, integer = _profile(sample)
    largest = float(highest.max(initial=0))
    if lowest.min(initial=0) < 0:
        raise UnusableMatrixError(f"has negative values (from {lowest.min():.3g} to {largest:.3g}), as scaled data do")
    if kind in ("counts", "linear"):
        return Scale(kind, largest=largest)
    if log_base is not None:
        return _log_scale(sample, log_base, largest)
    if kind is None and integer.all():
        return Scale("counts", largest=largest)

    maybe_logs = ~integer & (highest <= LARGEST_LOG) if kind is None else highest > 0
    bases = _bases_giving_multiples(smallest[maybe_logs])
    if not bases and largest <= LARGEST_LOG:
        bases = _base_of_constant_totals(sample)
    if kind is None:
        counted = integer & np.isfinite(smallest[:, 2])
        _refuse_mixture(bases, maybe_logs, counted, highest > LARGEST_LOG)
        if not bases:
            _refuse_roots(sample, smallest[~integer])
            _refuse_transformed(sample, smallest[maybe_logs])
        if largest > LARGEST_LOG or bases == [None]:
            return Scale("linear", largest=largest)
    return _log_scale(sample, bases[0], largest) if bases and bases[0] else Scale("log", largest=largest)


def confirms(sample: Rows, stated: Scale) -> bool:
    """Whether the values show the scale that the user stated. Those that show another one are unusable."""
    try:
        found = infer_scale(sample)
    except UnusableMatrixError:
        return False
    if stated.kind == "log":
        other_base = stated.log_base and found.log_base and abs(stated.log_base / found.log_base - 1) > 0.01
        fits = not other_base and (found.kind == "log" or found.largest <= 2 * LARGEST_LOG)
        fits &= found.kind != "counts" or found.largest <= 1
    else:
        fits = found.kind != "log" or (found.is_undecided and stated.kind == "linear")
    if not fits:
        claim = control("log_base", stated.log_base) if stated.log_base else control("scale", stated.kind)
        remedy = f" (if they are no logs, set {control('scale', 'linear')})" * found.is_undecided
        raise UnusableMatrixError(f"holds {found}, which {claim} does not fit{remedy}")
    return found.kind == stated.kind


def _log_scale(sample: Rows, base: float, largest: float) -> Scale:
    scale = Scale("log", base, largest=largest)
    totals = _totals(sample, base)
    if not len(totals):
        return scale
    typical = float(f"{np.median(totals):.6g}")
    # A single cell's total counts as a library size only if it is a power of ten.
    known = _are_constant(totals) or (len(totals) == 1 and abs(math.remainder(math.log10(typical), 1)) < 1e-3)
    return replace(scale, target_sum=typical if known else None, typical_total=typical)


def _totals(sample: Rows, base: float | None) -> Vector:
    totals = sample.rescaled(from_base=base).totals()
    return totals[(totals > 0) & np.isfinite(totals)]


def _are_constant(totals: Vector) -> bool:
    return len(totals) > 1 and bool(np.mean(np.abs(totals / np.median(totals) - 1) < _TOTAL_TOLERANCE) > 0.95)


def _base_of_constant_totals(sample: Rows) -> list[float | None]:
    """The inverse under which the cells' totals are the most alike, if they are constant under any."""
    totals = {base: _totals(sample, base) for base in _BASES}
    spreads = {base: np.median(np.abs(t / np.median(t) - 1)).round(6) for base, t in totals.items() if _are_constant(t)}
    return sorted(spreads, key=spreads.__getitem__)[:1]


def _unlog(values: Vector, base: float | None) -> Vector:
    return values if base is None else np.expm1(np.minimum(values * math.log(base), 700))


def _distance_from_multiples(linear: Vector) -> Vector:
    """For each cell, how far its smallest values are from 2, 3, 4... times the least, as counts would be."""
    ratios = linear / linear[:, :1]
    multiples = np.round(ratios)
    plausible = (np.diff(multiples) >= 1).all(axis=1) & (multiples[:, -1] <= 25)
    return np.where(plausible, np.abs(ratios / multiples - 1).max(axis=1), np.inf)


def _bases_giving_multiples(smallest: Vector) -> list[float | None]:
    """The inverses that turn a good share of the cells back into multiples of a count, commonest first."""
    smallest = smallest[np.isfinite(smallest[:, -1])]
    if not len(smallest):
        return []
    distances = np.array([_distance_from_multiples(_unlog(smallest, base)) for base in _BASES])
    fits = distances.min(axis=0) < _MULTIPLE_TOLERANCE
    if fits.mean() < 0.5:
        return []
    shares = np.bincount(distances.argmin(axis=0)[fits], minlength=len(_BASES)) / fits.sum()
    return [_BASES[i] for i in np.argsort(-shares, kind="stable") if shares[i] > 0.05]


def _refuse_mixture(bases: list[float | None], maybe_logs: Flags, counted: Flags, large: Flags) -> None:
    advice = "as after joining studies that were normalised differently; normalise them alike first"
    if len(bases) > 1:
        raise UnusableMatrixError(f"mixes cells on different log scales, {advice}")
    if bases == [None]:
        return
    unlogged = counted | large if bases else counted & (maybe_logs.mean() > 0.1) & (large <= counted).all()
    if unlogged.any():
        raise UnusableMatrixError(
            f"mixes logged cells with unlogged ones ({maybe_logs.sum()} and {unlogged.sum()} in a sample), {advice}"
        )


def _refuse_roots(sample: Rows, smallest: Vector) -> None:
    """Squared, they are multiples of a count again, or have one total in every cell."""
    if _bases_giving_multiples(smallest) or _are_constant(_totals(sample, None)):
        return
    squares = replace(sample, data=np.square(sample.data))
    if _bases_giving_multiples(np.square(smallest)) == [None] or _are_constant(_totals(squares, None)):
        raise UnusableMatrixError("holds square roots, which must be squared first")


def _refuse_transformed(sample: Rows, smallest: Vector) -> None:
    """Refuse values that were logged twice, or scaled without centring."""
    if any(_bases_giving_multiples(_unlog(smallest, math.e))):
        raise UnusableMatrixError("was logged twice")
    n_cells = len(sample)
    common = np.bincount(sample.indices, minlength=sample.n_columns) >= 0.05 * n_cells
    if n_cells < 100 or common.sum() < 50:
        return
    sums, squares = (np.bincount(sample.indices, sample.data**power, sample.n_columns)[common] for power in (1, 2))
    variances = squares / n_cells - (sums / n_cells) ** 2
    if np.mean((variances > 0.6) & (variances < 1.4)) > 0.9:
        raise UnusableMatrixError("has a variance near 1 in every gene, as scaled data do")


def _profile(sample: Rows) -> tuple[Vector, Vector, Vector, Flags]:
    """Each cell's smallest distinct positive values, its range, and whether it holds only integers.

    Values that are not finite are skipped: the full pass reports them with their cell and gene.
    """
    smallest, lowest, highest = np.empty((len(sample), _N_SMALLEST)), np.zeros(len(sample)), np.zeros(len(sample))
    integer = np.empty(len(sample), np.bool_)
    out = smallest.view(np.int64), lowest, highest.view(np.int64), integer
    _fill_profile(sample.data, sample.data.view(np.int64), sample.indptr, out)
    return smallest, lowest, highest, integer


@kernel
def _fill_profile(data: Array, bits: Array, indptr: Array, out: tuple[Array, Array, Array, Array]) -> None:
    """Positive numbers are in the order of their `bits`, whose minima and maxima vectorise."""
    smallest, lowest, highest, integer = out
    for row in range(len(lowest)):
        entries = range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))
        whole, negative, top = True, False, 0
        for k in entries:
            whole &= not data[k] > np.floor(data[k])
            negative |= data[k] < 0
            top = max(top, bits[k] if bits[k] < _INFINITY_BITS else 0)
        integer[row], highest[row] = whole, top
        if negative:
            for k in entries:
                if -np.inf < data[k] < lowest[row]:
                    lowest[row] = data[k]
        previous = 0
        for i in range(_N_SMALLEST):
            least = _INFINITY_BITS
            for k in entries:
                least = min(least, bits[k] if bits[k] > previous else _INFINITY_BITS)
            smallest[row, i] = previous = least
