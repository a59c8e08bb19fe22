"""The one learning loop, and its read-only half. Both take a row's features eight at a time."""

import math
from typing import Any

import numpy as np
from numpy import uint64

from trenches.engine.probing import LOCATED, Search, advance, fetch_ahead
from trenches.jit import inline, kernel
from trenches.jit.lanes import (
    WIDTH,
    as_bits,
    load,
    peek,
    poke,
    spread,
    sqrt,
    total,
)
from trenches.jit.machine import count_ones, trailing_zeros
from trenches.jit.records import aim, gather_pairs, scatter_pairs

_LARGEST_LOG_ODDS = 35.0

# The places in a loop's tally.
ROWS, WOKE, SLEPT = range(3)


@inline
def _clipped(log_odds: float) -> float:
    return min(max(log_odds, -_LARGEST_LOG_ODDS), _LARGEST_LOG_ODDS)


@inline
def _record_changes(
    had: uint64, has: uint64, start: int, woken: np.ndarray, tally: np.ndarray
) -> None:
    tally[SLEPT] += count_ones(had & ~has)
    waking = has & ~had
    while waking:
        woken[tally[WOKE]] = start + trailing_zeros(waking)
        tally[WOKE] += 1
        waking &= waking - uint64(1)


@kernel
def learn_rows(
    rule: Any,
    field: Any,
    offsets: np.ndarray,
    slots: np.ndarray,
    values: np.ndarray | None,
    labels: np.ndarray,
    row_weights: np.ndarray,
    scratch: np.ndarray,
    log_odds: np.ndarray,
    woken: np.ndarray,
    tally: np.ndarray,
    search: Search | None,
) -> bool:
    """Predict each row, then learn from it, going on from `tally[ROWS]`.

    Lists in `woken` the features whose weight left zero, and tallies those and the ones that went
    back to it. With a `search`, it fills in the slots as it goes; False if that runs out of room.
    """
    zs, ns, roots, ws = scratch[0], scratch[1], scratch[2], scratch[3]
    places = scratch[4]
    for row in range(tally[ROWS], len(labels)):
        start, stop = offsets[row], offsets[row + 1]
        if search is not None:
            while search.cursor[LOCATED] < stop:
                if not advance(search, None):
                    tally[ROWS] = row
                    return False
        products = spread(0.0)
        for i in range(start, stop, WIDTH):
            aim(places, i - start, load(slots, i, stop), field.records.shape[1])
            z, n = gather_pairs(field.records, field.offset, places, i - start)
            root = sqrt(n)
            w = rule.weight(z, root)
            products = products + w * load(values, i, stop)
            poke(zs, i - start, z)
            poke(ns, i - start, n)
            poke(roots, i - start, root)
            poke(ws, i - start, w)
            fetch_ahead(field.records, slots, i, WIDTH)
        log_odds[row] = _clipped(log_odds[row] + total(products))
        error = row_weights[row] * (1 / (1 + math.exp(-log_odds[row])) - labels[row])
        for i in range(start, stop, WIDTH):
            g = error * load(values, i, stop)
            z, n = peek(zs, i - start), peek(ns, i - start) + g * g
            next_z = rule.update(z, peek(ws, i - start), g, peek(roots, i - start), sqrt(n))
            scatter_pairs(field.records, field.offset, places, i - start, next_z, n)
            had, has = as_bits(rule.has_weight(z)), as_bits(rule.has_weight(next_z))
            if had != has:
                _record_changes(had, has, i, woken, tally)
    return True


@kernel
def read_weights(
    rule: Any, field: Any, slots: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    for i in range(0, len(slots), WIDTH):
        aim(places, 0, load(slots, i, len(slots)), field.records.shape[1])
        z, n = gather_pairs(field.records, field.offset, places, 0)
        poke(out, i, rule.weight(z, sqrt(n)))
        fetch_ahead(field.records, slots, i, WIDTH)


@kernel
def score_rows(
    offsets: np.ndarray, weights: np.ndarray, values: np.ndarray | None, log_odds: np.ndarray
) -> None:
    for row in range(len(log_odds)):
        stop = offsets[row + 1]
        products = spread(0.0)
        for i in range(offsets[row], stop, WIDTH):
            products = products + load(weights, i, stop) * load(values, i, stop)
        log_odds[row] = _clipped(log_odds[row] + total(products))
