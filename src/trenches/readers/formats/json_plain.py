"""Flat JSON objects with known keys and plain values, split into cells with no Python object for any.

It gives the text that parsing and printing would, and gives up where anything is unusual or wrong.
"""

from collections.abc import Sequence

import numpy as np

from trenches.jit import inline, kernel
from trenches.jit.machine import load_byte, load_word, store_word, unsigned
from trenches.jit.memory import pooled
from trenches.jit.text import Grid, read_only

_QUOTE, _BACKSLASH, _COMMA, _COLON, _OPEN, _CLOSE, _MINUS, _POINT, _ZERO, _NINE = b'"\\,:{}-.09'
_NULL, _TRUE, _FALSE = (np.frombuffer(word, np.uint8) for word in (b"null", b"true", b"false"))
_SPACE = 32
_IS_BLANK = np.array([byte in b" \t\r\n" for byte in range(256)])
_IS_PLAIN = np.array([_SPACE <= byte < 128 and byte not in b'"\\' for byte in range(256)])
# Python writes a float of so few digits back as it was given, unless it is below 0.0001.
_MOST_DIGITS = 15
MOST_COLUMNS = 1000  # A key that is out of order is searched for among them all.
ODD = -1


def key_table(columns: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the names' bytes end to end, and their bounds."""
    names = [name.encode() for name in columns]
    return np.frombuffer(b"".join(names), np.uint8), np.cumsum([0, *map(len, names)])


def grid_of(
    text: np.ndarray, starts: np.ndarray, stops: np.ndarray, columns: Sequence[str]
) -> Grid | None:
    """Return the cells of some lines, or None unless every line is plain."""
    if not 0 < len(columns) <= MOST_COLUMNS:
        return None
    data, out = pooled(len(text) + 8, np.uint8), pooled(len(text) + 8, np.uint8)
    data[: len(text)], data[len(text) :] = text, 0  # A zero stops every scan.
    bounds, cells = (
        pooled(len(starts) * len(columns) + 1, np.int32),
        np.empty((len(columns), 2), int),
    )
    if not _write_cells(read_only(data), starts, stops, *key_table(columns), cells, out, bounds):
        return None
    firsts = np.arange(len(starts), dtype=np.int32) * len(columns)
    return Grid(read_only(out[: bounds[-1]]), read_only(bounds), firsts, 0)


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
def _holds(data: np.ndarray, at: int, word: np.ndarray, start: int, stop: int) -> bool:
    while start < stop and 0 < load_byte(data, at) == word[unsigned(start)]:
        at, start = at + 1, start + 1
    return start == stop


@inline
def _closing_quote(data: np.ndarray, at: int) -> int:
    while _IS_PLAIN[load_byte(data, at)]:
        at += 1
    return at if data[at] == _QUOTE else ODD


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


@inline
def _read_value(data: np.ndarray, at: int) -> tuple[int, int, int]:
    """Where its text starts and stops, and where the JSON goes on."""
    if data[at] == _QUOTE:
        stop = _closing_quote(data, at + 1)
        return at + 1, stop, ODD if stop == ODD else stop + 1
    if _holds(data, at, _NULL, 0, 4):
        return at, at, at + 4
    if _holds(data, at, _TRUE, 0, 4):
        return at, at + 4, at + 4
    stop = at + 5 if _holds(data, at, _FALSE, 0, 5) else _past_number(data, at)
    return at, stop, stop


@kernel
def read_row(
    data: np.ndarray, at: int, names: np.ndarray, bounds: np.ndarray, cells: np.ndarray
) -> int:
    """`at` is past its opening brace. Returns the place past its closing one. `cells` are 0."""
    at, column = past_blanks(data, at), -1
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
        if not is_found or cells[column, 1]:
            return ODD
        at = past_blanks(data, end + 1)
        if data[at] != _COLON:
            return ODD
        cells[column, 0], cells[column, 1], at = _read_value(data, past_blanks(data, at + 1))
        if at == ODD:
            return ODD
        at = past_blanks(data, at)
        if data[at] != _COMMA:
            return at + 1 if data[at] == _CLOSE else ODD
        at = past_blanks(data, at + 1)
    return ODD


@kernel
def _write_cells(
    data: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    names: np.ndarray,
    name_bounds: np.ndarray,
    cells: np.ndarray,
    out: np.ndarray,
    bounds: np.ndarray,
) -> bool:
    size = bounds[0] = 0
    for row in range(len(starts)):
        for column in range(len(cells)):
            cells[column, 0] = cells[column, 1] = 0
        is_object = data[starts[row]] == _OPEN
        if (
            not is_object
            or read_row(data, starts[row] + 1, names, name_bounds, cells) != stops[row]
        ):
            return False
        for column in range(len(cells)):
            start, stop = cells[column, 0], cells[column, 1]
            for i in range(0, stop - start, 8):
                store_word(out, size + i, load_word(data, start + i))
            size += stop - start
            bounds[unsigned(row * len(cells) + column + 1)] = size
    return True
