"""Flat JSON objects with known keys, split into cells with no Python object for any.

It gives the text that parsing and printing would, and gives up where anything is unusual or wrong.
"""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from trenches.jit import inline, kernel, outline
from trenches.jit.machine import load_word, store_word, unsigned
from trenches.jit.memory import pooled
from trenches.jit.text import Grid, read_only
from trenches.readers.formats.json_values import (
    CLOSE,
    COLON,
    COMMA,
    ODD,
    OPEN,
    past_blanks,
    read_value,
    starts_with,
)

MOST_COLUMNS = 1000  # A key that is out of order is searched for among them all.
PADDING = 16
"""The zeros that the data must end in."""
START, STOP, STAMP = range(3)
"""What `cells` has for each column. The stamp is that of the last row that had the column."""


class KeyTable(NamedTuple):
    """By spelling: the keys that may come, each with its quotes."""

    text: np.ndarray
    bounds: np.ndarray
    columns: np.ndarray
    takes: np.ndarray
    """The bits of `json_values`."""
    followers: np.ndarray
    """The spelling that came next the last time. The last is for the start of a row."""

    @classmethod
    def of(cls, keys: Mapping[str, tuple[int, int]]) -> Self:
        """Each key has its column, and what that takes."""
        spelled = {
            json.dumps(key, ensure_ascii=escapes).encode(errors="backslashreplace"): own
            for escapes in (False, True)
            for key, own in keys.items()
        }
        columns, takes = np.array(list(spelled.values()), np.int64).reshape(-1, 2).T.copy()
        text = np.frombuffer(b"".join(spelled) + bytes(PADDING), np.uint8)
        bounds, followers = np.cumsum([0, *map(len, spelled)]), np.zeros(len(spelled) + 1, np.int64)
        return cls(text, bounds, columns, takes, followers)


def grid_of(
    text: np.ndarray, starts: np.ndarray, stops: np.ndarray, columns: Sequence[str]
) -> Grid | None:
    """Return the cells of some lines, or None unless every line is plain ASCII."""
    if not 0 < len(columns) <= MOST_COLUMNS:
        return None
    data, out = pooled(len(text) + PADDING, np.uint8), pooled(len(text) + PADDING, np.uint8)
    data[: len(text)], data[len(text) :] = text, 0
    keys = KeyTable.of({name: (column, 0) for column, name in enumerate(columns)})
    bounds = pooled(len(starts) * len(columns) + 1, np.int32)
    cells = np.zeros((len(columns), 3), np.int64)
    if not _write_cells(data, starts, stops, keys, cells, out, bounds):
        return None
    firsts = np.arange(len(starts), dtype=np.int32) * len(columns)
    return Grid(read_only(out[: bounds[-1]]), read_only(bounds), firsts, 0)


@inline
def _past_key(data: np.ndarray, at: int, keys: KeyTable, spelling: int) -> int:
    start, stop = keys.bounds[unsigned(spelling)], keys.bounds[unsigned(spelling + 1)]
    while stop - start > 8:
        if load_word(data, at) != load_word(keys.text, start):
            return ODD
        at, start = at + 8, start + 8
    is_same = starts_with(data, at, load_word(keys.text, start), stop - start)
    return at + stop - start if is_same else ODD


@inline
def _find_key(data: np.ndarray, at: int, keys: KeyTable, likely: int) -> tuple[int, int]:
    """Return the spelling of the key at `at`, and the place past it."""
    count = len(keys.columns)
    for tried in range(likely, likely + count):
        spelling = tried if tried < count else tried - count
        end = _past_key(data, at, keys, spelling)
        if end != ODD:
            return spelling, end
    return 0, ODD


@outline
def read_row(data: np.ndarray, at: int, keys: KeyTable, cells: np.ndarray, stamp: int) -> int:
    """Fill in `cells` from the object at `at`, and return the place past its closing brace."""
    if data[at] != OPEN:
        return ODD
    at, last = past_blanks(data, at + 1), len(keys.columns)
    if data[at] == CLOSE:
        return at + 1
    while True:
        spelling, end = _find_key(data, at, keys, keys.followers[unsigned(last)])
        if end == ODD:
            return ODD
        keys.followers[unsigned(last)] = last = spelling
        column, at = unsigned(keys.columns[unsigned(spelling)]), past_blanks(data, end)
        if cells[column, STAMP] == stamp or data[unsigned(at)] != COLON:
            return ODD
        cells[column, STAMP], at = stamp, past_blanks(data, at + 1)
        cells[column, START], cells[column, STOP], at = read_value(
            data, at, keys.takes[unsigned(spelling)]
        )
        if at == ODD:
            return ODD
        at = past_blanks(data, at)
        if data[unsigned(at)] != COMMA:
            return at + 1 if data[at] == CLOSE else ODD
        at = past_blanks(data, at + 1)


@inline
def copy_cell(
    data: np.ndarray, cells: np.ndarray, column: int, stamp: int, out: np.ndarray, at: int
) -> int:
    """Copy a column's cell, if the row had one, and return its end. It may write 8 past that."""
    own = unsigned(column)
    start = cells[own, START]
    size = cells[own, STOP] - start if cells[own, STAMP] == stamp else 0
    for i in range(0, size, 8):
        store_word(out, at + i, load_word(data, start + i))
    return at + size


@kernel
def _write_cells(
    data: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    keys: KeyTable,
    cells: np.ndarray,
    out: np.ndarray,
    bounds: np.ndarray,
) -> bool:
    size = bounds[0] = 0
    for row in range(len(starts)):
        if read_row(data, starts[row], keys, cells, row + 1) != stops[row]:
            return False
        for column in range(len(cells)):
            size = copy_cell(data, cells, column, row + 1, out, size)
            bounds[unsigned(row * len(cells) + column + 1)] = size
    return True
