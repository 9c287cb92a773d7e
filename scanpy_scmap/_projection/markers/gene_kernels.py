"""The loops that compare profiles with their types, gene by gene. Levels are logged above each profile's floor."""

from __future__ import annotations

import math

from numpy import float32

from scanpy_scmap._blocks.jit import helper, kernel
from scanpy_scmap._blocks.simd import log
from scanpy_scmap._types import Array

_ZERO, _ONE = float32(0), float32(1)


@helper
def _lesser(a: float32, b: float32) -> float32:
    """Unlike `min`, it ignores NaN, and so is one instruction."""
    return a if a < b else b


@helper
def _positive(a: float32) -> float32:
    return a if a > _ZERO else _ZERO


@kernel
def compare(profiles: tuple[Array, Array, Array], expected: Array, heeded: Array, out: tuple[Array, ...]) -> None:
    """Bring each profile to its type's scale. A few genes can dominate a total, so all expressed genes set it."""
    (found, types, floors), (levels, logs, log_wanted, spreads) = profiles, out
    for row in range(len(types)):
        own, floor = types[row], floors[row]
        n_expressed = ratios = squares = _ZERO
        for gene in range(len(heeded)):
            level, wanted = found[row, gene] * heeded[gene], expected[own, gene]
            log_wanted[row, gene] = of_type = log(wanted + floor)
            is_expressed = _ONE if level + wanted > floor + floor else _ZERO
            n_expressed += is_expressed
            ratios += is_expressed * (log(level + floor) - of_type)
        n_expressed += _positive(_ONE - n_expressed)
        scale = math.exp(-ratios / n_expressed)
        for gene in range(len(heeded)):
            level, wanted, of_type = found[row, gene] * heeded[gene], expected[own, gene], log_wanted[row, gene]
            levels[row, gene] = level * scale
            logs[row, gene] = of_profile = log(level * scale + floor)
            squares += (of_profile - of_type) * (of_profile - of_type) if level + wanted > floor + floor else _ZERO
        spreads[row] = math.sqrt(squares / n_expressed)


@kernel
def sum_gains(
    profiles: tuple[Array, ...], expected: tuple[Array, Array, Array], context: tuple[Array, Array, Array], out: Array
) -> None:
    """For each profile: the two sums behind the share of its rival's genes, and three sums of cubes of gains."""
    logs, log_wanted, floors, margins, types, seconds = profiles
    (levels, leeways, specificities), (platform, rises, lowest) = expected, context
    for row in range(len(types)):
        own, second, floor, margin = types[row], seconds[row], floors[row], margins[row]
        shown = possible = gained = lenient_gained = switched_on = _ZERO
        for gene in range(len(lowest)):
            residual = logs[row, gene] - log_wanted[row, gene]
            rise = residual - _positive(platform[own, gene])
            of_rival = _positive(log(levels[second, gene] + floor) - log_wanted[row, gene])
            weight = of_rival * of_rival * of_rival
            shown += weight * _lesser(_positive(rise), of_rival)
            possible += weight * of_rival

            rise, above_the_rest = (
                _lesser(rise, residual - rises[own, gene]),
                logs[row, gene] - log(lowest[gene] + floor),
            )
            strict, lenient = _lesser(rise, above_the_rest), _lesser(rise - leeways[own, gene], above_the_rest)
            a, b = _positive(strict - margin) * specificities[gene], _positive(lenient - margin) * specificities[gene]
            c = _positive(lenient) * (floor + floor) / (levels[own, gene] + floor + floor)
            gained += a * a * a
            lenient_gained += b * b * b
            switched_on += c * c * c
        out[0, row], out[1, row], out[2, row], out[3, row], out[4, row] = (
            shown,
            possible,
            gained,
            lenient_gained,
            switched_on,
        )


@kernel
def contrast(profiles: tuple[Array, ...], leeways: Array, others: tuple[Array, Array], out: Array) -> None:
    """Cosines between how a profile and its type differ from the others: in all genes, the higher, and leniently."""
    (logs, log_wanted, floors, types), (in_query, in_reference) = profiles, others
    for row in range(len(types)):
        own, floor = types[row], floors[row]
        both = both_higher = both_lenient = _ZERO
        of_found = of_wanted = of_found_higher = of_wanted_higher = of_lenient = float32(
            2
        )  # faint differences say little
        for gene in range(logs.shape[1]):
            found = logs[row, gene] - log(in_query[own, gene] + floor)
            wanted = log_wanted[row, gene] - log(in_reference[own, gene] + floor)
            leeway, found_higher, wanted_higher = leeways[own, gene], _positive(found), _positive(wanted)
            lenient = _positive(found + _lesser(-_lesser(found - wanted, leeway), leeway))
            both += found * wanted
            both_higher += found_higher * wanted_higher
            both_lenient += lenient * wanted_higher
            of_found += found * found
            of_wanted += wanted * wanted
            of_found_higher += found_higher * found_higher
            of_wanted_higher += wanted_higher * wanted_higher
            of_lenient += lenient * lenient
        out[0, row] = both / math.sqrt(of_found * of_wanted)
        out[1, row] = both_higher / math.sqrt(of_found_higher * of_wanted_higher)
        out[2, row] = both_lenient / math.sqrt(of_lenient * of_wanted_higher)
