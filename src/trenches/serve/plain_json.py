"""Turns a request's JSON into the text of `DictCoder`, with no Python object for a cell.

It gives what parsing and `DictCoder.as_text` would, or None where anything is unusual or wrong.
"""

import re
from collections.abc import Sequence

import numpy as np

from trenches import limits
from trenches.jit import inline, kernel
from trenches.jit.machine import load_byte, unsigned

_OPENING = re.compile(rb'[ \t\r\n]*\{[ \t\r\n]*"rows"[ \t\r\n]*:[ \t\r\n]*\[')
_CLOSING = re.compile(rb"\][ \t\r\n]*\}[ \t\r\n]*")
_QUOTE, _BACKSLASH, _COMMA, _COLON, _OPEN, _CLOSE, _MINUS, _POINT, _ZERO, _NINE = b'"\\,:{}-.09'
_NULL, _TRUE, _FALSE = (np.frombuffer(word, np.uint8) for word in (b"null", b"true", b"false"))
_SPACE, _TO_UPPER = 32, 32
_IS_BLANK = np.array([byte in b" \t\r\n" for byte in range(256)])
_IS_PLAIN = np.array([_SPACE <= byte < 128 and byte not in b'"\\' for byte in range(256)])
# Python writes a float of so few digits back as it was given, unless it is below 0.0001.
_MOST_DIGITS = 15
_MOST_COLUMNS = 1000  # A key that is out of order is searched for among them all.
_ODD = -1


class JsonRows:
    def __init__(self, columns: Sequence[str]) -> None:
        names = [name.encode() for name in columns]
        self._names = np.frombuffer(b"".join(names), np.uint8)
        self._bounds = np.cumsum([0, *map(len, names)])

    def as_text(self, body: bytes) -> tuple[bytes, int] | None:
        """Return the text, and its number of rows."""
        columns, opening = len(self._bounds) - 1, _OPENING.match(body)
        if not opening or not 0 < columns <= _MOST_COLUMNS:
            return None
        # The zero stops every scan, so none needs to look for the end.
        data, out = np.frombuffer(body + b"\0", np.uint8), np.empty(len(body) + 2**16, np.uint8)
        cells = np.empty((columns, 2), np.int64)
        end, size, rows = _write_rows(data, opening.end(), self._names, self._bounds, cells, out)
        if end == _ODD or rows > limits.ROWS_IN_REQUEST or not _CLOSING.fullmatch(body, end):
            return None
        return out[:size].tobytes(), rows


@inline
def _past_blanks(data: np.ndarray, at: int) -> int:
    while _IS_BLANK[load_byte(data, at)]:
        at += 1
    return at


@inline
def _past_digits(data: np.ndarray, at: int) -> int:
    while _ZERO <= load_byte(data, at) <= _NINE:
        at += 1
    return at


@inline
def _holds(data: np.ndarray, at: int, word: np.ndarray, start: int, stop: int) -> bool:
    while start < stop and 0 < load_byte(data, at) == word[unsigned(start)]:
        at, start = at + 1, start + 1
    return start == stop


@inline
def _closing_quote(data: np.ndarray, at: int) -> int:
    while _IS_PLAIN[load_byte(data, at)]:
        at += 1
    return at if data[at] == _QUOTE else _ODD


@inline
def _past_number(data: np.ndarray, at: int) -> int:
    """Only of a number that is written as `str` would write it."""
    first = at + (data[at] == _MINUS)
    point = _past_digits(data, first)
    if point == first or (data[first] == _ZERO and point > first + 1):
        return _ODD
    if data[point] != _POINT:
        return _ODD if point - first > 20 or (data[first] == _ZERO and first > at) else point
    end = lead = _past_digits(data, point + 1)
    if data[first] == _ZERO:
        lead = point + 1
        while data[lead] == _ZERO:
            lead += 1
    is_tiny = data[first] == _ZERO and lead > point + 4
    is_padded = end > point + 2 and data[end - 1] == _ZERO
    return _ODD if end == point + 1 or end - first > _MOST_DIGITS or is_tiny or is_padded else end


@inline
def _read_value(data: np.ndarray, at: int) -> tuple[int, int, int]:
    """Where its text starts and stops, and where the JSON goes on."""
    if data[at] == _QUOTE:
        stop = _closing_quote(data, at + 1)
        return at + 1, stop, _ODD if stop == _ODD else stop + 1
    if _holds(data, at, _NULL, 0, 4):
        return at, at, at + 4
    if _holds(data, at, _TRUE, 0, 4):
        return at, at + 4, at + 4
    stop = at + 5 if _holds(data, at, _FALSE, 0, 5) else _past_number(data, at)
    return at, stop, stop


@kernel
def _read_row(
    data: np.ndarray, at: int, names: np.ndarray, bounds: np.ndarray, cells: np.ndarray
) -> int:
    """`at` is past its opening brace. Returns the place past its closing one."""
    at, column = _past_blanks(data, at), -1
    if data[at] == _CLOSE:
        return at + 1
    while data[at] == _QUOTE:
        end, is_found = _closing_quote(data, at + 1), False
        for _ in range(len(cells)):
            column = column + 1 if column + 1 < len(cells) else 0
            start, stop = bounds[column], bounds[column + 1]
            if stop - start == end - at - 1 and _holds(data, at + 1, names, start, stop):
                is_found = True
                break
        if not is_found:
            return _ODD
        at = _past_blanks(data, end + 1)
        if data[at] != _COLON:
            return _ODD
        cells[column, 0], cells[column, 1], at = _read_value(data, _past_blanks(data, at + 1))
        if at == _ODD:
            return _ODD
        at = _past_blanks(data, at)
        if data[at] != _COMMA:
            return at + 1 if data[at] == _CLOSE else _ODD
        at = _past_blanks(data, at + 1)
    return _ODD


@kernel
def _write_rows(
    data: np.ndarray,
    at: int,
    names: np.ndarray,
    bounds: np.ndarray,
    cells: np.ndarray,
    out: np.ndarray,
) -> tuple[int, int, int]:
    """Returns where the rows end, the size of their text, and their number."""
    size = rows = 0
    while True:
        for column in range(len(cells)):
            cells[column, 0] = cells[column, 1] = 0
        first = _past_blanks(data, at)
        at = _read_row(data, first + 1, names, bounds, cells) if data[first] == _OPEN else _ODD
        if at == _ODD or size + at - first + len(cells) > len(out):
            return _ODD, 0, 0
        for column in range(len(cells)):
            start, stop = cells[column, 0], cells[column, 1]
            for i in range(stop - start):
                out[unsigned(size + i)] = load_byte(data, start + i)
            if start < stop and data[start - 1] != _QUOTE and data[start] > _NINE:
                out[size] -= _TO_UPPER  # True or False
            out[size + stop - start] = 0
            size += stop - start + 1
        at, rows = _past_blanks(data, at), rows + 1
        if data[at] != _COMMA:
            return at, size, rows
        at += 1
