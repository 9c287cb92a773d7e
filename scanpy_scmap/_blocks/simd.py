"""Vector instructions that numba does not find by itself. LLVM turns them into those that the processor has.

They work in kernels only. Positions count from the start of a contiguous array, and are not checked.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES, WORD = 16, 64

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)


class _Lanes(types.Type):  # type: ignore[misc]
    """`LANES` single-precision numbers, which stay in registers."""


_lanes = _Lanes("lanes")
register_model(_Lanes)(lambda manager, own: models.PrimitiveModel(manager, own, _VECTOR))


def _instruction(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of `build(builder, *arguments)`, to which arrays come as pointers to their data."""

    def make(build: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            kinds, values = (
                signature.args[0],
                (builder.extract_value(packed[0], i) for i in range(len(signature.args[0]))),
            )
            arguments = (
                context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
                for kind, value in zip(kinds, values, strict=True)
            )
            return build(builder, *arguments)

        return intrinsic(lambda _, *kinds: (result(types.StarArgTuple(kinds)), generate))

    return make


def _pointer(builder: Any, array: Any, position: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(array, [position]), kind.as_pointer())


def _repeated(builder: Any, value: Any, n: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, n)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, n)(None))


@_instruction(_lanes)
def repeat(builder: Any, value: Any) -> Any:
    """One single-precision number in every lane."""
    return _repeated(builder, value, LANES)


@_instruction(_lanes)
def load(builder: Any, array: Any, position: Any) -> Any:
    """Consecutive numbers of an array."""
    return builder.load(_pointer(builder, array, position, _VECTOR), align=4)


@_instruction(types.none)
def store(builder: Any, array: Any, position: Any, lanes: Any) -> None:
    """The reverse of `load`."""
    builder.store(lanes, _pointer(builder, array, position, _VECTOR), align=4)


@_instruction(_lanes)
def add_multiple(builder: Any, sums: Any, factor: Any, lanes: Any) -> Any:
    """`sums + factor * lanes`."""
    return builder.fadd(sums, builder.fmul(_repeated(builder, factor, LANES), lanes))


@_instruction(_lanes)
def where_above(builder: Any, one: Any, other: Any, chosen: Any, otherwise: Any) -> Any:
    """`np.where(one > other, chosen, otherwise)`."""
    return builder.select(builder.fcmp_ordered(">", one, other), chosen, otherwise)


@_instruction(types.uint64)
def bits_above(builder: Any, array: Any, position: Any, floor: Any) -> Any:
    """A bit for each of `WORD` bytes or floats: whether it exceeds `floor`, which is of their type."""
    values = builder.load(_pointer(builder, array, position, ir.VectorType(floor.type, WORD)), align=1)
    compare = builder.fcmp_ordered if floor.type == _FLOAT else builder.icmp_unsigned
    return builder.bitcast(compare(">", values, _repeated(builder, floor, WORD)), ir.IntType(WORD))


@_instruction(types.uint64)
def lowest_bit(builder: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""
    return builder.cttz(bits, ir.IntType(1)(0))


@_instruction(types.none)
def prefetch(builder: Any, array: Any, position: Any) -> None:
    """Start loading into the cache. A position past the array's end does no harm."""
    byte = _pointer(builder, array, position, ir.IntType(8))
    signature = ir.FunctionType(ir.VoidType(), [byte.type, _INT, _INT, _INT])
    to_read, into_every_level, as_data = _INT(0), _INT(3), _INT(1)
    function = builder.module.declare_intrinsic("llvm.prefetch", [byte.type], signature)
    builder.call(function, [byte, to_read, into_every_level, as_data])


@_instruction(types.int32)
def bits_of(builder: Any, x: Any) -> Any:
    """A single-precision number, viewed as an integer."""
    return builder.bitcast(x, _INT)


@_instruction(types.float32)
def float_of(builder: Any, bits: Any) -> Any:
    """The reverse of `bits_of`."""
    return builder.bitcast(bits, _FLOAT)


@_instruction(types.float32)
def log(builder: Any, x: Any) -> Any:
    """The natural log of a positive single-precision number. Unlike `math.log`, it lets a loop vectorise.

    With `x = m * 2**exponent` and `m` near 1, `log(m)` is the series of `2 * atanh((m - 1) / (m + 1))`.
    """
    bits, bits_of_root_half = builder.bitcast(x, _INT), _INT(0x3F3504F3)
    exponent = builder.ashr(builder.sub(bits, bits_of_root_half), _INT(23))
    m = builder.bitcast(builder.sub(bits, builder.shl(exponent, _INT(23))), _FLOAT)
    ratio = builder.fdiv(builder.fsub(m, _FLOAT(1)), builder.fadd(m, _FLOAT(1)))
    square, series = builder.fmul(ratio, ratio), _FLOAT(2 / 7)
    for power in (5, 3, 1):
        series = builder.fadd(builder.fmul(series, square), _FLOAT(2 / power))
    return builder.fadd(
        builder.fmul(series, ratio), builder.fmul(builder.sitofp(exponent, _FLOAT), _FLOAT(math.log(2)))
    )
