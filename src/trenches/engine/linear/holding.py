"""Reads a row's features from where they lie, eight at a time, and sums their weights."""

from typing import Any, NamedTuple

import numpy as np

from trenches.engine.linear import storage
from trenches.engine.linear.storage import Stored
from trenches.jit import inline, kernel
from trenches.jit.lanes import WIDTH, Lanes, load, peek, poke, spread, sqrt, total
from trenches.jit.machine import prefetch, signed, unsigned
from trenches.jit.memory import pooled
from trenches.jit.records import aim, gather_floats, gather_pairs

LARGEST_LOG_ODDS = 35.0
Z, N, ROOT, W = range(0, 4 * WIDTH, WIDTH)
"""What is held of eight features: their coefficients, n, sqrt(n) and weights."""

_AHEAD = 128
_TILE = 128


class Held(NamedTuple):
    """The row in hand."""

    numbers: np.ndarray
    places: np.ndarray
    """Where its features are stored, as `aim` notes that."""

    @classmethod
    def with_room(cls, longest_row: int = _TILE) -> "Held":
        size = longest_row + WIDTH
        return cls(pooled(4 * size, np.float64), pooled(size, np.uint32))


@inline
def root_of(n: Lanes, power: float) -> Lanes:
    return sqrt(n) if power == 0.5 else n**power


@inline
def given_or(otherwise: Lanes, is_plain: bool, given: np.ndarray, start: int, stop: int) -> Lanes:
    return otherwise if is_plain or not len(given) else load(given, start, stop)


@inline
def has_pairs(is_plain: bool, stored: Stored) -> bool:
    return is_plain or (stored.has_n and not stored.is_compact)


@inline
def held_at(place: int) -> int:
    """Return where the coefficient of a row's feature is held."""
    return unsigned(4 * (place & -WIDTH) + (place & (WIDTH - 1)))


@inline
def fetch_ahead(records: np.ndarray, width: int, ids: np.ndarray, start: int) -> None:
    """Prefetch the numbers of the eight features that come a few rows after `start`."""
    if start + _AHEAD + WIDTH <= len(ids):
        for i in range(WIDTH):
            prefetch(records, width * ids[unsigned(start + _AHEAD + i)])


@inline
def hold(
    rule: Any,
    is_plain: bool,
    power: float,
    stored: Stored,
    held: Held,
    ids: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Hold the features from `start` up to `stop`. The last eight are filled up with id 0.

    `is_plain` is a constant. It leaves out of the compiled code all that most runs do not use.
    """
    numbers, places = held
    for i in range(0 if has_pairs(is_plain, stored) else stop - start + (start - stop) % WIDTH):
        number = signed(ids[unsigned(start + i)]) if start + i < stop else 0
        numbers[held_at(i)], numbers[held_at(i) + unsigned(N)] = storage.read(stored, number)
    for i in range(0, stop - start, WIDTH):
        if has_pairs(is_plain, stored):
            aim(places, i, load(ids, start + i, stop), 2)
            z, n = gather_pairs(stored.records, places, i)
        else:
            z = peek(numbers, 4 * i + Z)
            n = given_or(peek(numbers, 4 * i + N), False, stored.counted_n, start + i, stop)
        fetch_ahead(stored.records, 16 if is_plain else stored.records.shape[1], ids, start + i)
        root = sqrt(n) if is_plain else root_of(n, power)
        z = storage.from_steps(z, rule.unit(root)) if not is_plain and stored.is_compact else z
        poke(numbers, 4 * i + Z, z)
        poke(numbers, 4 * i + N, n)
        poke(numbers, 4 * i + ROOT, root)
        poke(numbers, 4 * i + W, rule.weight(z, root))


@inline
def held_sum(is_plain: bool, held: Held, values: np.ndarray, start: int, stop: int) -> float:
    """Return the sum of weight times value over the features that are held."""
    products = spread(0.0)
    for i in range(0, stop - start, WIDTH):
        x = given_or(spread(1.0), is_plain, values, start + i, stop)
        products = products + peek(held.numbers, 4 * i + W) * x
    return total(products)


@kernel
def read_weights(
    rule: Any, power: float, stored: Stored, held: Held, ids: np.ndarray, out: np.ndarray
) -> None:
    """Fill the two rows of `out` with each id's weight and sqrt(n)."""
    for first in range(0, len(ids), _TILE):
        hold(rule, False, power, stored, held, ids, first, min(first + _TILE, len(ids)))
        for i in range(min(_TILE, len(ids) - first)):
            out[0, unsigned(first + i)] = held.numbers[held_at(i) + unsigned(W)]
            out[1, unsigned(first + i)] = held.numbers[held_at(i) + unsigned(ROOT)]


@kernel
def score_rows(
    rule: Any,
    power: float,
    stored: Stored,
    held: Held,
    offsets: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` the sum of weight times value in each row."""
    for row in range(len(out)):
        hold(rule, False, power, stored, held, ids, offsets[row], offsets[row + 1])
        out[row] += held_sum(False, held, values, offsets[row], offsets[row + 1])


@kernel
def add_products(
    weights: np.ndarray,
    places: np.ndarray,
    offsets: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    """Do what `score_rows` does, with `weights` by id. Without `ids`, they are by feature."""
    for row in range(len(out)):
        stop, products = offsets[row + 1], spread(0.0)
        for i in range(offsets[row], stop, WIDTH):
            if len(ids):
                aim(places, 0, load(ids, i, stop), 1)
                fetch_ahead(weights, 8, ids, i)
            w = gather_floats(weights, places, 0) if len(ids) else load(weights, i, stop)
            products = products + w * given_or(spread(1.0), False, values, i, stop)
        out[row] += total(products)


def add_terms(
    offsets: np.ndarray, weights: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """Add to `out` the sum of weight times value in each row, with a weight for each feature."""
    none = np.empty(0, np.uint32)
    add_products(weights, none, offsets, none, values, out)
