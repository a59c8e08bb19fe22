"""Moves numbers between lanes and the records of a table, eight slots at a time.

`aim` notes where eight records are, in a scratch array of `places`. The others then read or write
those records. Keeping the places in memory takes fewer instructions than picking them from a vector.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from trenches.jit.lanes import FLOATS, WIDTH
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
