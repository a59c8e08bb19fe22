"""The one learning loop, and the one sum that scores. Both take a row's features eight at a time."""

import math
from typing import Any, NamedTuple

import numpy as np

from trenches.cells.coded_rows import CodedRows
from trenches.engine.families.linear import storage
from trenches.engine.families.linear.storage import Stored
from trenches.jit import inline, kernel, outline
from trenches.jit.lanes import (
    WIDTH,
    Lanes,
    load,
    spread,
    sqrt,
    total,
    where,
)
from trenches.jit.machine import prefetch, signed, unsigned
from trenches.jit.records import aim, gather_floats, gather_fours, scatter_fours

LARGEST_LOG_ODDS = 35.0

Z, N, ROOT, W = range(4)
"""What the loop keeps of a feature: the coefficient, n, sqrt(n) and the weight."""
STATE_BYTES = 32
_TILE = 128
TILE_NUMBERS = 4 * _TILE
_AHEAD = 128
_FIRST_EIGHT = STATE_BYTES * np.arange(WIDTH, dtype=np.uint32)


class RowArrays(NamedTuple):
    """What the loop learns from. Those after `weights` go with `codes`, or are ABSENT."""

    offsets: np.ndarray
    codes: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    values: np.ndarray
    shown: np.ndarray
    """The values to predict from, if not those."""
    n_after: np.ndarray
    """n after the row, if it is not the sum of squared gradients."""
    sightings: np.ndarray
    noise: np.ndarray


@inline
def clipped(log_odds: float) -> float:
    return min(max(log_odds, -LARGEST_LOG_ODDS), LARGEST_LOG_ODDS)


@inline
def root_of(n: Lanes, power: float) -> Lanes:
    return sqrt(n) if power == 0.5 else n**power


@inline
def given_or(otherwise: Lanes, is_plain: bool, given: np.ndarray, start: int, stop: int) -> Lanes:
    return otherwise if is_plain or not len(given) else load(given, start, stop)


@outline
def _unpack(
    rule: Any, power: float, stored: Stored, first: int, size: int, state: np.ndarray
) -> None:
    """Fill the `state` of `size` features from the records, from code `first` on."""
    for i in range(size + -size % WIDTH):
        z, n = storage.read(stored, first + i) if i < size else (0.0, 0.0)
        state[unsigned(4 * i + Z)], state[unsigned(4 * i + N)] = z, n
    for i in range(0, size, WIDTH):
        z, n, _, _ = gather_fours(state[4 * i :], _FIRST_EIGHT, 0)
        root = root_of(n, power)
        z = storage.from_steps(z, rule.unit(root)) if stored.is_compact else z
        scatter_fours(state[4 * i :], _FIRST_EIGHT, 0, z, n, root, rule.weight(z, root))


@kernel
def read_weights(rule: Any, power: float, stored: Stored, out: np.ndarray) -> None:
    """Fill `out` with all weights and then all sqrt(n). It has TILE_NUMBERS more, to work in."""
    size = len(stored.records)
    state = out[2 * size :]
    for first in range(0, size, _TILE):
        _unpack(rule, power, stored, first, min(_TILE, size - first), state)
        for i in range(min(_TILE, size - first)):
            out[unsigned(first + i)] = state[unsigned(4 * i + W)]
            out[unsigned(size + first + i)] = state[unsigned(4 * i + ROOT)]


@inline
def _fetch_ahead(state: np.ndarray, width: int, codes: np.ndarray, start: int) -> None:
    """Prefetch the state of the eight features that come a few rows after `start`."""
    if start + _AHEAD + WIDTH <= len(codes):
        for i in range(WIDTH):
            prefetch(state, width * codes[unsigned(start + _AHEAD + i)])


@inline
def predict_row(
    is_plain: bool,
    state: np.ndarray,
    places: np.ndarray,
    rows: RowArrays,
    row: int,
    log_odds: np.ndarray,
) -> float:
    """Add the row's prediction to `log_odds`, and return the log-odds to learn from.

    `is_plain` is a constant. It leaves out of the compiled code all that most runs do not use.
    """
    start, stop = rows.offsets[row], rows.offsets[row + 1]
    products = shown = spread(0.0)
    for i in range(start, stop, WIDTH):
        aim(places, i - start, load(rows.codes, i, stop), STATE_BYTES)
        w = gather_floats(state, places, i - start, W)
        products = products + w * given_or(spread(1.0), is_plain, rows.values, i, stop)
        shown = shown + w * given_or(spread(0.0), is_plain, rows.shown, i, stop)
    own = clipped(log_odds[row] + total(products))
    log_odds[row] = (
        own if is_plain or not len(rows.shown) else clipped(log_odds[row] + total(shown))
    )
    return own


