"""Eight numbers side by side, so that a formula written for one feature runs on eight.

Lanes take + - * / and comparisons, among themselves and with plain numbers. LLVM maps them to the
processor's vector registers, and the results are the same whatever those are.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from trenches.jit import INLINE
from trenches.jit.machine import BYTE, INT32, INT64, call_llvm, pointer_into, splat

WIDTH = 8
Lanes: TypeAlias = Any


class _LanesType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(name=f"Lanes({element})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


FLOATS, _MASK = _LanesType(types.float64), _LanesType(types.boolean)
_SINGLES = _LanesType(types.float32)
VECTOR, _INTEGERS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(INT32, WIDTH)


def _on_floats(result: _LanesType, emit: Callable[..., Any], *operands: Any) -> Any:
    """The signature and code of an operation whose plain operands are spread over all lanes.

    It is in float32 if an operand is, and else in float64.
    """
    element = types.float32 if _SINGLES in operands else types.float64
    result = _LanesType(element) if result == FLOATS else result

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = [
            value
            if isinstance(kind, _LanesType)
            else splat(builder, context.cast(builder, value, kind, element), WIDTH)
            for kind, value in zip(signature.args, args, strict=True)
        ]
        return emit(builder, *vectors)

    return result(*operands), generate


def _define(operation: Any, result: _LanesType, emit: Callable[..., Any]) -> None:
    apply = intrinsic(lambda _, left, right: _on_floats(result, emit, left, right))

    @overload(operation, jit_options=INLINE)
    def choose(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        if isinstance(left, _LanesType) or isinstance(right, _LanesType):
            return lambda left, right: apply(left, right)
        return None


_define(operator.add, FLOATS, ir.IRBuilder.fadd)
_define(operator.sub, FLOATS, ir.IRBuilder.fsub)
_define(operator.mul, FLOATS, ir.IRBuilder.fmul)
_define(operator.truediv, FLOATS, ir.IRBuilder.fdiv)
_define(operator.gt, _MASK, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_define(operator.ne, _MASK, lambda builder, a, b: builder.fcmp_ordered("!=", a, b))


def _function(name: str) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        return call_llvm(
            builder, f"llvm.{name}.v{WIDTH}{value.type.element.intrinsic_name}", value.type, value
        )

    return intrinsic(lambda _, value: _on_floats(FLOATS, emit, value))


sqrt, floor = _function("sqrt"), _function("floor")
_define(
    operator.pow, FLOATS, lambda builder, a, b: call_llvm(builder, "llvm.pow.v8f64", VECTOR, a, b)
)


@intrinsic
def is_nonzero(_: Any, integers: Any) -> Any:
    return _on_floats(
        _MASK, lambda builder, v: builder.icmp_unsigned("!=", v, v.type(None)), integers
    )


@intrinsic
def bits_of(_: Any, mask: Any) -> Any:
    """A bit for each lane, set where the comparison holds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], BYTE), INT64)

    return types.uint64(mask), emit


@intrinsic
def spread(_: Any, value: Any) -> Any:
    return _on_floats(FLOATS, lambda builder, vector: vector, value)


@intrinsic
def widened(_: Any, singles: Any) -> Any:
    """Lanes of float32 as float64."""
    return FLOATS(singles), lambda context, builder, signature, args: builder.fpext(args[0], VECTOR)


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return _on_floats(FLOATS, ir.IRBuilder.select, mask, chosen, otherwise)


@intrinsic
def clip(_: Any, value: Any, low: Any, high: Any) -> Any:
    def emit(builder: Any, value: Any, low: Any, high: Any) -> Any:
        value = builder.select(builder.fcmp_ordered(">", value, low), value, low)
        return builder.select(builder.fcmp_ordered("<", value, high), value, high)

    return _on_floats(FLOATS, emit, value, low, high)


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes, always in the same order."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        terms = [builder.extract_element(args[0], INT32(lane)) for lane in range(WIDTH)]
        while half := len(terms) // 2:
            terms = [builder.fadd(terms[i], terms[i + half]) for i in range(half)]
        return terms[0]

    return value.element(value), emit


@intrinsic
def load(_: Any, array: Any, start: Any, stop: Any) -> Any:
    """array[start:start + 8], with 0 from `stop` on."""
    result = _LanesType(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(result)
        count = splat(builder, builder.trunc(builder.sub(args[2], args[1]), INT32), WIDTH)
        inside = builder.icmp_signed("<", _INTEGERS(list(range(WIDTH))), count)
        offset = builder.mul(args[1], INT64(array.dtype.bitwidth // 8))
        pointer = pointer_into(context, builder, array, args[0], offset, vector)
        name = f"llvm.masked.load.v{WIDTH}{vector.element.intrinsic_name}.p0"
        return call_llvm(builder, name, vector, pointer, INT32(1), inside, vector(None))

    return result(array, types.int64, types.int64), emit


@intrinsic
def peek(_: Any, array: Any, start: Any) -> Any:
    """array[start:start + 8], from an array that was padded for it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        size, vector = array.dtype.bitwidth // 8, context.get_value_type(signature.return_type)
        pointer = pointer_into(
            context, builder, array, args[0], builder.mul(args[1], INT64(size)), vector
        )
        return builder.load(pointer, align=size)

    return _LanesType(array.dtype)(array, types.int64), emit


@intrinsic
def poke(_: Any, array: Any, start: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        size = array.dtype.bitwidth // 8
        offset = builder.mul(args[1], INT64(size))
        builder.store(
            args[2], pointer_into(context, builder, array, args[0], offset, args[2].type), size
        )

    return types.void(array, types.int64, _LanesType(array.dtype)), emit
