"""Machine instructions that Numba has no spelling for."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic

# Casts that a type checker takes for `int`. Indexing by an unsigned number skips a test of its sign.
signed: Any = np.int64
unsigned: Any = np.uint64

BYTE, INT32, INT64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def pointer_into(context: Any, builder: Any, kind: Any, array: Any, offset: Any, to: Any) -> Any:
    """A pointer of type `to`, `offset` bytes into a contiguous array."""
    assert kind.layout == "C"
    data = builder.bitcast(
        context.make_array(kind)(context, builder, array).data, BYTE.as_pointer()
    )
    return builder.bitcast(builder.gep(data, [offset]), to.as_pointer())


def _checked_pointer(context: Any, builder: Any, signature: Any, args: Any, to: Any) -> Any:
    kind, (array, offset) = signature.args[0], args[:2]
    if config.BOUNDSCHECK:
        fields = context.make_array(kind)(context, builder, array)
        size = builder.mul(fields.nitems, fields.itemsize)
        last = builder.add(offset, INT64(context.get_abi_sizeof(to) - 1))
        for index in offset, last:
            cgutils.do_boundscheck(context, builder, index, size)
    return pointer_into(context, builder, kind, array, offset, to)


def splat(builder: Any, value: Any, width: int) -> Any:
    vector = ir.VectorType(value.type, width)
    first = builder.insert_element(vector(ir.Undefined), value, INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, width)([0] * width))


@intrinsic
def load_byte(_: Any, array: Any, offset: Any) -> Any:
    """Indexing without Python's test for a negative index, and with a signed result."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _checked_pointer(context, builder, signature, args, BYTE)
        return builder.zext(builder.load(pointer), INT64)

    return types.int64(array, types.int64), emit


@intrinsic
def load_word(_: Any, array: Any, offset: Any) -> Any:
    """The eight bytes at any byte offset, as a little-endian number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_checked_pointer(context, builder, signature, args, INT64), align=1)

    return types.uint64(array, types.int64), emit


@intrinsic
def store_word(_: Any, array: Any, offset: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _checked_pointer(context, builder, signature, args, INT64), align=1)

    return types.void(array, types.int64, types.uint64), emit


@intrinsic
def match_64_bytes(_: Any, array: Any, offset: Any, byte: Any) -> Any:
    """A bit for each of the 64 bytes from `offset` on, set where it equals `byte`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _checked_pointer(context, builder, signature, args, ir.VectorType(BYTE, 64))
        wanted = splat(builder, builder.trunc(args[2], BYTE), 64)
        equal = builder.icmp_unsigned("==", builder.load(pointer, align=1), wanted)
        return builder.bitcast(equal, INT64)

    return types.uint64(array, types.int64, types.int64), emit


@intrinsic
def unlikely(_: Any, condition: Any) -> Any:
    """The condition, with a hint to keep the code for it out of the way of a hot loop."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call_llvm(builder, "llvm.expect.i1", args[0].type, args[0], cgutils.false_bit)

    return types.boolean(types.boolean), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start fetching the cache line at a byte offset. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = pointer_into(context, builder, signature.args[0], args[0], args[1], BYTE)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT32(0), INT32(3), INT32(1))

    return types.void(array, types.int64), emit


@intrinsic
def high_product(_: Any, left: Any, right: Any) -> Any:
    """The upper 64 bits of a 128-bit product."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
        return builder.trunc(builder.lshr(product, wide(64)), INT64)

    return types.uint64(types.uint64, types.uint64), emit


def _bit_counter(name: str, *flags: Any) -> Any:
    @intrinsic
    def count(_: Any, word: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return call_llvm(builder, f"llvm.{name}.i64", INT64, args[0], *flags)

        return types.int64(types.uint64), emit

    return count


trailing_zeros = _bit_counter("cttz", cgutils.false_bit)
leading_zeros = _bit_counter("ctlz", cgutils.false_bit)
count_ones = _bit_counter("ctpop")


def _reinterpreter(source: Any, target: Any) -> Any:
    @intrinsic
    def reinterpret(_: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.bitcast(args[0], context.get_value_type(target))

        return target(source), emit

    return reinterpret


bits_of_float = _reinterpreter(types.float64, types.uint64)
float_of_bits = _reinterpreter(types.uint64, types.float64)
