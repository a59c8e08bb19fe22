"""The one learning loop, and its read-only half. Both take a row's features eight at a time."""

import math
from typing import Any

import numpy as np
from numpy import float64, uint64

from trenches.jit import inline, kernel
from trenches.jit.lanes import (
    WIDTH,
    as_bits,
    gather,
    load,
    peek,
    poke,
    scatter,
    spread,
    sqrt,
    total,
)
from trenches.jit.machine import count_ones, prefetch, trailing_zeros

_LARGEST_LOG_ODDS = 35.0
_AHEAD = 96


@inline
def _clipped(log_odds: float) -> float:
    return min(max(log_odds, -_LARGEST_LOG_ODDS), _LARGEST_LOG_ODDS)


@inline
def _fetch_ahead(field: Any, slots: np.ndarray, start: int) -> None:
    if start + _AHEAD + WIDTH <= len(slots):
        for i in range(WIDTH):
            slot = slots[uint64(start + _AHEAD + i)]
            prefetch(field.records, slot * field.records.shape[1] + field.offset)


@kernel
def learn_rows(
    rule: Any,
    z_field: Any,
    n_field: Any,
    offsets: np.ndarray,
    slots: np.ndarray,
    values: np.ndarray | None,
    labels: np.ndarray,
    row_weights: np.ndarray,
    scratch: np.ndarray,
    log_odds: np.ndarray,
    woken: np.ndarray,
) -> tuple[int, int]:
    """Predict each row, then learn from it.

    Lists in `woken` the features whose weight left zero. Returns how many did, and how many
    went back to it.
    """
    zs, ns, roots, ws = scratch[0], scratch[1], scratch[2], scratch[3]
    woke = slept = 0
    for row in range(len(labels)):
        start, stop = offsets[row], offsets[row + 1]
        products = spread(0.0)
        for i in range(start, stop, WIDTH):
            at = load(slots, i, stop)
            z = gather(z_field.records, at, z_field.offset, float64)
            n = gather(n_field.records, at, n_field.offset, float64)
            root = sqrt(n)
            w = rule.weight(z, root)
            products = products + w * load(values, i, stop)
            poke(zs, i - start, z)
            poke(ns, i - start, n)
            poke(roots, i - start, root)
            poke(ws, i - start, w)
            _fetch_ahead(n_field, slots, i)
        log_odds[row] = _clipped(total(products))
        error = row_weights[row] * (1 / (1 + math.exp(-log_odds[row])) - labels[row])
        for i in range(start, stop, WIDTH):
            at = load(slots, i, stop)
            g = error * load(values, i, stop)
            z, n = peek(zs, i - start), peek(ns, i - start) + g * g
            next_z = rule.update(z, peek(ws, i - start), g, peek(roots, i - start), sqrt(n))
            scatter(z_field.records, at, z_field.offset, float64, next_z)
            scatter(n_field.records, at, n_field.offset, float64, n)
            had, has = as_bits(rule.has_weight(z)), as_bits(rule.has_weight(next_z))
            slept += count_ones(had & ~has)
            waking = has & ~had
            while waking:
                woken[woke] = i + trailing_zeros(waking)
                woke += 1
                waking &= waking - uint64(1)
    return woke, slept


@kernel
def read_weights(rule: Any, z_field: Any, n_field: Any, slots: np.ndarray, out: np.ndarray) -> None:
    for i in range(0, len(slots), WIDTH):
        at = load(slots, i, len(slots))
        z = gather(z_field.records, at, z_field.offset, float64)
        n = gather(n_field.records, at, n_field.offset, float64)
        poke(out, i, rule.weight(z, sqrt(n)))
        _fetch_ahead(n_field, slots, i)


@kernel
def score_rows(
    offsets: np.ndarray, weights: np.ndarray, values: np.ndarray | None, log_odds: np.ndarray
) -> None:
    for row in range(len(log_odds)):
        stop = offsets[row + 1]
        products = spread(0.0)
        for i in range(offsets[row], stop, WIDTH):
            products = products + load(weights, i, stop) * load(values, i, stop)
        log_odds[row] = _clipped(total(products))
