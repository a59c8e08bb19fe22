"""Numbers the buckets of `docs/keys.md`, in Python and in a graph alike.

Zero is bucket 0. Any other is (the exponent's bits * buckets_per_octave + the step), with its sign.
"""

import numpy as np

from trenches.jobs.onnx.graph import DOUBLE, INTEGER, Graph

NO_NUMBER = 2**40
_EXPONENTS, _BIAS, _FRACTION_BITS = 2047, 1023, 52


def every_bucket(per_octave: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the buckets' numbers, in rising order, and a value from within each."""
    numbers = np.arange(per_octave, _EXPONENTS * per_octave)
    exponents, steps = np.divmod(numbers, per_octave)
    values = np.ldexp(1 + (steps + 0.5) / per_octave, exponents - _BIAS)
    return np.r_[-numbers[::-1], 0, numbers], np.r_[-values[::-1], 0, values]


def bucket_of(graph: Graph, value: str, per_octave: int) -> str:
    """Return each value's bucket, or NO_NUMBER for NaN. A graph cannot read a float's bits."""
    op, limits = graph.op, np.finfo(float)
    is_missing = op("IsNaN", value)
    given = op("Where", is_missing, 0.0, value)
    size = graph.clipped(op("Abs", given), limits.tiny, 2.0**_BIAS)
    # The nearest power of two, which rounding cannot get wrong by more than the test below mends.
    nearest = graph.cast(op("Add", op("Mul", op("Log", size), 1 / np.log(2)), _BIAS + 0.5), INTEGER)
    power = op("Pow", 2.0, graph.cast(op("Sub", nearest, _BIAS), DOUBLE))
    ratio, is_below = op("Div", size, power), op("Less", size, power)
    exponent = op("Sub", nearest, graph.cast(is_below, INTEGER))
    fraction = op("Sub", op("Where", is_below, op("Add", ratio, ratio), ratio), 1.0)
    bits = graph.cast(op("Mul", fraction, 2.0**_FRACTION_BITS), INTEGER)
    step = op("Div", op("Mul", bits, per_octave), 2**_FRACTION_BITS)
    sign = op(
        "Sub",
        graph.cast(op("GreaterOrEqual", given, limits.tiny), INTEGER),
        graph.cast(op("LessOrEqual", given, -limits.tiny), INTEGER),
    )
    number = op("Mul", sign, op("Add", op("Mul", exponent, per_octave), step))
    return op("Where", is_missing, NO_NUMBER, number)
