"""Turns a request's JSON into the text of `DictCoder`, with no Python object for a cell.

It gives what parsing and `DictCoder.as_text` would, or None where anything is unusual or wrong.
"""

import re
from collections.abc import Sequence

import numpy as np

from trenches import limits
from trenches.jit import kernel
from trenches.jit.machine import load_byte, unsigned
from trenches.readers.formats.json_plain import MOST_COLUMNS, ODD, key_table, past_blanks, read_row

_OPENING = re.compile(rb'[ \t\r\n]*\{[ \t\r\n]*"rows"[ \t\r\n]*:[ \t\r\n]*\[')
_CLOSING = re.compile(rb"\][ \t\r\n]*\}[ \t\r\n]*")
_QUOTE, _COMMA, _OPEN, _NINE = b'",{9'
_TO_UPPER = 32


class JsonRows:
    def __init__(self, columns: Sequence[str]) -> None:
        self._names, self._bounds = key_table(columns)

    def as_text(self, body: bytes) -> tuple[bytes, int] | None:
        """Return the text, and its number of rows."""
        columns, opening = len(self._bounds) - 1, _OPENING.match(body)
        if not opening or not 0 < columns <= MOST_COLUMNS:
            return None
        # The zero stops every scan, so none needs to look for the end.
        data, out = np.frombuffer(body + b"\0", np.uint8), np.empty(len(body) + 2**16, np.uint8)
        cells = np.empty((columns, 2), np.int64)
        end, size, rows = _write_rows(data, opening.end(), self._names, self._bounds, cells, out)
        if end == ODD or rows > limits.ROWS_IN_REQUEST or not _CLOSING.fullmatch(body, end):
            return None
        return out[:size].tobytes(), rows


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
        first = past_blanks(data, at)
        at = read_row(data, first + 1, names, bounds, cells) if data[first] == _OPEN else ODD
        if at == ODD or size + at - first + len(cells) > len(out):
            return ODD, 0, 0
        for column in range(len(cells)):
            start, stop = cells[column, 0], cells[column, 1]
            for i in range(stop - start):
                out[unsigned(size + i)] = load_byte(data, start + i)
            if start < stop and data[start - 1] != _QUOTE and data[start] > _NINE:
                out[size] -= _TO_UPPER  # True or False
            out[size + stop - start] = 0
            size += stop - start + 1
        at, rows = past_blanks(data, at), rows + 1
        if data[at] != _COMMA:
            return at, size, rows
        at += 1
