"""The learning loop, adjusted for forgetting and for rows of counts. Other runs never compile it."""

import math
from typing import Any, NamedTuple

import numpy as np

from trenches.engine.families.linear import implicit_step, loop
from trenches.engine.families.linear.storage import Stored
from trenches.jit import inline, kernel
from trenches.jit.lanes import WIDTH, load
from trenches.jit.records import aim, gather_fours, scatter_fours


class Adjustments(NamedTuple):
    """Each array is by row, or is ABSENT."""

    rule: Any
    """With the settings as they were given."""
    scales: np.ndarray
    """How many times too large z and sqrt(n) are stored, as `fading` explains."""
    impression_weights: np.ndarray


@inline
def _refresh_weights(
    rule: Any, state: np.ndarray, places: np.ndarray, rows: loop.RowArrays, row: int
) -> None:
    """Work out the weights of a row's features again, since they have faded."""
    stop = rows.offsets[row + 1]
    for i in range(rows.offsets[row], stop, WIDTH):
        aim(places, 0, load(rows.codes, i, stop), loop.STATE_BYTES)
        z, n, root, _ = gather_fours(state, places, 0)
        scatter_fours(state, places, 0, z, n, root, rule.weight(z, root))


@inline
def learn_row(
    adjustments: Adjustments,
    is_plain: bool,
    power: float,
    state: np.ndarray,
    places: np.ndarray,
    rows: loop.RowArrays,
    row: int,
    log_odds: np.ndarray,
) -> tuple[float, float]:
    """Predict a row and learn from it. Return the sums of its g and its g^2, for x = 1."""
    scale = adjustments.scales[row] if len(adjustments.scales) else 1.0
    rule, weight = adjustments.rule.scaled(scale, power), rows.weights[row] * scale
    if len(adjustments.scales):
        _refresh_weights(rule, state, places, rows, row)
    own = loop.predict_row(is_plain, state, places, rows, row, log_odds)
    error = weight * (1 / (1 + math.exp(-own)) - rows.labels[row])
    squared = error * error
    if not is_plain and len(adjustments.impression_weights) and weight:
        of_one = adjustments.impression_weights[row] * scale
        error, squared = implicit_step.gradient_sums(
            rule, power, state, places, rows, row, own, weight, of_one
        )
    loop.update_row(rule, is_plain, power, state, places, rows, row, error, squared)
    return error / scale, squared / (scale * scale)


@kernel
def learn_rows(
    rule: Any,
    power: float,
    stored: Stored,
    state: np.ndarray,
    scratch: np.ndarray,
    rows: loop.RowArrays,
    log_odds: np.ndarray,
    adjustments: Adjustments,
) -> tuple[int, int]:
    """Do what the plain `learn_rows` does."""
    loop.unpack_records(rule, power, stored, state, scratch)
    places = scratch[len(stored.records) :]
    options = len(rows.values) + len(rows.noise) + len(adjustments.impression_weights)
    for row in range(len(log_odds)):
        if options or power != 0.5:
            learn_row(adjustments, False, power, state, places, rows, row, log_odds)
        else:
            learn_row(adjustments, True, power, state, places, rows, row, log_odds)
    return loop.pack_records(rule, stored, state, scratch)
