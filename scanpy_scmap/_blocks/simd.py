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


class _Lanes(types.Type):  # type: ignore[misc]
    """`LANES` floats, which stay in registers."""

    def __init__(self, of: Any) -> None:
        self.dtype = getattr(of, "dtype", of)
        super().__init__(f"lanes({self.dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, own: _Lanes) -> None:
        super().__init__(manager, own, ir.VectorType(manager.lookup(own.dtype).get_value_type(), LANES))


def _instruction(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of `build(builder, *arguments)`, to which arrays come as pointers to their data.

    `result` is a type, or a function of the first argument's type.
    """

    def type_of(kinds: tuple[Any, ...]) -> Any:
        return (result if isinstance(result, types.Type) else result(kinds[0]))(types.StarArgTuple(kinds))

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

        return intrinsic(lambda _, *kinds: (type_of(kinds), generate))

    return make


def _pointer(builder: Any, array: Any, position: Any, n: int) -> Any:
    return builder.bitcast(builder.gep(array, [position]), ir.VectorType(array.type.pointee, n).as_pointer())


def _repeated(builder: Any, value: Any, n: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, n)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, n)(None))


@_instruction(_Lanes)
def repeat(builder: Any, value: Any) -> Any:
    """One number in every lane."""
    return _repeated(builder, value, LANES)


@_instruction(_Lanes)
def load(builder: Any, array: Any, position: Any) -> Any:
    """Consecutive numbers of an array."""
    return builder.load(_pointer(builder, array, position, LANES), align=4)


@_instruction(types.none)
def store(builder: Any, array: Any, position: Any, lanes: Any) -> None:
    """The reverse of `load`."""
    builder.store(lanes, _pointer(builder, array, position, LANES), align=4)


@_instruction(_Lanes)
def add_multiple(builder: Any, sums: Any, factor: Any, lanes: Any) -> Any:
    """`sums + factor * lanes`."""
    return builder.fadd(sums, builder.fmul(_repeated(builder, factor, LANES), lanes))


@_instruction(_Lanes)
def where_above(builder: Any, one: Any, other: Any, chosen: Any, otherwise: Any) -> Any:
    """`np.where(one > other, chosen, otherwise)`."""
    return builder.select(builder.fcmp_ordered(">", one, other), chosen, otherwise)


@_instruction(types.uint64)
def bits_above(builder: Any, array: Any, position: Any, floor: Any) -> Any:
    """A bit for each of `WORD` bytes or floats: whether it exceeds `floor`, which is of their type."""
    values = builder.load(_pointer(builder, array, position, WORD), align=1)
    compare = builder.fcmp_ordered if floor.type == _FLOAT else builder.icmp_unsigned
    return builder.bitcast(compare(">", values, _repeated(builder, floor, WORD)), ir.IntType(WORD))


@_instruction(types.uint64)
def lowest_bit(builder: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""
    return builder.cttz(bits, ir.IntType(1)(0))


@_instruction(types.none)
def prefetch(builder: Any, array: Any, position: Any) -> None:
    """Start loading into the cache. A position past the array's end does no harm."""
    byte = builder.bitcast(builder.gep(array, [position]), ir.IntType(8).as_pointer())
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


@_instruction(lambda kind: kind)
def log(builder: Any, x: Any) -> Any:
    """The natural log of a positive float. Unlike `math.log`, it lets a loop vectorise.

    With `x = m * 2**exponent` and `m` near 1, `log(m)` is the series of `2 * atanh((m - 1) / (m + 1))`.
    """
    real, (n_bits, n_fraction_bits, n_terms) = x.type, (32, 23, 4) if x.type == _FLOAT else (64, 52, 9)
    whole = ir.IntType(n_bits)
    bits, shift = builder.bitcast(x, whole), whole(n_fraction_bits)
    exponent = builder.ashr(builder.sub(bits, builder.bitcast(real(math.sqrt(0.5)), whole)), shift)
    m = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), real)
    ratio = builder.fdiv(builder.fsub(m, real(1)), builder.fadd(m, real(1)))
    square, series = builder.fmul(ratio, ratio), real(2 / (2 * n_terms - 1))
    for term in reversed(range(n_terms - 1)):
        series = builder.fadd(builder.fmul(series, square), real(2 / (2 * term + 1)))
    return builder.fadd(builder.fmul(series, ratio), builder.fmul(builder.sitofp(exponent, real), real(math.log(2))))
