"""Finds the text and the kind of one JSON value, or gives up with ODD. It decodes in place.

The data ends in at least eight zeros, which stop every scan.
"""

import numpy as np

from trenches.jit import inline, outline
from trenches.jit.machine import load_byte, load_word, unsigned
from trenches.jit.text import copy_bytes, word

ODD = -1
# The kinds of value, as bits. Null has none, and a list has those of its items too. A float holds
# any INTEGER exactly. Python prints a FRACTION as it is written, and an OTHER_NUMBER perhaps not.
TEXT, BOOLEAN, INTEGER, LONG_INTEGER, FRACTION, OTHER_NUMBER, LIST, NULL_ITEM = (
    2**bit for bit in range(8)
)
ANY_KIND, OBJECT = 255, 256
ITEM_MARK, NULL_MARK = 1, 0
"""In the text of a list, the byte before each item, and the byte that stands for a null one."""

QUOTE, COMMA, COLON, OPEN, CLOSE, OPEN_LIST, CLOSE_LIST = b'",:{}[]'
_BACKSLASH, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _SPACE, _E, _U = b"\\+-.09 eu"
NULL, NAN, TRUE, FALSE = word("null"), word("NaN"), word("true"), word("false")
_IS_BLANK = np.array([byte in b" \t\r\n" for byte in range(256)])
_IS_PLAIN = np.array([byte >= _SPACE and byte not in b'"\\' for byte in range(256)])
_ESCAPED, _HEX_DIGITS = np.zeros(256, np.uint8), np.full(256, -(2**16))
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
# Python writes a float of so few digits back as it was given, unless it is below 0.0001.
_MOST_DIGITS, _LONGEST_NUMBER = 15, 40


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
def _read_number(data: np.ndarray, at: int) -> tuple[int, int]:
    """Return where it ends, and its kind."""
    first = at + (data[at] == _MINUS)
    end = point = _past_digits(data, first)
    is_small = data[first] == _ZERO
    if point == first or (is_small and point > first + 1):
        return ODD, 0
    kind = INTEGER if end - first <= _MOST_DIGITS else LONG_INTEGER
    if data[point] == _POINT:
        end, lead = _past_digits(data, point + 1), point + 1
        if end == point + 1:
            return ODD, 0
        while is_small and data[lead] == _ZERO:
            lead += 1
        is_padded = end > point + 2 and data[end - 1] == _ZERO
        is_plain = end - first <= _MOST_DIGITS and lead <= point + 4 and not is_padded
        kind = FRACTION if is_plain else OTHER_NUMBER
    elif is_small and first > at:
        kind = OTHER_NUMBER
    if data[end] | 32 == _E:
        digits = end + 1 + (data[end + 1] == _PLUS or data[end + 1] == _MINUS)
        end, kind = _past_digits(data, digits), OTHER_NUMBER
        if end == digits:
            return ODD, 0
    return end if end - at <= _LONGEST_NUMBER else ODD, kind


@outline
def _code_unit(data: np.ndarray, at: int) -> int:
    """Return the number in an escape such as \\u00e9, or a negative one."""
    unit = 0
    for i in range(at + 2, at + 6):
        unit = 16 * unit + _HEX_DIGITS[data[i]]
    return unit if data[at] == _BACKSLASH and data[at + 1] == _U else ODD


@outline
def _decode_text(data: np.ndarray, at: int) -> tuple[int, int]:
    """Unescape the rest of a text. Return where it stops, and where the JSON goes on."""
    to = at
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
        if point <= ITEM_MARK or 0xD800 <= point < 0xE000:
            return 0, ODD
        more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
        data[to] = (0xF0E0C000 >> 8 * more & 0xFF) | point >> 6 * more
        for i in range(1, more + 1):
            data[to + i] = 0x80 | (point >> 6 * (more - i) & 0x3F)
        to += 1 + more
    return to, at + 1


@inline
def read_single(data: np.ndarray, at: int) -> tuple[int, int, int, int]:
    """Return where a value's text starts and stops, where the JSON goes on, and the kind."""
    first = load_byte(data, at)
    if first == QUOTE:
        stop = at + 1
        while _IS_PLAIN[load_byte(data, stop)]:
            stop += 1
        if load_byte(data, stop) == QUOTE:
            return at + 1, stop, stop + 1, TEXT
        stop, end = _decode_text(data, stop)
        return at + 1, stop, end, TEXT
    if first <= _NINE:
        stop, kind = _read_number(data, at)
        return at, stop, stop, kind
    if starts_with(data, at, NULL, 4):
        return at, at, at + 4, 0
    if starts_with(data, at, TRUE, 4):
        return at, at + 4, at + 4, BOOLEAN
    if starts_with(data, at, FALSE, 5):
        return at, at + 5, at + 5, BOOLEAN
    return at, at, at + 3 if starts_with(data, at, NAN, 3) else ODD, 0


@outline
def read_list(data: np.ndarray, first: int) -> tuple[int, int, int, int]:
    """Do the same for a list of single values."""
    to, at, kinds = first, past_blanks(data, first + 1), LIST
    if data[at] == CLOSE_LIST:
        return first, to, at + 1, kinds
    while True:
        start, stop, at, kind = read_single(data, at)
        if at == ODD:
            return 0, 0, ODD, 0
        if not kind:
            data[start], stop, kind = NULL_MARK, start + 1, NULL_ITEM
        data[to] = ITEM_MARK
        to = copy_bytes(data, start, stop, data, to + 1)
        at, kinds = past_blanks(data, at), kinds | kind
        if data[at] != COMMA:
            return first, to, at + 1 if data[at] == CLOSE_LIST else ODD, kinds
        at = past_blanks(data, at + 1)