@inline
def update_row(
    rule: Any,
    is_plain: bool,
    power: float,
    state: np.ndarray,
    places: np.ndarray,
    rows: RowArrays,
    row: int,
    error: float,
    squared: float | None,
) -> None:
    """Learn from the row just predicted. n grows by `squared` x^2, which is g^2 if that is None."""
    start, stop = rows.offsets[row], rows.offsets[row + 1]

    is_compact = not is_plain and len(rows.noise) > 0
    for i in range(start, stop if rows.weights[row] else start, WIDTH):
        z, n, root, w = gather_fours(state, places, i - start)
        x = given_or(spread(1.0), is_plain, rows.values, i, stop)
        g, seen = (
            error * x,
            where(x != 0.0, given_or(spread(1.0), is_plain, rows.sightings, i, stop), 0.0),
        )
        n = n + g * g if squared is None else n + squared * x * x
        n = storage.rounded_n(n, load(rows.noise, i, stop)) if is_compact else n
        n = given_or(n, is_plain, rows.n_after, i, stop)
        next_root = sqrt(n) if is_plain else root_of(n, power)
        z = rule.update(z, w, g, root, next_root, seen)
        if is_compact:
            unit = rule.unit(next_root)
            z = storage.from_steps(storage.as_steps(z, unit, load(rows.noise, i, stop)), unit)
        scatter_fours(state, places, i - start, z, n, next_root, rule.weight(z, next_root))
        _fetch_ahead(state, STATE_BYTES, rows.codes, i)
    for part in range(4):  # Code 0 stands for no feature, so what it learned is thrown away.
        state[part] = 0.0


@inline
def learn_row(
    rule: Any,
    is_plain: bool,
    power: float,
    state: np.ndarray,
    places: np.ndarray,
    rows: RowArrays,
    row: int,
    log_odds: np.ndarray,
) -> float:
    """Predict a row, learn from it, and return its error: its weight times p - y."""
    own = predict_row(is_plain, state, places, rows, row, log_odds)
    error = rows.weights[row] * (1 / (1 + math.exp(-own)) - rows.labels[row])
    update_row(rule, is_plain, power, state, places, rows, row, error, None)
    return error


@outline
def unpack_records(
    rule: Any, power: float, stored: Stored, state: np.ndarray, had_weight: np.ndarray
) -> None:
    size = len(stored.records)
    for first in range(0, size, _TILE):
        _unpack(rule, power, stored, first, min(_TILE, size - first), state[4 * first :])
        for code in range(first, min(first + _TILE, size)):
            had_weight[unsigned(code)] = state[unsigned(4 * code + W)] != 0


@outline
def pack_records(
    rule: Any, stored: Stored, state: np.ndarray, had_weight: np.ndarray
) -> tuple[int, int]:
    """List in `had_weight` the codes that gained one. Return their number, and how many lost one."""
    size, count, lost = len(stored.records), 0, 0
    for first in range(0, size if stored.is_compact else 0, WIDTH):
        z, n, root, w = gather_fours(state[4 * first :], _FIRST_EIGHT, 0)
        steps = storage.as_steps(z, rule.unit(root), spread(0.5))
        scatter_fours(state[4 * first :], _FIRST_EIGHT, 0, steps, n, root, w)
    for code in range(size):
        storage.write(stored, code, state[unsigned(4 * code + Z)], state[unsigned(4 * code + N)])
        had = signed(had_weight[code])
        if had != (state[unsigned(4 * code + W)] != 0):
            had_weight[count], count, lost = code, count + 1 - had, lost + had
    return count, lost


@kernel
def learn_rows(
    rule: Any,
    power: float,
    stored: Stored,
    state: np.ndarray,
    scratch: np.ndarray,
    rows: RowArrays,
    log_odds: np.ndarray,
) -> tuple[int, int]:
    """Unpack the records, predict each row and then learn from it, and end with `pack_records`."""
    unpack_records(rule, power, stored, state, scratch)
    places = scratch[len(stored.records) :]
    options = len(rows.values) + len(rows.n_after) + len(rows.sightings) + len(rows.noise)
    for row in range(len(log_odds)):
        if options or power != 0.5:
            learn_row(rule, False, power, state, places, rows, row, log_odds)
        else:
            learn_row(rule, True, power, state, places, rows, row, log_odds)
    return pack_records(rule, stored, state, scratch)


def add_products(features: CodedRows, weights: np.ndarray, out: np.ndarray) -> None:
    """Add to `out` the sum of weight times value in each row. `weights[0]` is 0."""
    _add_products(*features[:3], weights, np.empty(WIDTH, np.uint32), out)


@kernel
def _add_products(
    offsets: np.ndarray,
    codes: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(out)):
        stop, products = offsets[row + 1], spread(0.0)
        for i in range(offsets[row], stop, WIDTH):
            aim(places, 0, load(codes, i, stop), 8)
            w = gather_floats(weights, places, 0, 0)
            products = products + w * given_or(spread(1.0), False, values, i, stop)
            _fetch_ahead(weights, 8, codes, i)
        out[row] += total(products)
