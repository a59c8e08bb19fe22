"""The one learning loop. It learns on the state where it lies."""

import math
from typing import Any, NamedTuple

import numpy as np

from trenches.engine.linear import implicit_step, storage
from trenches.engine.linear.holding import (
    LARGEST_LOG_ODDS,
    ROOT,
    Held,
    N,
    W,
    Z,
    given_or,
    has_pairs,
    held_at,
    held_sum,
    hold,
    root_of,
)
from trenches.engine.linear.storage import Stored
from trenches.jit import inline, kernel
from trenches.jit.lanes import WIDTH, bits_of, load, peek, poke, spread, sqrt, where
from trenches.jit.machine import signed, trailing_zeros, unlikely, unsigned
from trenches.jit.records import scatter_pairs

GAINED, LOST = range(2)


class RowArrays(NamedTuple):
    """What the loop learns from. Those after `weights` go with `ids`, or are ABSENT."""

    offsets: np.ndarray
    ids: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    values: np.ndarray
    shown: np.ndarray
    """The values to predict from, if not those."""
    n_after: np.ndarray
    """n after the row, if it is not the sum of squared gradients."""
    sightings: np.ndarray
    noise: np.ndarray


class Adjustments(NamedTuple):
    """For forgetting and for rows of counts, which other runs never compile. The arrays are by row."""

    scales: np.ndarray
    """How many times too large z and sqrt(n) are stored, as `fading` explains. Or ABSENT."""
    impression_weights: np.ndarray


class Changes(NamedTuple):
    counts: np.ndarray
    """How many times a feature has GAINED a weight, and LOST one."""
    gained: np.ndarray
    """The places of the first."""


@inline
def clipped(log_odds: float) -> float:
    return min(max(log_odds, -LARGEST_LOG_ODDS), LARGEST_LOG_ODDS)


@inline
def _note_changes(
    changes: Changes, ids: np.ndarray, first: int, stop: int, had: int, has: int
) -> None:
    """`had` and `has` have a bit for each of eight features, which says if it has a weight."""
    changed = had ^ has
    while unlikely(changed != 0):
        lane, changed = trailing_zeros(changed), changed & (changed - unsigned(1))
        if first + lane < stop and ids[first + lane]:
            changes.gained[changes.counts[GAINED]] = first + lane
            changes.counts[signed(had >> unsigned(lane)) & 1] += 1


@inline
def _update_row(
    rule: Any,
    is_plain: bool,
    power: float,
    stored: Stored,
    held: Held,
    rows: RowArrays,
    changes: Changes,
    row: int,
    error: float,
    squared: float | None,
) -> None:
    """Learn from the row that is held. n grows by `squared` x^2, which is g^2 if that is None."""
    (numbers, places), start, stop = held, rows.offsets[row], rows.offsets[row + 1]
    is_compact = not is_plain and stored.is_compact
    for i in range(start, stop, WIDTH):
        at = 4 * (i - start)
        z, n, w = peek(numbers, at + Z), peek(numbers, at + N), peek(numbers, at + W)
        x = given_or(spread(1.0), is_plain, rows.values, i, stop)
        g, seen = (
            error * x,
            where(x != 0.0, given_or(spread(1.0), is_plain, rows.sightings, i, stop), 0.0),
        )
        n = n + g * g if squared is None else n + squared * x * x
        n = storage.rounded_n(n, load(rows.noise, i, stop)) if is_compact else n
        n = given_or(n, is_plain, rows.n_after, i, stop)
        root = sqrt(n) if is_plain else root_of(n, power)
        z = kept = rule.update(z, w, g, peek(numbers, at + ROOT), root, seen)
        if is_compact:
            kept = storage.as_steps(z, rule.unit(root), load(rows.noise, i, stop))
            z = storage.from_steps(kept, rule.unit(root))
        if has_pairs(is_plain, stored):
            scatter_pairs(stored.records, places, i - start, z, n)
        else:
            poke(numbers, at + Z, kept)
            poke(numbers, at + N, n)
        _note_changes(changes, rows.ids, i, stop, bits_of(w != 0.0), bits_of(rule.has_weight(z)))
    for i in range(0 if has_pairs(is_plain, stored) else stop - start):
        z_kept, n_kept = numbers[held_at(i)], numbers[held_at(i) + unsigned(N)]
        storage.write(stored, signed(rows.ids[unsigned(start + i)]), z_kept, n_kept)
    for byte in range(16 if is_plain else stored.records.shape[1]):
        stored.records[0, byte] = (
            0  # Id 0 stands for no feature, so what it learned is thrown away.
        )


@inline
def learn_row(
    rule: Any,
    is_plain: bool,
    power: float,
    stored: Stored,
    held: Held,
    rows: RowArrays,
    changes: Changes,
    adjustments: Adjustments | None,
    row: int,
    log_odds: np.ndarray,
) -> tuple[float, float]:
    """Add a row's prediction to `log_odds` and learn from it. Return its g and g^2, for x = 1."""
    start, stop, scale = rows.offsets[row], rows.offsets[row + 1], 1.0
    if adjustments is not None:
        scale = adjustments.scales[row] if len(adjustments.scales) else 1.0
        rule = rule.scaled(scale, power)
    hold(rule, is_plain, power, stored, held, rows.ids, start, stop)
    own = shown = clipped(log_odds[row] + held_sum(is_plain, held, rows.values, start, stop))
    if not is_plain and len(rows.shown):
        shown = clipped(log_odds[row] + held_sum(False, held, rows.shown, start, stop))
    log_odds[row], weight = shown, rows.weights[row] * scale
    if not weight:
        return 0.0, 0.0
    error = weight * (1 / (1 + math.exp(-own)) - rows.labels[row])
    squared = error * error
    if adjustments is None:
        _update_row(rule, is_plain, power, stored, held, rows, changes, row, error, None)
        return error, squared
    if not is_plain and len(adjustments.impression_weights):
        shown_as = rows.labels[row], weight, adjustments.impression_weights[row] * scale
        features = rows.ids, rows.values, start, stop
        error, squared = implicit_step.gradient_sums(rule, power, held, features, own, shown_as)
    _update_row(rule, is_plain, power, stored, held, rows, changes, row, error, squared)
    return error / scale, squared / (scale * scale)


@kernel
def learn_rows(
    rule: Any,
    power: float,
    stored: Stored,
    held: Held,
    rows: RowArrays,
    changes: Changes,
    adjustments: Adjustments | None,
    log_odds: np.ndarray,
) -> None:
    """Predict each row, and then learn from it."""
    options = len(rows.values) + len(rows.n_after) + len(rows.sightings) + (power != 0.5)
    if adjustments is not None:
        options += len(adjustments.impression_weights)
    for row in range(len(log_odds)):
        if options or not has_pairs(False, stored):
            learn_row(rule, False, power, stored, held, rows, changes, adjustments, row, log_odds)
        else:
            learn_row(rule, True, power, stored, held, rows, changes, adjustments, row, log_odds)
