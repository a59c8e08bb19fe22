"""Numbers the buckets of `docs/keys.md` in the order of their values.

Zero is bucket 0. Any other is (the exponent's bits * buckets_per_octave + the step), with its sign.
To that is added how many of the column's edges the value has reached.
"""

import numpy as np

from trenches.keys.feature_keys import USUAL_PER_OCTAVE

EXPONENTS, BIAS, FRACTION_BITS = 2047, 1023, 52


def numbers_of(values: np.ndarray, per_octave: int | None, edges: tuple[float, ...]) -> np.ndarray:
    steps = per_octave or USUAL_PER_OCTAVE
    exponents, fractions = np.divmod(np.abs(values).view(np.int64), 2**FRACTION_BITS)
    sizes = np.where(exponents, exponents * steps + (fractions * steps >> FRACTION_BITS), 0)
    return np.where(values < 0, -sizes, sizes) + np.searchsorted(edges, values, "right")


def every_bucket(per_octave: int | None, edges: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the buckets' numbers, in rising order, and a value from within each."""
    steps = per_octave or USUAL_PER_OCTAVE
    exponents, places = np.divmod(np.arange(steps, EXPONENTS * steps), steps)
    middles = np.ldexp(1 + (places + 0.5) / steps, exponents - BIAS)
    values = np.r_[-middles, 0, middles, edges, np.nextafter(edges, -np.inf)]
    numbers, firsts = np.unique(numbers_of(values, steps, edges), return_index=True)
    return numbers, values[firsts]
