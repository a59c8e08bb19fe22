"""Numbers the buckets of `docs/keys.md`, in Python and in a graph alike.

Zero is bucket 0. Any other is (the exponent's bits * buckets_per_octave + the step), with its sign.
To that is added how many of the column's edges the value has reached.
"""

import numpy as np

from trenches.jobs.export.onnx.graph import DOUBLE, INTEGER, Graph
from trenches.keys.feature_keys import USUAL_PER_OCTAVE

NO_NUMBER = 2**40
_EXPONENTS, _BIAS, _FRACTION_BITS = 2047, 1023, 52


def numbers_of(values: np.ndarray, per_octave: int | None, edges: tuple[float, ...]) -> np.ndarray:
    steps = per_octave or USUAL_PER_OCTAVE
    exponents, fractions = np.divmod(np.abs(values).view(np.int64), 2**_FRACTION_BITS)
    sizes = np.where(exponents, exponents * steps + (fractions * steps >> _FRACTION_BITS), 0)
    return np.where(values < 0, -sizes, sizes) + np.searchsorted(edges, values, "right")


def every_bucket(per_octave: int | None, edges: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the buckets' numbers, in rising order, and a value from within each."""
    steps = per_octave or USUAL_PER_OCTAVE
    exponents, places = np.divmod(np.arange(steps, _EXPONENTS * steps), steps)
    middles = np.ldexp(1 + (places + 0.5) / steps, exponents - _BIAS)
    values = np.r_[-middles, 0, middles, edges, np.nextafter(edges, -np.inf)]
    numbers, firsts = np.unique(numbers_of(values, steps, edges), return_index=True)
    return numbers, values[firsts]


def bucket_of(graph: Graph, value: str, per_octave: int | None, edges: tuple[float, ...]) -> str:
    """Return each value's bucket, or NO_NUMBER for NaN. A graph cannot read a float's bits."""
    op, limits, steps = graph.op, np.finfo(float), per_octave or USUAL_PER_OCTAVE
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
    step = op("Div", op("Mul", bits, steps), 2**_FRACTION_BITS)
    sign = op(
        "Sub",
        graph.cast(op("GreaterOrEqual", given, limits.tiny), INTEGER),
        graph.cast(op("LessOrEqual", given, -limits.tiny), INTEGER),
    )
    number = op("Mul", sign, op("Add", op("Mul", exponent, steps), step))
    if edges:
        reached = graph.cast(op("GreaterOrEqual", given, np.array(edges)), INTEGER)
        number = op("Add", number, op("ReduceSum", reached, np.array([1]), keepdims=1))
    return op("Where", is_missing, NO_NUMBER, number)
