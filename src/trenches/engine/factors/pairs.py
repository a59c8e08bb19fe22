"""The pairs' share of a row's log-odds, and its AdaGrad step.

All three kinds go the same way. Let s_f be the sum of x_i v_i over the row's features in field f, and
t_f what the other fields give it. Then the share is the sum of <s_f, t_f> / 2, and its gradient by
v_i is x_i t_f.

    fm      t_f = the sum of s_g over the other fields
    fwfm    t_f = the sum of r_fg s_g
    ffm     v_i has a part for each field, and t_f's part for g is s_g's part for f
"""

from typing import Any, NamedTuple

import numpy as np

from trenches.engine.linear import loop
from trenches.engine.linear.holding import Held
from trenches.engine.linear.storage import Stored
from trenches.jit import inline, kernel, outline
from trenches.jit.lanes import WIDTH, Lanes, clip, peek, poke, sqrt, total
from trenches.jit.machine import load_word, prefetch, signed, store_word, unsigned

KINDS = "fm", "fwfm", "ffm"
FM, FWFM, FFM = range(3)
_R_ALPHA, _R_BETA = 0.2, 0.01
# These bounds keep every product inside a float32, whatever the values and the rows' weights are.
LARGEST_VALUE, _LARGEST_GRADIENT = 1e6, 1e15
_AHEAD, _BYTES_FETCHED = 24, 256


class Pairs(NamedTuple):
    kind: int
    factors: int
    """With the padding."""
    alpha: float
    beta: float
    vectors: np.ndarray
    squares: np.ndarray
    """The sums of squared gradients, like `r_squares`."""
    r: np.ndarray
    r_squares: np.ndarray
    indices: np.ndarray
    """For each feature of each row, its place in `vectors`, or 0 if it has none."""
    fields: np.ndarray
    """For each feature, the number of its field."""
    s: np.ndarray
    """By field. This and the rest are for the row in hand, and start as zeros."""
    t: np.ndarray
    by_factor: np.ndarray
    present: np.ndarray
    is_present: np.ndarray


@inline
def value_at(values: np.ndarray, i: int) -> float:
    return min(max(values[i], -LARGEST_VALUE), LARGEST_VALUE) if len(values) else 1.0


@inline
def sum_fields(pairs: Pairs, values: np.ndarray, start: int, stop: int) -> int:
    """Fill in `s` and `present`, and return how many fields are present."""
    length, count = pairs.vectors.shape[1], 0
    for i in range(unsigned(start), unsigned(stop)):
        ahead = 4 * length * signed(pairs.indices[min(signed(i) + _AHEAD, len(pairs.indices) - 1)])
        for offset in range(ahead, ahead + min(4 * length, _BYTES_FETCHED), 64):
            prefetch(pairs.vectors, offset)
            prefetch(pairs.squares, offset)
        if pairs.indices[i]:
            field, at, x = (
                signed(pairs.fields[i]),
                length * signed(pairs.indices[i]),
                value_at(values, i),
            )
            is_first = not pairs.is_present[field]
            for lane in range(0, length, WIDTH):
                s = peek(pairs.vectors, at + lane) * x
                s = s if is_first else s + peek(pairs.s, field * length + lane)
                poke(pairs.s, field * length + lane, clip(s, -LARGEST_VALUE, LARGEST_VALUE))
            pairs.present[count], pairs.is_present[field] = field, True
            count += is_first
    for field in pairs.present[:count]:
        pairs.is_present[field] = False
    return count


@inline
def fill_t(pairs: Pairs, present: np.ndarray) -> None:
    s, t, length = pairs.s, pairs.t, pairs.vectors.shape[1]
    for lane in range(0, length, WIDTH):
        zeros = everything = peek(pairs.vectors, 0)
        for g in present[: len(present) if pairs.kind == FM else 0]:
            everything = everything + peek(s, g * length + lane)
        for f in present:
            others = everything - peek(s, f * length + lane) if pairs.kind == FM else zeros
            if pairs.kind == FWFM:  # r_ff is 0.
                r = pairs.r[f]
                for g in present:
                    others = others + peek(s, g * length + lane) * r[g]
            poke(t, f * length + lane, others)
    part = 4 * pairs.factors
    for offset in range(0, part if pairs.kind == FFM else 0, 16):
        for f in present:
            for g in present:
                source, target = (
                    4 * length * g + part * f + offset,
                    4 * length * f + part * g + offset,
                )
                store_word(t, target, load_word(s, source) if f != g else unsigned(0))
                store_word(t, target + 8, load_word(s, source + 8) if f != g else unsigned(0))


