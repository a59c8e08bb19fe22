"""Finds in a graph the bucket numbers of `features/cells/bucket_numbers.py`."""

import numpy as np

from trenches.features.cells.bucket_numbers import BIAS, FRACTION_BITS
from trenches.jobs.export.onnx.graph import DOUBLE, INTEGER, Graph
from trenches.keys.feature_keys import USUAL_PER_OCTAVE

NO_NUMBER = 2**40


def bucket_of(graph: Graph, value: str, per_octave: int | None, edges: tuple[float, ...]) -> str:
    """Return each value's bucket, or NO_NUMBER for NaN. A graph cannot read a float's bits."""
    op, limits, steps = graph.op, np.finfo(float), per_octave or USUAL_PER_OCTAVE
    is_missing = op("IsNaN", value)
    given = op("Where", is_missing, 0.0, value)
    size = graph.clipped(op("Abs", given), limits.tiny, 2.0**BIAS)
    # The nearest power of two, which rounding cannot get wrong by more than the test below mends.
    nearest = graph.cast(op("Add", op("Mul", op("Log", size), 1 / np.log(2)), BIAS + 0.5), INTEGER)
    power = op("Pow", 2.0, graph.cast(op("Sub", nearest, BIAS), DOUBLE))
    ratio, is_below = op("Div", size, power), op("Less", size, power)
    exponent = op("Sub", nearest, graph.cast(is_below, INTEGER))
    fraction = op("Sub", op("Where", is_below, op("Add", ratio, ratio), ratio), 1.0)
    bits = graph.cast(op("Mul", fraction, 2.0**FRACTION_BITS), INTEGER)
    step = op("Div", op("Mul", bits, steps), 2**FRACTION_BITS)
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
