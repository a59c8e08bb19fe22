"""The step for a row of counts: its gradient is taken at the prediction that the step leads to.

So it cannot overshoot, however many impressions the row has (Karampatziakis and Langford, 2011).
n grows by the sum of g^2 over those impressions, as it would if each had a row.
"""

import math
from typing import Any

import numpy as np

from trenches.engine.families.linear.loop import LARGEST_LOG_ODDS, RowArrays, given_or, root_of
from trenches.jit import inline, outline
from trenches.jit.lanes import WIDTH, is_nonzero, load, spread, total, where
from trenches.jit.records import gather_fours

_TOLERANCE, _MOST_TRIES = 1e-10, 200


@inline
def _gradient_sums(
    log_odds: float, rate: float, weight: float, of_one: float
) -> tuple[float, float]:
    """Return the sums of g and of g^2, for x = 1, over impressions with this click `rate`."""
    p = 1 / (1 + math.exp(-log_odds))
    return weight * (p - rate), weight * of_one * (rate * (1 - p) ** 2 + (1 - rate) * p * p)


@outline
def _move(
    rule: Any,
    power: float,
    state: np.ndarray,
    places: np.ndarray,
    rows: RowArrays,
    row: int,
    sums: tuple[float, float],
) -> float:
    """Return how far a step with these gradient sums would move the row's log-odds."""
    start, stop, moved = rows.offsets[row], rows.offsets[row + 1], spread(0.0)
    for i in range(start, stop, WIDTH):
        z, n, root, w = gather_fours(state, places, i - start)
        x = given_or(spread(1.0), False, rows.values, i, stop)
        x = where(is_nonzero(load(rows.codes, i, stop)), x, 0.0)
        next_root = root_of(n + sums[1] * x * x, power)
        z = rule.update(z, w, sums[0] * x, root, next_root, spread(1.0))
        moved = moved + (rule.weight(z, next_root) - w) * x
    return total(moved)


@outline
def gradient_sums(
    rule: Any,
    power: float,
    state: np.ndarray,
    places: np.ndarray,
    rows: RowArrays,
    row: int,
    before: float,
    weight: float,
    of_one: float,
) -> tuple[float, float]:
    """Return the sums of g and g^2 for the row just predicted, whose log-odds are `before`.

    `weight` is that of all its impressions, and `of_one` that of each. The log-odds after the step
    lie between `before` and the row's own, and are found by the Illinois method.
    """
    rate, edge = rows.labels[row], math.exp(-LARGEST_LOG_ODDS)
    a, b = before, math.log(max(rate, edge) / max(1 - rate, edge))
    sums_a, sums = _gradient_sums(a, rate, weight, of_one), _gradient_sums(b, rate, weight, of_one)
    miss_a = _move(rule, power, state, places, rows, row, sums_a)
    miss_b = before + _move(rule, power, state, places, rows, row, sums) - b
    if miss_a * (b - a) <= 0:
        return sums_a
    for _ in range(_MOST_TRIES if miss_a * miss_b < 0 else 0):
        tried = b - miss_b * (b - a) / (miss_b - miss_a)
        sums = _gradient_sums(tried, rate, weight, of_one)
        miss = before + _move(rule, power, state, places, rows, row, sums) - tried
        if miss * miss_b < 0:
            a, miss_a = b, miss_b
        else:
            miss_a /= 2
        b, miss_b = tried, miss
        if abs(miss) < _TOLERANCE or abs(b - a) < _TOLERANCE:
            break
    return sums
