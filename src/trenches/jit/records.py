"""Moves numbers between lanes and eight places in an array.

`aim` notes the places, counted in float64s, in a scratch array. The others then read or write at
the eight `places[start:]`. That takes fewer instructions than picking them from a vector.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from trenches.jit.lanes import FLOATS, VECTOR, WIDTH
from trenches.jit.machine import INT32, INT64, pointer_into, splat

_PAIR = ir.VectorType(ir.DoubleType(), 2)
_PLACES = ir.VectorType(INT64, WIDTH)
# From the pairs of the even and of the odd records to their first and second numbers, and back.
_FIRSTS, _SECONDS = [0, 8, 2, 10, 4, 12, 6, 14], [1, 9, 3, 11, 5, 13, 7, 15]


@intrinsic
def aim(_: Any, places: Any, start: Any, ids: Any, width: Any) -> Any:
    """places[start:start + 8] = ids * width"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        offsets = builder.mul(args[2], splat(builder, builder.trunc(args[3], INT32), WIDTH))
        at = builder.mul(args[1], INT64(4))
        builder.store(offsets, pointer_into(context, builder, places, args[0], at, offsets.type), 4)

    return types.void(places, types.int64, ids, types.int64), emit


def _pointers(context: Any, builder: Any, signature: Any, args: Any, to: Any) -> list[Any]:
    """From the arguments that all of these start with: records, places, start."""
    base = pointer_into(context, builder, signature.args[0], args[0], INT64(0), VECTOR.element)
    at = builder.mul(args[2], INT64(4))
    first = pointer_into(context, builder, signature.args[1], args[1], at, INT32)
    # An atomic load is a plain one that LLVM does not turn back into a pick from the vector.
    places = [
        builder.load_atomic(builder.gep(first, [INT64(i)]), "monotonic", 4) for i in range(WIDTH)
    ]
    return [
        builder.bitcast(builder.gep(base, [builder.zext(p, INT64)]), to.as_pointer())
        for p in places
    ]


def _shuffle(builder: Any, left: Any, right: Any, order: Any) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(INT32, len(order))(list(order)))


@intrinsic
def gather_floats(_: Any, records: Any, places: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = VECTOR(ir.Undefined)
        for lane, at in enumerate(_pointers(context, builder, signature, args, VECTOR.element)):
            lanes = builder.insert_element(lanes, builder.load(at, align=8), INT32(lane))
        return lanes

    return FLOATS(records, places, types.int64), emit


@intrinsic
def gather_pairs(_: Any, records: Any, places: Any, start: Any) -> Any:
    """Return the first and the second float64 at each place."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def joined(a: Any, b: Any, c: Any, d: Any) -> Any:
            halves = _shuffle(builder, a, b, range(4)), _shuffle(builder, c, d, range(4))
            return _shuffle(builder, *halves, range(8))

        pointers = _pointers(context, builder, signature, args, _PAIR)
        pairs = [builder.load(at, align=8) for at in pointers]
        even, odd = joined(*pairs[0::2]), joined(*pairs[1::2])
        parts = [_shuffle(builder, even, odd, order) for order in (_FIRSTS, _SECONDS)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(FLOATS, 2)(records, places, types.int64), emit


@intrinsic
def scatter_pairs(_: Any, records: Any, places: Any, start: Any, firsts: Any, seconds: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        even, odd = (_shuffle(builder, args[3], args[4], order) for order in (_FIRSTS, _SECONDS))
        for lane, at in enumerate(_pointers(context, builder, signature, args, _PAIR)):
            pairs, first = (odd if lane % 2 else even), lane // 2 * 2
            builder.store(_shuffle(builder, pairs, pairs, [first, first + 1]), at, align=8)

    return types.void(records, places, types.int64, firsts, seconds), emit


@intrinsic
def upper_half_step(_: Any, value: Any) -> Any:
    """Return the distance between the neighbouring numbers that half of a float64 can hold."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        exponent = builder.and_(builder.bitcast(args[0], _PLACES), _PLACES([0x7FF << 52] * WIDTH))
        return builder.fmul(builder.bitcast(exponent, VECTOR), VECTOR([2.0**-20] * WIDTH))

    return FLOATS(value), emit
