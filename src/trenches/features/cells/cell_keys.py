"""The one way from a cell to its feature's key, and the loops that take a column along it."""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint64

from trenches import limits
from trenches.features.cells.cell_kernels import boolean_in, number_in
from trenches.jit import inline, kernel, outline
from trenches.jit.machine import load_byte, load_word, unlikely, unsigned
from trenches.jit.text import Grid
from trenches.keys import canonical, feature_keys
from trenches.keys.feature_keys import MISSING
from trenches.keys.hashing import GOLDEN, as_key, mix, unmixed_hash

# How a column is taken. The first two are categories in a column of numbers, where NA is missing.
# In the first of them a fraction is a quantity, and gets a bucket.
INTEGER_CATEGORY, NUMBER_CATEGORY, CATEGORY, WORDS, BUCKET, NUMERIC = range(6)
# What may be wrong with a cell, as bits.
INEXACT, HUGE, NO_NUMBER = 1, 2, 4
LARGEST_SCALED = 1000.0

_LOW_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], uint64)
_MOST_REMEMBERED = 2**14


class KeyRules(NamedTuple):
    """How cells become features. The arrays are by signal."""

    kinds: np.ndarray
    seeds: np.ndarray
    is_special: np.ndarray
    """1 where even a cell in canonical form has another key than its text's."""
    per_octave: int
    edges: np.ndarray
    """Each row rises, and is padded with infinity."""
    scales: np.ndarray
    """0 for none."""
    booleans: np.ndarray
    """The keys of false and of true, or zeros."""


class Keyed(NamedTuple):
    """What some cells come to. One that gives no feature has the key MISSING."""

    keys: np.ndarray
    values: np.ndarray
    """Only numeric cells write theirs. ABSENT if no column is numeric."""
    problems: np.ndarray
    """Zeros to begin with."""

    def part(self, start: int, stop: int) -> "Keyed":
        return Keyed(*(each[start:stop] for each in self))


