"""The step for a row of counts: its gradient is taken at the prediction that the step leads to.

So it cannot overshoot, however many impressions the row has (Karampatziakis and Langford, 2011).
n grows by the sum of g^2 over those impressions, as it would if each had a row.
"""

import math
from typing import Any

import numpy as np

from trenches.engine.linear.holding import (
    LARGEST_LOG_ODDS,
    ROOT,
    Held,
    N,
    W,
    Z,
    given_or,
    root_of,
)
from trenches.jit import inline, outline
from trenches.jit.lanes import WIDTH, is_nonzero, load, peek, spread, total, where

_TOLERANCE, _MOST_TRIES = 1e-10, 200

Features = tuple[np.ndarray, np.ndarray, int, int]
"""The ids and values of some rows, and where those of the row in hand start and stop."""
Impressions = tuple[float, float, float]
"""A row's click rate, the weight of all its impressions, and that of each."""


@inline
def _gradient_sums(log_odds: float, impressions: Impressions) -> tuple[float, float]:
    """Return the sums of g and of g^2, for x = 1."""
    p, (rate, weight, of_one) = 1 / (1 + math.exp(-log_odds)), impressions
    return weight * (p - rate), weight * of_one * (rate * (1 - p) ** 2 + (1 - rate) * p * p)


@outline
def _move(
    rule: Any, power: float, held: Held, features: Features, sums: tuple[float, float]
) -> float:
    """Return how far a step with these gradient sums would move the row's log-odds."""
    (ids, values, start, stop), numbers, moved = features, held.numbers, spread(0.0)
    for i in range(start, stop, WIDTH):
        at = 4 * (i - start)
        z, n, w = peek(numbers, at + Z), peek(numbers, at + N), peek(numbers, at + W)
        x = where(
            is_nonzero(load(ids, i, stop)), given_or(spread(1.0), False, values, i, stop), 0.0
        )
        root = root_of(n + sums[1] * x * x, power)
        z = rule.update(z, w, sums[0] * x, peek(numbers, at + ROOT), root, spread(1.0))
        moved = moved + (rule.weight(z, root) - w) * x
    return total(moved)


@outline
def gradient_sums(
    rule: Any, power: float, held: Held, features: Features, before: float, impressions: Impressions
) -> tuple[float, float]:
    """Return the sums of g and g^2 for the row that is held, whose log-odds are `before`.

    The log-odds after the step lie between those and the row's own, and are found by the Illinois method.
    """
    rate, edge = impressions[0], math.exp(-LARGEST_LOG_ODDS)
    a, b = before, math.log(max(rate, edge) / max(1 - rate, edge))
    sums_a, sums = _gradient_sums(a, impressions), _gradient_sums(b, impressions)
    miss_a = _move(rule, power, held, features, sums_a)
    miss_b = before + _move(rule, power, held, features, sums) - b
    if miss_a * (b - a) <= 0:
        return sums_a
    for _ in range(_MOST_TRIES if miss_a * miss_b < 0 else 0):
        tried = b - miss_b * (b - a) / (miss_b - miss_a)
        sums = _gradient_sums(tried, impressions)
        miss = before + _move(rule, power, held, features, sums) - tried
        if miss * miss_b < 0:
            a, miss_a = b, miss_b
        else:
            miss_a /= 2
        b, miss_b = tried, miss
        if abs(miss) < _TOLERANCE or abs(b - a) < _TOLERANCE:
            break
    return sums
