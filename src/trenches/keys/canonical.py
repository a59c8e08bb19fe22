"""A cell's canonical text: what makes 42, "42" and "42.0" one value. Permanent, like the keys."""

import math

import numpy as np
from numpy import uint64

from trenches.jit import inline, outline
from trenches.jit.machine import load_byte, load_word
from trenches.jit.text import MINUS, PLUS, POINT, SPACE, ZERO, copy_bytes, is_digit, trimmed, word
from trenches.keys import feature_keys, timestamps
from trenches.keys.hashing import hash_short, hash_text, short_word
from trenches.keys.numbers import lower_word, parse_number

# The forms of a cell. MOMENT is a date or time. FRACTION and INEXACT keep their text, like TEXT.
MISSING, TEXT, TRUE, FALSE, WHOLE, MOMENT, FRACTION, INEXACT = range(8)

MOST_ADDED_BYTES = 17
"""How much longer than a cell its canonical text can be, as for 1e+15."""

_TRUE, _FALSE, _ZEROS = word("true"), word("false"), word("00000000")
_NANS = word("NaN"), word("nan")
_NULLS = word("nan"), word("na"), word("null"), word("n/a"), word("#n/a")
_ONES = uint64(0x0101010101010101)
_T, _F, _N = map(uint64, b"tfn")


@inline
def is_null_word(data: np.ndarray, start: int, stop: int) -> bool:
    """Return whether the cell is a word for a missing number, such as NA or null."""
    return lower_word(data, start, stop) in _NULLS


@inline
def _skip_digits(data: np.ndarray, at: int, stop: int) -> int:
    while at < stop and is_digit(load_byte(data, at)):
        at += 1
    return at


@inline
def _classify_number(data: np.ndarray, start: int, stop: int) -> tuple[int, int, int, int]:
    first = start + (load_byte(data, start) == MINUS)
    point = _skip_digits(data, first, stop)
    if point == first or (load_byte(data, first) == ZERO and point > first + 1):
        return TEXT, start, stop, 0
    if point == stop:
        return TEXT, (first if load_byte(data, first) == ZERO else start), stop, 0
    has_point = load_byte(data, point) == POINT
    if not has_point and not (point + 1 < stop and data[point + 1] in (PLUS, MINUS)):
        return TEXT, start, stop, 0
    number, is_number = parse_number(data, start, stop)
    if not is_number:
        return TEXT, start, stop, 0
    if abs(number) > 2.0**53:
        return INEXACT, start, stop, 0
    end = point + 1
    while end < stop and load_byte(data, end) == ZERO:
        end += 1
    if has_point and end == stop and stop > point + 1:
        return TEXT, (first if number == 0 else start), point, 0
    is_too_small = number == 0 and (
        load_byte(data, first) != ZERO or _skip_digits(data, end, stop) > end
    )
    if number != math.floor(number) or is_too_small:
        return FRACTION, start, stop, 0
    is_scientific = point == first + 1 and (not has_point or _skip_digits(data, end, stop) < stop)
    return (WHOLE if is_scientific else TEXT), start, stop, int(number)


@outline
def classify(
    data: np.ndarray, start: int, stop: int, in_numbers: bool
) -> tuple[int, int, int, int]:
    """Return a cell's form, its canonical text's span, and its value (WHOLE) or zone (MOMENT)."""
    start, stop = trimmed(data, start, stop)
    if start == stop:
        return MISSING, start, stop, 0
    first = load_byte(data, start)
    if stop - start > 8 and (data[start + 2] == timestamps.COLON or data[start + 7] == MINUS):
        end, zone = timestamps.parse(data, start, stop)
        if end >= 0:
            return MOMENT, start, end, zone
    if is_digit(first) or first == MINUS:
        return _classify_number(data, start, stop)
    if stop - start == 3 and short_word(data, start, 3) in _NANS:
        return MISSING, start, stop, 0
    if in_numbers and is_null_word(data, start, stop):
        return MISSING, start, stop, 0
    lower = lower_word(data, start, stop)
    return (TRUE if lower == _TRUE else FALSE if lower == _FALSE else TEXT), start, stop, 0


@outline
def _classified_key(
    seed: uint64, data: np.ndarray, start: int, stop: int, in_numbers: bool
) -> tuple[uint64, int]:
    form, start, stop, whole = classify(data, start, stop, in_numbers)
    if form == MISSING:
        return feature_keys.MISSING, form
    if form == WHOLE:
        return feature_keys.integer_key(seed, uint64(abs(whole)), whole < 0), form
    if form == MOMENT:
        return timestamps.key(seed, data, start, stop, whole), form
    if form == TRUE:
        return hash_short(seed, _TRUE, 4), form
    if form == FALSE:
        return hash_short(seed, _FALSE, 5), form
    return hash_text(seed, data, start, stop), form


@inline
def _below_zero(letters: uint64) -> uint64:
    """Return non-zero if any byte sorts before "0", as blanks, signs and the point do."""
    return (letters - _ONES * uint64(ZERO)) & ~letters & (_ONES << uint64(7))


@inline
def doubts_about(letters: uint64, mask: uint64, length: uint64) -> uint64:
    """Return 0 only for a canonical cell. `mask` covers its `letters`, which are at most eight."""
    first = letters & uint64(0xFF) | uint64(SPACE)
    may_be_word = (length <= uint64(5)) & (
        (first == _T) | (first == _N) | (first == _F) & (length == uint64(5))
    )
    return _below_zero(letters) & mask | uint64(may_be_word)


@inline
def is_plainly_canonical(data: np.ndarray, start: int, stop: int) -> bool:
    """Return True for most cells, quickly, but never for one that needs `classify`."""
    length = stop - start
    if length > 8:
        head, tail = load_word(data, start), load_word(data, stop - 8)
        is_no_clock = load_byte(data, start + 2) != timestamps.COLON
        return (_below_zero(head) | _below_zero(tail) == 0) & (tail != _ZEROS) & is_no_clock
    mask = ~uint64(0) >> uint64(64 - 8 * length)
    return not doubts_about(short_word(data, start, length), mask, uint64(length))


@inline
def category_key(
    seed: uint64, data: np.ndarray, start: int, stop: int, in_numbers: bool
) -> tuple[uint64, int]:
    """Return the key and the form of a cell that is not empty."""
    if is_plainly_canonical(data, start, stop):
        return hash_text(seed, data, start, stop), TEXT
    return _classified_key(seed, data, start, stop, in_numbers)


@inline
def write_integer(whole: int, out: np.ndarray, at: int) -> int:
    """Write an integer's digits, and return where they end."""
    size = uint64(0) - uint64(whole) if whole < 0 else uint64(whole)
    end = at + feature_keys.decimal_length(size, whole < 0)
    for place in range(end - 1, at - 1, -1):
        out[uint64(place)] = uint64(ZERO) + size % uint64(10)
        size //= uint64(10)
    out[at] = MINUS if whole < 0 else out[at]
    return end


@inline
def write_canonical(data: np.ndarray, start: int, stop: int, out: np.ndarray, at: int) -> int:
    """Write a value's canonical text, and return where it ends."""
    form, start, stop, whole = classify(data, start, stop, False)
    if form == WHOLE:
        return write_integer(whole, out, at)
    if form == MOMENT:
        size = timestamps.length(start, stop, whole)
        for place in range(size):
            out[at + place] = timestamps.byte_at(data, start, stop, whole, place)
        return at + size
    end = copy_bytes(data, start, stop, out, at)
    if form in (TRUE, FALSE):
        for place in range(at, end):
            out[place] |= SPACE
    return end
