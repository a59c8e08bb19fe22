"""The one learning loop, and its read-only half. Both take a row's features eight at a time."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from trenches.engine.table.probing import LOCATED, Search, advance, fetch_ahead
from trenches.jit import inline, kernel
from trenches.jit.lanes import (
    WIDTH,
    Lanes,
    as_bits,
    is_nonzero,
    load,
    peek,
    poke,
    spread,
    sqrt,
    total,
    where,
)
from trenches.jit.machine import count_ones, trailing_zeros
from trenches.jit.records import aim

LARGEST_LOG_ODDS = 35.0

# The places in a loop's tally.
ROWS, WOKE, SLEPT = range(3)
SCRATCH_ROWS = 6


class Rows(NamedTuple):
    """What the loop learns from. The fields after `weights` have a number for each feature of
    each row, or are None, which compiles their cost away.
    """

    offsets: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    values: Any = None
    """1 if None. A feature of value 0, or without a slot, is not learned."""
    shown: Any = None
    """The values to predict from, if not those."""
    n_before: Any = None
    n_after: Any = None
    """n, if it is not the sum of squared gradients."""
    sightings: Any = None
    noise: Any = None
    """Uniform on [0, 1), to round with."""


class Outcome(NamedTuple):
    log_odds: np.ndarray
    """Each row's base, to which its prediction is added."""
    woken: np.ndarray
    """The places of the features whose weight left zero."""
    tally: np.ndarray


@inline
def clipped(log_odds: float) -> float:
    return min(max(log_odds, -LARGEST_LOG_ODDS), LARGEST_LOG_ODDS)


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


@inline
def value_at(values: np.ndarray | None, i: int) -> float:
    if values is None:
        return 1.0
    return values[i]


@inline
def _root(n: Lanes, power: float | None) -> Lanes:
    if power is None:
        return sqrt(n)
    return n**power


@inline
def _given_or(otherwise: Lanes, given: np.ndarray | None, start: int, stop: int) -> Lanes:
    if given is None:
        return otherwise
    return load(given, start, stop)


@kernel
def learn_rows(
    rule: Any,
    store: Any,
    power: float | None,
    rows: Rows,
    scratch: np.ndarray,
    outcome: Outcome,
    slots: np.ndarray,
    search: Search | None,
) -> bool:
    """Predict each row, then learn from it, going on from `tally[ROWS]`.

    With a `search`, it fills in the slots as it goes; False if that runs out of room.
    """
    log_odds, woken, tally = outcome
    places, xs, zs, ns = scratch[0], scratch[1], scratch[2], scratch[3]
    roots, ws = scratch[4], scratch[5]
    for row in range(tally[ROWS], len(rows.labels)):
        start, stop = rows.offsets[row], rows.offsets[row + 1]
        if search is not None:
            while search.cursor[LOCATED] < stop:
                if not advance(search, None, None):
                    tally[ROWS] = row
                    return False

        products = shown = spread(0.0)
        for i in range(start, stop, WIDTH):
            at, lanes = i - start, load(slots, i, stop)
            aim(places, at, lanes, store.records.shape[1])
            stored, n = store.read(places, at)
            root = _root(_given_or(n, rows.n_before, i, stop), power)
            z = store.scale(stored, rule.unit(root))
            w = rule.weight(z, root)
            x = where(is_nonzero(lanes), _given_or(spread(1.0), rows.values, i, stop), 0.0)
            products = products + w * x
            shown = shown + w * _given_or(x, rows.shown, i, stop)
            poke(xs, at, x)
            poke(zs, at, z)
            poke(ns, at, n)
            poke(roots, at, root)
            poke(ws, at, w)
            fetch_ahead(store.records, slots, i, WIDTH)
        p = 1 / (1 + math.exp(-clipped(log_odds[row] + total(products))))
        log_odds[row] = clipped(log_odds[row] + total(shown))
        error = rows.weights[row] * (p - rows.labels[row])

        for i in range(start, stop if rows.weights[row] else start, WIDTH):
            at, noise = i - start, load(rows.noise, i, stop)
            x, z = peek(xs, at), peek(zs, at)
            g, seen = error * x, where(x != 0.0, load(rows.sightings, i, stop), 0.0)
            n = store.round_n(peek(ns, at) + g * g, noise)
            root = _root(_given_or(n, rows.n_after, i, stop), power)
            next_z = rule.update(z, peek(ws, at), g, peek(roots, at), root, seen)
            next_z = store.write(places, at, next_z, n, rule.unit(root), noise)
            had, has = as_bits(rule.has_weight(z)), as_bits(rule.has_weight(next_z))
            if had != has:
                _record_changes(had, has, i, woken, tally)
    return True


@kernel
def read_state(
    rule: Any,
    store: Any,
    power: float | None,
    slots: np.ndarray,
    given_n: np.ndarray | None,
    places: np.ndarray,
    weights: np.ndarray,
    roots: np.ndarray | None,
) -> None:
    for i in range(0, len(slots), WIDTH):
        aim(places, 0, load(slots, i, len(slots)), store.records.shape[1])
        stored, n = store.read(places, 0)
        root = _root(_given_or(n, given_n, i, len(slots)), power)
        poke(weights, i, rule.weight(store.scale(stored, rule.unit(root)), root))
        if roots is not None:
            poke(roots, i, root)
        fetch_ahead(store.records, slots, i, WIDTH)


@kernel
def score_rows(
    offsets: np.ndarray, weights: np.ndarray, values: np.ndarray | None, log_odds: np.ndarray
) -> None:
    for row in range(len(log_odds)):
        stop = offsets[row + 1]
        products = spread(0.0)
        for i in range(offsets[row], stop, WIDTH):
            products = products + load(weights, i, stop) * load(values, i, stop)
        log_odds[row] = clipped(log_odds[row] + total(products))