@outline
def _predict(pairs: Pairs, values: np.ndarray, start: int, stop: int) -> tuple[float, int]:
    """Return the pairs' share of a row's log-odds, and how many fields are present."""
    count, length = sum_fields(pairs, values, start, stop), pairs.vectors.shape[1]
    if count < 2:
        return 0.0, count
    fill_t(pairs, pairs.present[:count])
    products = peek(pairs.vectors, 0)
    for field in pairs.present[:count]:
        for at in range(field * length, (field + 1) * length, WIDTH):
            products = products + peek(pairs.s, at) * peek(pairs.t, at)
    return 0.5 * total(products), count


@inline
def _step(
    numbers: np.ndarray,
    squares: np.ndarray,
    at: int,
    g: Lanes,
    alpha: float,
    beta: float,
    excess: float | None,
) -> None:
    # v -= alpha g / (beta + sqrt(sum of g^2))
    g = clip(g, -_LARGEST_GRADIENT, _LARGEST_GRADIENT)
    summed = peek(squares, at) + (g * g if excess is None else g * excess * g)
    poke(squares, at, summed)
    poke(numbers, at, peek(numbers, at) - g * alpha / (sqrt(summed) + beta))


@inline
def _learn_r(pairs: Pairs, present: np.ndarray, error: float, excess: float | None) -> None:
    """The gradient by r_fg is <s_f, s_g>. With `s` transposed, it is taken for eight g at a time."""
    s, by_factor, width = pairs.s, pairs.by_factor, pairs.r.shape[1]
    for f in present:
        for k in range(unsigned(pairs.factors)):
            by_factor[k, f] = s[f, k]
    for f in present:
        for lane in range(0, width, WIDTH):
            products = peek(pairs.vectors, 0)
            for k in range(pairs.factors):
                products = products + peek(by_factor, k * width + lane) * s[f, unsigned(k)]
            _step(
                pairs.r,
                pairs.r_squares,
                f * width + lane,
                products * error,
                _R_ALPHA,
                _R_BETA,
                excess,
            )
        pairs.r[f, f] = 0
    for f in present:
        for k in range(unsigned(pairs.factors)):
            by_factor[k, f] = 0


@outline
def _learn(
    pairs: Pairs, rows: loop.RowArrays, row: int, count: int, error: float, excess: float | None
) -> None:
    length = pairs.vectors.shape[1]
    for i in range(unsigned(rows.offsets[row]), unsigned(rows.offsets[row + 1])):
        if pairs.indices[i]:
            at, t = length * signed(pairs.indices[i]), length * signed(pairs.fields[i])
            scale = min(
                max(error * value_at(rows.values, i), -_LARGEST_GRADIENT), _LARGEST_GRADIENT
            )
            for lane in range(0, length, WIDTH):
                g = peek(pairs.t, t + lane) * scale
                _step(pairs.vectors, pairs.squares, at + lane, g, pairs.alpha, pairs.beta, excess)
    if pairs.kind == FWFM:
        _learn_r(pairs, pairs.present[:count], error, excess)


@kernel
def learn_rows(
    pairs: Pairs,
    rule: Any,
    power: float,
    stored: Stored,
    held: Held,
    rows: loop.RowArrays,
    changes: loop.Changes,
    adjustments: loop.Adjustments | None,
    log_odds: np.ndarray,
) -> None:
    """Do what the linear `learn_rows` does, with the pairs. Both parts learn from the same p - y."""
    for row in range(len(log_odds)):
        share, count = _predict(pairs, rows.values, rows.offsets[row], rows.offsets[row + 1])
        log_odds[row] += share
        error, squared = loop.learn_row(
            rule, False, power, stored, held, rows, changes, adjustments, row, log_odds
        )
        if adjustments is None:
            if count > 1 and error:
                _learn(pairs, rows, row, count, error, None)
        elif count > 1 and error * error:
            # The impressions of a row of counts have more g^2 than their summed g has.
            excess = min(max(squared / (error * error), 1.0), LARGEST_VALUE)
            _learn(pairs, rows, row, count, error, excess)
