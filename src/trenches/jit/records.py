"""Moves numbers between lanes and the records of a table, eight slots at a time.

`aim` notes where eight records are, in a scratch array of `places`. The others then read or write
those records. Keeping the places in memory takes fewer instructions than picking them from a vector.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from trenches.jit.lanes import FLOATS, VECTOR, WIDTH
from trenches.jit.machine import BYTE, INT32, INT64, pointer_into, splat

_PAIR = ir.VectorType(ir.DoubleType(), 2)
_PLACES = ir.VectorType(INT64, WIDTH)


@intrinsic
def aim(_: Any, places: Any, start: Any, slots: Any, width: Any) -> Any:
    """places[start:start + 8] = slots * width"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        widths = splat(builder, builder.trunc(args[3], INT32), WIDTH)
        offsets = builder.mul(builder.zext(args[2], _PLACES), builder.zext(widths, _PLACES))
        at = builder.mul(args[1], INT64(8))
        builder.store(offsets, pointer_into(context, builder, places, args[0], at, _PLACES), 8)

    return types.void(places, types.int64, slots, types.int64), emit


def _pointers(context: Any, builder: Any, signature: Any, args: Any, to: Any) -> list[Any]:
    """From the arguments that all of these start with: records, offset, places, start."""
    base = pointer_into(context, builder, signature.args[0], args[0], args[1], BYTE)
    at = builder.mul(args[3], INT64(8))
    places = pointer_into(context, builder, signature.args[2], args[2], at, INT64)
    # An atomic load is a plain one that LLVM does not turn back into a pick from the vector.
    loaded = [
        builder.load_atomic(builder.gep(places, [INT64(i)]), "monotonic", 8) for i in range(WIDTH)
    ]
    return [builder.bitcast(builder.gep(base, [place]), to.as_pointer()) for place in loaded]


def _shuffle(builder: Any, left: Any, right: Any, order: Any) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(INT32, len(order))(list(order)))


@intrinsic
def gather_pairs(_: Any, records: Any, offset: Any, places: Any, start: Any) -> Any:
    """The two float64s that lie `offset` bytes into each record."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = [
            builder.load(p, align=1) for p in _pointers(context, builder, signature, args, _PAIR)
        ]

        def joined(a: Any, b: Any, c: Any, d: Any) -> Any:
            halves = _shuffle(builder, a, b, range(4)), _shuffle(builder, c, d, range(4))
            return _shuffle(builder, *halves, range(8))

        even, odd = joined(*pairs[0::2]), joined(*pairs[1::2])
        firsts = _shuffle(builder, even, odd, [0, 8, 2, 10, 4, 12, 6, 14])
        seconds = _shuffle(builder, even, odd, [1, 9, 3, 11, 5, 13, 7, 15])
        return context.make_tuple(builder, signature.return_type, [firsts, seconds])

    return types.UniTuple(FLOATS, 2)(records, types.int64, places, types.int64), emit


@intrinsic
def scatter_pairs(
    _: Any, records: Any, offset: Any, places: Any, start: Any, first: Any, second: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        even = _shuffle(builder, args[4], args[5], [0, 8, 2, 10, 4, 12, 6, 14])
        odd = _shuffle(builder, args[4], args[5], [1, 9, 3, 11, 5, 13, 7, 15])
        for lane, pointer in enumerate(_pointers(context, builder, signature, args, _PAIR)):
            half, at = (odd if lane % 2 else even), lane // 2 * 2
            builder.store(_shuffle(builder, half, half, [at, at + 1]), pointer, align=1)

    return types.void(records, types.int64, places, types.int64, first, second), emit


def _accessors(stored: Any, decode: Callable[..., Any], encode: Callable[..., Any]) -> Any:
    """A gather and a scatter of one number in each record, which is kept as `stored`."""
    vector = ir.VectorType(stored, WIDTH)

    @intrinsic
    def gather(_: Any, records: Any, offset: Any, places: Any, start: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            lanes = vector(ir.Undefined)
            for lane, pointer in enumerate(_pointers(context, builder, signature, args, stored)):
                lanes = builder.insert_element(lanes, builder.load(pointer, align=1), INT32(lane))
            return decode(builder, lanes, VECTOR)

        return FLOATS(records, types.int64, places, types.int64), emit

    @intrinsic
    def scatter(_: Any, records: Any, offset: Any, places: Any, start: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            lanes = encode(builder, args[4], vector)
            for lane, pointer in enumerate(_pointers(context, builder, signature, args, stored)):
                builder.store(builder.extract_element(lanes, INT32(lane)), pointer, align=1)

        return types.void(records, types.int64, places, types.int64, value), emit

    return gather, scatter


def _from_upper_half(builder: Any, halves: Any, to: Any) -> Any:
    return builder.bitcast(builder.shl(builder.zext(halves, _PLACES), _PLACES([32] * WIDTH)), to)


def _to_upper_half(builder: Any, floats: Any, to: Any) -> Any:
    return builder.trunc(builder.lshr(builder.bitcast(floats, _PLACES), _PLACES([32] * WIDTH)), to)


@intrinsic
def upper_half_step(_: Any, value: Any) -> Any:
    """The distance between the neighbouring numbers that the upper half of a float64 can hold."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        exponent = builder.and_(builder.bitcast(args[0], _PLACES), _PLACES([0x7FF << 52] * WIDTH))
        return builder.fmul(builder.bitcast(exponent, VECTOR), VECTOR([2.0**-20] * WIDTH))

    return FLOATS(value), emit


gather_floats, scatter_floats = _accessors(ir.DoubleType(), *[ir.IRBuilder.bitcast] * 2)
gather_shorts, scatter_shorts = _accessors(ir.IntType(16), ir.IRBuilder.sitofp, ir.IRBuilder.fptosi)
gather_upper_halves, scatter_upper_halves = _accessors(INT32, _from_upper_half, _to_upper_half)
