"""Finds the text of one JSON value, as parsing and printing would give it, or gives up with ODD.

The data ends in at least eight zeros, which stop every scan.
"""

import numpy as np

from trenches.jit import inline, outline
from trenches.jit.machine import load_byte, load_word, unsigned
from trenches.jit.text import word

ODD = -1
# What a column takes besides plain values, as bits. Texts and lists are decoded in place.
ANY_TEXT, ANY_NUMBER, LISTS = 1, 2, 4

QUOTE, COMMA, COLON, OPEN, CLOSE, OPEN_LIST, CLOSE_LIST = b'",:{}[]'
_BACKSLASH, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _SPACE, _E, _U = b"\\+-.09 eu"
NULL, TRUE, FALSE = word("null"), word("true"), word("false")
_IS_BLANK = np.array([byte in b" \t\r\n" for byte in range(256)])
_IS_PLAIN = np.array([_SPACE <= byte < 128 and byte not in b'"\\' for byte in range(256)])
_ESCAPED, _HEX_DIGITS = np.zeros(256, np.uint8), np.full(256, -(2**16))
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
# Python writes a float of so few digits back as it was given, unless it is below 0.0001.
_MOST_DIGITS, _LONGEST_NUMBER = 15, 40
_LIST_MARK = 1


@inline
def past_blanks(data: np.ndarray, at: int) -> int:
    while _IS_BLANK[load_byte(data, at)]:
        at += 1
    return at


@inline
def _past_digits(data: np.ndarray, at: int) -> int:
    while _ZERO <= load_byte(data, at) <= _NINE:
        at += 1
    return at


@inline
def starts_with(data: np.ndarray, at: int, letters: np.uint64, length: int) -> bool:
    return load_word(data, at) << unsigned(64 - 8 * length) == letters << unsigned(64 - 8 * length)


@inline
def _past_number(data: np.ndarray, at: int) -> int:
    """Only of a number that is written as `str` would write it."""
    first = at + (data[at] == _MINUS)
    point = _past_digits(data, first)
    if point == first or (data[first] == _ZERO and point > first + 1):
        return ODD
    if data[point] != _POINT:
        return ODD if point - first > 20 or (data[first] == _ZERO and first > at) else point
    end = lead = _past_digits(data, point + 1)
    if data[first] == _ZERO:
        lead = point + 1
        while data[lead] == _ZERO:
            lead += 1
    is_tiny = data[first] == _ZERO and lead > point + 4
    is_padded = end > point + 2 and data[end - 1] == _ZERO
    return ODD if end == point + 1 or end - first > _MOST_DIGITS or is_tiny or is_padded else end


@outline
def _past_any_number(data: np.ndarray, at: int) -> int:
    first = at + (data[at] == _MINUS)
    end = _past_digits(data, first)
    is_valid = end > first and (data[first] != _ZERO or end == first + 1)
    if data[end] == _POINT:
        first, end = end + 1, _past_digits(data, end + 1)
        is_valid &= end > first
    if data[end] | 32 == _E:
        first = end + 1 + (data[end + 1] == _PLUS or data[end + 1] == _MINUS)
        end = _past_digits(data, first)
        is_valid &= end > first
    return end if is_valid and end - at <= _LONGEST_NUMBER else ODD


@outline
def _code_unit(data: np.ndarray, at: int) -> int:
    """Return the number in an escape such as \\u00e9, or a negative one."""
    unit = 0
    for i in range(at + 2, at + 6):
        unit = 16 * unit + _HEX_DIGITS[data[i]]
    return unit if data[at] == _BACKSLASH and data[at + 1] == _U else ODD


@outline
def _decode_text(data: np.ndarray, at: int, to: int) -> tuple[int, int]:
    """Move the rest of a text to `to`, unescaped. Return where it stops, and where JSON goes on."""
    while data[at] != QUOTE:
        if data[at] < _SPACE:
            return 0, ODD
        if data[at] != _BACKSLASH or _ESCAPED[data[at + 1]]:
            is_escape = data[at] == _BACKSLASH
            data[to] = _ESCAPED[data[at + 1]] if is_escape else data[at]
            at, to = at + 1 + is_escape, to + 1
            continue
        point, at = _code_unit(data, at), at + 6
        if 0xD800 <= point < 0xDC00 and 0xDC00 <= _code_unit(data, at) < 0xE000:
            point, at = 0x10000 + (point - 0xD800 << 10) + _code_unit(data, at) - 0xDC00, at + 6
        if point <= _LIST_MARK or 0xD800 <= point < 0xE000:
            return 0, ODD
        more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
        data[to] = (0xF0E0C000 >> 8 * more & 0xFF) | point >> 6 * more
        for i in range(1, more + 1):
            data[to + i] = 0x80 | (point >> 6 * (more - i) & 0x3F)
        to += 1 + more
    return to, at + 1


@outline
def _decode_list(data: np.ndarray, at: int) -> tuple[int, int]:
    """Do the same for a list of texts, with a mark before each."""
    to, at = at, past_blanks(data, at + 1)
    if data[at] == CLOSE_LIST:
        return to, at + 1
    while data[at] == QUOTE:
        data[to] = _LIST_MARK
        to, at = _decode_text(data, at + 1, to + 1)
        if at == ODD:
            break
        at = past_blanks(data, at)
        if data[at] != COMMA:
            return to, at + 1 if data[at] == CLOSE_LIST else ODD
        at = past_blanks(data, at + 1)
    return 0, ODD


@inline
def read_value(data: np.ndarray, at: int, takes: int) -> tuple[int, int, int]:
    """Return where its text starts and stops, and where the JSON goes on."""
    first = load_byte(data, at)
    if first == QUOTE:
        stop = at + 1
        while _IS_PLAIN[load_byte(data, stop)]:
            stop += 1
        if load_byte(data, stop) == QUOTE:
            return at + 1, stop, stop + 1
        stop, end = _decode_text(data, stop, stop) if takes & ANY_TEXT else (0, ODD)
        return at + 1, stop, end
    if first <= _NINE:
        stop = _past_any_number(data, at) if takes & ANY_NUMBER else _past_number(data, at)
        return at, stop, stop
    if starts_with(data, at, NULL, 4):
        return at, at, at + 4
    if first == OPEN_LIST and takes & LISTS:
        stop, end = _decode_list(data, at)
        return at, stop, end
    stop = at + 4 if starts_with(data, at, TRUE, 4) else at + 5
    if stop == at + 5 and not starts_with(data, at, FALSE, 5):
        return 0, 0, ODD
    if takes:
        data[at] -= 32  # As Python spells it.
    return at, stop, stop