def new_memo(cells: int) -> np.ndarray:
    """Return a cache of the keys that took work, as pairs of a cell's hash and its key."""
    return np.zeros(2 << min(cells // 8, _MOST_REMEMBERED - 1).bit_length(), uint64)


@inline
def _memo_slot(memo: np.ndarray, hashed: uint64) -> uint64:
    return hashed * GOLDEN >> uint64(40) & unsigned(len(memo) - 2)


@inline
def _bucket_key(rules: KeyRules, signal: uint64, number: float) -> uint64:
    edges, below = rules.edges, 0
    if edges.shape[1] and edges[signal, 0] < math.inf and number < math.inf:
        for place in range(unsigned(edges.shape[1])):
            below += edges[signal, place] <= number
    return feature_keys.bucket_key(rules.seeds[signal], number, rules.per_octave, below)


@inline
def _quantity(rules: KeyRules, signal: uint64, number: float) -> tuple[uint64, float, int]:
    """Return the key, value and problem of a number in a bucketed or a numeric column."""
    if math.isnan(number):
        return MISSING, 1.0, 0
    problem = NO_NUMBER if abs(number) > limits.VALUE else 0
    if rules.kinds[signal] == BUCKET:
        return _bucket_key(rules, signal, number), 1.0, problem
    scale = rules.scales[signal]
    value = min(max(number / scale, -LARGEST_SCALED), LARGEST_SCALED) if scale else number
    key = feature_keys.numeric_key(rules.seeds[signal]) if value else MISSING
    return key, value, problem or HUGE * (abs(value) >= limits.HUGE_NUMBER)


@outline
def _worked_out(
    rules: KeyRules, signal: uint64, data: np.ndarray, start: int, stop: int
) -> tuple[uint64, float, int]:
    kind = rules.kinds[signal]
    if start == stop:
        return MISSING, 1.0, 0
    if kind >= BUCKET:
        return _quantity(rules, signal, number_in(data, start, stop))
    key, form = canonical.category_key(rules.seeds[signal], data, start, stop, kind < CATEGORY)
    if form == canonical.FRACTION and kind == INTEGER_CATEGORY:
        key = _bucket_key(rules, signal, number_in(data, start, stop))
    elif rules.booleans[signal, 0]:
        truth = boolean_in(data, start, stop)
        key = key if truth < 0 else rules.booleans[signal, truth]
    return key, 1.0, INEXACT if form == canonical.INEXACT and kind != WORDS else 0


@inline
def key_of_cell(
    rules: KeyRules, memo: np.ndarray, signal: uint64, data: np.ndarray, start: int, stop: int
) -> tuple[uint64, float, int]:
    """Return a cell's key, value and problem. For a short one, no branch asks if it is empty."""
    length, seed = unsigned(stop - start), rules.seeds[signal]
    if unlikely((length > uint64(8)) | (start > len(data) - 8)):
        if not length:
            return MISSING, 1.0, 0
        hashed = unmixed_hash(seed, data, start, stop)
        doubts = uint64(not canonical.is_plainly_canonical(data, start, stop))
    else:
        letters = load_word(data, start) & _LOW_BYTES[length]
        hashed = (seed + length * GOLDEN) ^ letters
        doubts = canonical.doubts_about(letters, _LOW_BYTES[length], length)
    if not doubts | uint64(rules.is_special[signal]):
        return as_key(mix(hashed)) if length else MISSING, 1.0, 0
    slot = _memo_slot(memo, hashed)
    if memo[slot] == hashed:
        return memo[slot + uint64(1)], 1.0, 0
    key, value, problem = _worked_out(rules, signal, data, start, stop)
    if value == 1 and not problem:
        memo[slot], memo[slot + uint64(1)] = hashed, key
    return key, value, problem


@kernel
def key_texts(rules: KeyRules, memo: np.ndarray, signal: int, grid: Grid, out: Keyed) -> None:
    """Key the cells of a grid's first column."""
    for row in range(len(out.keys)):
        start, stop = grid.span(row, 0)
        key, value, problem = key_of_cell(rules, memo, unsigned(signal), grid.data, start, stop)
        out.keys[unsigned(row)] = key
        if value != 1 or problem:
            out.problems[row] = problem
            if len(out.values):
                out.values[row] = value


@kernel
def key_numbers(rules: KeyRules, signal: int, numbers: np.ndarray, out: Keyed) -> None:
    """Key a column of quantities."""
    for row in range(unsigned(len(numbers))):
        out.keys[row], value, out.problems[row] = _quantity(rules, unsigned(signal), numbers[row])
        if len(out.values):
            out.values[row] = value


@inline
def _is_valid(validity: np.ndarray, bit: int) -> uint64:
    return uint64((load_byte(validity, bit >> 3) >> (bit & 7)) & 1 if len(validity) else 1)


@kernel
def key_integers(
    rules: KeyRules,
    memo: np.ndarray,
    signal: int,
    integers: np.ndarray,
    validity: np.ndarray,
    offset: int,
    keys: np.ndarray,
) -> None:
    """Key an Arrow array of int64 as categories, which gives what their digits would."""
    seed, booleans = rules.seeds[signal], rules.booleans[signal]
    salt = mix(seed)
    for row in range(len(keys)):
        is_valid = _is_valid(validity, offset + row)
        integer = integers[unsigned(row)] * np.int64(is_valid)
        hashed = uint64(integer) ^ salt
        slot = _memo_slot(memo, hashed)
        if memo[slot] != hashed:
            size = uint64(0) - uint64(integer) if integer < 0 else uint64(integer)
            key = feature_keys.integer_key(seed, size, integer < 0)
            is_boolean = booleans[0] and 0 <= integer <= 1
            memo[slot], memo[slot + uint64(1)] = hashed, booleans[integer] if is_boolean else key
        keys[unsigned(row)] = memo[slot + uint64(1)] * is_valid


@kernel
def spread_keys(
    known: np.ndarray, indices: np.ndarray, validity: np.ndarray, offset: int, keys: np.ndarray
) -> None:
    """Give each row of an Arrow dictionary array its key. The last of those `known` is MISSING."""
    last = unsigned(len(known) - 1)
    for row in range(len(keys)):
        key = known[min(unsigned(indices[unsigned(row)]), last)]
        keys[unsigned(row)] = key * _is_valid(validity, offset + row)
