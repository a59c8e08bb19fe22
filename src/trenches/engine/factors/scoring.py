"""The pairs' share of the log-odds, without learning. `pairs.py` explains s and t.

Sums across fields are in float64, so that their order hardly matters. The pairs within a context can
then be summed once for all of its rows, and give what the merged rows would.
"""

import numpy as np

from trenches.engine.factors.pairs import (
    FFM,
    FM,
    FWFM,
    Pairs,
    fill_t,
    sum_fields,
    value_at,
)
from trenches.features.cells.rows import FeatureRows
from trenches.jit import inline, kernel
from trenches.jit.lanes import WIDTH, peek, poke, spread, total, widened
from trenches.jit.machine import signed, unsigned


def given_by(context: Pairs, fields: int) -> np.ndarray:
    """Return each field's t from a context that `add_shares` has just found `fields` fields in."""
    present, given = context.present[:fields], np.zeros(context.s.shape)
    s, count = context.s[present].astype(float), len(given)
    if context.kind == FM:
        given[:] = s.sum(axis=0)
    elif context.kind == FWFM:
        given[:] = context.r[:count, present] @ s
    else:
        used, part = count * context.factors, context.factors
        parts = np.zeros((count, count, part))
        parts[present] = s[:, :used].reshape(fields, count, part)
        given[:, :used] = parts.swapaxes(0, 1).reshape(count, used)
    return given


@inline
def _field_aware_share(pairs: Pairs, present: np.ndarray) -> float:
    s, part, a, b, c, d = pairs.s, unsigned(pairs.factors), 0.0, 0.0, 0.0, 0.0
    for place in range(len(present)):
        f = present[place]
        for g in present[:place]:
            for k in range(0, pairs.factors, 4):
                left, right = s[f, g * part + unsigned(k) :], s[g, f * part + unsigned(k) :]
                a, b = a + np.float64(left[0]) * right[0], b + np.float64(left[1]) * right[1]
                c, d = c + np.float64(left[2]) * right[2], d + np.float64(left[3]) * right[3]
    return a + b + c + d


@kernel
def add_shares(
    pairs: Pairs,
    given: np.ndarray,
    rows: FeatureRows,
    out: np.ndarray,
) -> int:
    """Add each row's pairs, and those with a context, by `given`. Return the last row's fields."""
    length, count = pairs.vectors.shape[1], 0
    for row in range(len(out)):
        count = sum_fields(pairs, rows.values, rows.offsets[row], rows.offsets[row + 1])
        present, products = pairs.present[:count], spread(0.0)
        for lane in range(0, length, WIDTH):
            earlier = spread(0.0)
            for place in range(count):
                f = present[place]
                t, s = peek(given, f * length + lane), widened(peek(pairs.s, f * length + lane))
                if pairs.kind == FM:
                    t, earlier = t + earlier, earlier + s
                for g in present[: place if pairs.kind == FWFM else 0]:
                    t = t + widened(peek(pairs.s, g * length + lane)) * np.float64(pairs.r[f, g])
                products = products + s * t
        out[row] += total(products)
        if pairs.kind == FFM:
            out[row] += _field_aware_share(pairs, present)
    return count


@kernel
def add_terms(
    pairs: Pairs,
    values: np.ndarray,
    places: np.ndarray,
    scale: float,
    out: np.ndarray,
) -> None:
    """Add the term of each pair, times `scale`. `places` has both of its places among the features."""
    for pair in range(len(out)):
        i, j = places[0, pair], places[1, pair]
        f, g = signed(pairs.fields[i]), signed(pairs.fields[j])
        if pairs.indices[i] and pairs.indices[j] and f != g:
            part, product = pairs.factors if pairs.kind == FFM else 0, 0.0
            left, right = (
                pairs.vectors[pairs.indices[i], part * g :],
                pairs.vectors[pairs.indices[j], part * f :],
            )
            for k in range(pairs.factors):
                product += left[k] * right[k]
            product *= pairs.r[f, g] if pairs.kind == FWFM else 1.0
            out[pair] += scale * product * value_at(values, i) * value_at(values, j)


@inline
def _sum_all_fields(pairs: Pairs, rows: FeatureRows, row: int) -> None:
    """Fill in `s`, with zeros for the fields that the row lacks."""
    for at in range(0, pairs.s.size, WIDTH):
        poke(pairs.s, at, peek(pairs.vectors, 0))
    sum_fields(pairs, rows.values, rows.offsets[row], rows.offsets[row + 1])


@kernel
def add_swaps(
    own: Pairs,
    rows: FeatureRows,
    other: Pairs,
    donors: FeatureRows,
    every_field: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add, by row and field, how the share changes when that field comes from the row's donor."""
    length = own.vectors.shape[1]
    for row in range(len(out)):
        _sum_all_fields(own, rows, row)
        _sum_all_fields(other, donors, row)
        fill_t(own, every_field)
        for field in every_field:
            products = peek(own.vectors, 0)
            for at in range(field * length, (field + 1) * length, WIDTH):
                products = products + (peek(other.s, at) - peek(own.s, at)) * peek(own.t, at)
            out[row, field] += total(products)
