"""Loops over the cells of a column: to keys, to numbers, to labels and to names."""

import math

import numpy as np
from numpy import uint64

from trenches.jit import inline, kernel
from trenches.jit.machine import load_byte, load_word
from trenches.jit.text import MINUS, PLUS, POINT, ZERO, Grid, copy_bytes, trimmed, word
from trenches.keys import canonical, feature_keys
from trenches.keys.hashing import short_word
from trenches.keys.numbers import lower_word, parse_number

# What a cell says about its column.
EMPTY, NULL_WORD, INTEGER, FRACTION, BARE_EXPONENT, TEXT = range(6)
NOT_A_NUMBER = math.inf

_CLICKS, _NON_CLICKS = (word("true"), word("yes")), (word("false"), word("no"))
_EXPONENT = ord("e")
_BITS_AT_ONCE = 32


@inline
def _hash_short_cells(
    grid: Grid, first: int, seed: uint64, out: np.ndarray, lengths: np.ndarray
) -> bool:
    """Hash a stretch of cells as if all were short and plain. Marks the others with a length of -1."""
    last_word = len(grid.data) - 8
    for i in range(len(out)):
        start, stop = grid.span(first + i, 0)
        if start <= last_word:
            out[i], lengths[i] = load_word(grid.data, start), stop - start
        else:
            lengths[i] = -1
    all_right = True
    for i in range(len(out)):
        out[i], is_right = canonical.short_key(seed, out[i], lengths[i])
        lengths[i] = is_right - 1
        all_right &= is_right
    return all_right


@kernel
def hash_cells(
    grid: Grid,
    seed: uint64,
    in_numbers: bool,
    out: np.ndarray,
    oddities: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Hash the first column's cells, counting the FRACTION and the INEXACT ones."""
    for first in range(0, len(out), len(lengths)):
        stretch = out[first : first + len(lengths)]
        if _hash_short_cells(grid, first, seed, stretch, lengths):
            continue
        for i in range(len(stretch)):
            if lengths[i] < 0:
                start, stop = grid.span(first + i, 0)
                stretch[i], form = canonical.category_key(seed, grid.data, start, stop, in_numbers)
                if form >= canonical.FRACTION:
                    oddities[form - canonical.FRACTION] += 1


@kernel
def mark_inexact(grid: Grid, column: int, out: np.ndarray) -> None:
    for row in range(len(out)):
        start, stop = grid.span(row, column)
        out[row] = canonical.classify(grid.data, start, stop, False)[0] == canonical.INEXACT


@kernel
def hash_integers(integers: np.ndarray, seed: uint64, out: np.ndarray) -> None:
    all_small = True
    for row in range(len(out)):
        out[row] = feature_keys.small_integer_key(seed, uint64(integers[row]))
        all_small &= bool(uint64(integers[row]) < feature_keys.SMALL)
    for row in range(0 if all_small else len(out)):
        if uint64(integers[row]) >= feature_keys.SMALL:
            negative = integers[row] < 0
            size = uint64(0) - uint64(integers[row]) if negative else uint64(integers[row])
            out[row] = feature_keys.integer_key(seed, size, negative)


@kernel
def take_whole(values: np.ndarray, largest: float, integers: np.ndarray, whole: np.ndarray) -> int:
    """Mark and copy the integers up to `largest`. Returns how many other numbers there are."""
    others = 0
    for row in range(len(values)):
        value = values[row]
        is_whole = (value == np.floor(value)) & (abs(value) <= largest)
        whole[row], integers[row] = is_whole, int(value if is_whole else 0.0)
        others += (value == value) & (not is_whole)
    return others


@kernel
def clear_nulls(validity: np.ndarray, offset: int, out: np.ndarray) -> None:
    for first in range(0, len(out), _BITS_AT_ONCE):
        byte, bit = (offset + first) >> 3, (offset + first) & 7
        bits = short_word(validity, byte, min(8, len(validity) - byte)) >> uint64(bit)
        for i in range(uint64(min(_BITS_AT_ONCE, len(out) - first))):
            out[uint64(first) + i] &= uint64(0) - ((bits >> i) & uint64(1))


@kernel
def hash_buckets(numbers: np.ndarray, seed: uint64, per_octave: int, out: np.ndarray) -> None:
    for row in range(len(out)):
        key = feature_keys.bucket_key(seed, numbers[row], per_octave)
        out[row] = feature_keys.MISSING if math.isnan(numbers[row]) else key


@kernel
def hash_presence(numbers: np.ndarray, seed: uint64, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = feature_keys.numeric_key(seed) if abs(numbers[row]) > 0 else feature_keys.MISSING


@kernel
def parse_numbers(grid: Grid, column: int, out: np.ndarray) -> None:
    """NaN for a missing number, and NOT_A_NUMBER for any other text."""
    for row in range(len(out)):
        start, stop = grid.span(row, column)
        start, stop = trimmed(grid.data, start, stop)
        out[row], is_number = parse_number(grid.data, start, stop)
        if not is_number:
            is_missing = start == stop or canonical.is_null_word(grid.data, start, stop)
            out[row] = math.nan if is_missing else NOT_A_NUMBER


@inline
def parse_label(data: np.ndarray, start: int, stop: int) -> float:
    """1, 0, or NaN for what is no label."""
    if stop - start == 1 and load_byte(data, start) | 1 == ZERO + 1:
        return float(load_byte(data, start) & 1)
    if stop - start == 2 and load_byte(data, start) == MINUS and data[start + 1] == ZERO + 1:
        return 0.0
    number, is_number = parse_number(data, start, stop)
    if is_number:
        return max(number, 0.0) + 0.0 if abs(number) == 1 or number == 0 else math.nan
    lower = lower_word(data, start, stop)
    return 1.0 if lower in _CLICKS else 0.0 if lower in _NON_CLICKS else math.nan


@kernel
def parse_labels(grid: Grid, column: int, out: np.ndarray) -> None:
    for row in range(len(out)):
        start, stop = grid.span(row, column)
        start, stop = trimmed(grid.data, start, stop)
        out[row] = parse_label(grid.data, start, stop)


@kernel
def survey_cells(grid: Grid, column: int, out: np.ndarray) -> None:
    for row in range(len(out)):
        start, stop = grid.span(row, column)
        start, stop = trimmed(grid.data, start, stop)
        number, is_number = parse_number(grid.data, start, stop)
        has_exponent = is_plainly_number = False
        for at in range(start + 1, stop):
            has_exponent |= load_byte(grid.data, at) | 32 == _EXPONENT
            is_plainly_number |= PLUS <= load_byte(grid.data, at) <= POINT
        if start == stop or (is_number and math.isnan(number)):
            out[row] = EMPTY
        elif not is_number:
            out[row] = NULL_WORD if canonical.is_null_word(grid.data, start, stop) else TEXT
        elif has_exponent and not is_plainly_number:
            out[row] = BARE_EXPONENT  # 12e3 is as likely a hexadecimal id.
        elif math.isinf(number) and (is_plainly_number or stop - start < 10):
            out[row] = FRACTION
        else:
            out[row] = INTEGER if number == np.floor(number) else FRACTION


@kernel
def write_names(grid: Grid, prefixes: Grid, out: np.ndarray, offsets: np.ndarray) -> None:
    """Each row's prefix, followed by the canonical text of its first cell."""
    for row in range(len(grid.firsts)):
        start, stop = prefixes.span(row, 0)
        at = copy_bytes(prefixes.data, start, stop, out, offsets[row])
        start, stop = grid.span(row, 0)
        offsets[row + 1] = canonical.write_canonical(grid.data, start, stop, out, at)
