"""Zipf's law over a finite set. NumPy's own has no upper end."""

import numpy as np


def draw_zipf(rng: np.random.Generator, values: int, exponent: float, size: int) -> np.ndarray:
    """Draw from 0 .. values - 1, giving k a chance proportional to (k + 1) ** -exponent.

    This is rejection-inversion: exact, with no table. Rank r owns the area under x ** -exponent
    from r - 0.5 to r + 0.5, which is a little more than its share; a draw in the excess is repeated.
    The exponent must not be 1.
    """
    power = 1 - exponent
    first, last = 1.5**power / power - 1, (values + 0.5) ** power / power
    area = first + (last - first) * rng.random(size)
    rank = np.rint((area * power) ** (1 / power)).clip(1, values)
    in_excess = area < (rank + 0.5) ** power / power - rank**-exponent
    drawn = rank.astype(np.int64) - 1
    if in_excess.any():
        drawn[in_excess] = draw_zipf(rng, values, exponent, int(in_excess.sum()))
    return drawn
