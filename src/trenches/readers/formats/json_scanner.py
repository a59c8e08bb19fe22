"""Splits a JSON object with known keys into cells, with no Python object for any.

It gives up where anything is unusual or wrong, and leaves that to `json_parser`.
"""

import json
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from trenches.jit import inline, kernel, outline
from trenches.jit.machine import load_word, store_word, unsigned
from trenches.readers.formats.json_parser import Path
from trenches.readers.formats.json_values import (
    CLOSE,
    COLON,
    COMMA,
    OBJECT,
    ODD,
    OPEN,
    OPEN_LIST,
    past_blanks,
    read_list,
    read_single,
    starts_with,
)

PADDING = 16
"""The zeros that the data must end in."""
START, STOP, KIND, STAMP = range(4)
"""What `cells` has for each column. The stamp is that of the last row that had the column."""
_OUTERMOST = -1


class KeyTable(NamedTuple):
    """By spelling: the keys that may come, each with its quotes."""

    text: np.ndarray
    bounds: np.ndarray
    columns: np.ndarray
    takes: np.ndarray
    """The kinds of value that its column takes."""
    paths: np.ndarray
    """The first spelling of the same key in the same object."""
    parents: np.ndarray
    """The first spelling of the key of the object that it is in."""
    followers: np.ndarray
    """The spelling that came next the last time. The last is for the start of a row."""

    @classmethod
    def of(cls, keys: Mapping[Path, tuple[int, int]]) -> Self:
        """Each path has its column, and what that takes. An object comes before its keys."""
        texts, entries, firsts = list[bytes](), [], dict[Path, int]({(): _OUTERMOST})
        for path, own in keys.items():
            firsts[path] = len(texts)
            for text in {json.dumps(path[-1], ensure_ascii=each) for each in (False, True)}:
                texts.append(text.encode(errors="backslashreplace"))
                entries.append((*own, firsts[path], firsts[path[:-1]]))
        columns, takes, paths, parents = np.array(entries, np.int64).reshape(-1, 4).T.copy()
        joined = np.frombuffer(b"".join(texts) + bytes(PADDING), np.uint8)
        bounds, followers = np.cumsum([0, *map(len, texts)]), np.zeros(len(texts) + 1, np.int64)
        return cls(joined, bounds, columns, takes, paths, parents, followers)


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
def _find_key(
    data: np.ndarray, at: int, keys: KeyTable, parent: int, likely: int
) -> tuple[int, int]:
    """Return the spelling of the key at `at`, and the place past it."""
    count = len(keys.columns)
    for tried in range(likely, likely + count):
        spelling = tried if tried < count else tried - count
        end = _past_key(data, at, keys, spelling)
        if end != ODD and keys.parents[unsigned(spelling)] == parent:
            return spelling, end
    return 0, ODD


@outline
def read_row(data: np.ndarray, at: int, keys: KeyTable, cells: np.ndarray, stamp: int) -> int:
    """Fill in `cells` from the object at `at`, and return the place past its closing brace."""
    if data[at] != OPEN:
        return ODD
    at, last, parent = past_blanks(data, at + 1), len(keys.columns), _OUTERMOST
    if data[at] == CLOSE:
        return at + 1
    while True:
        spelling, end = _find_key(data, at, keys, parent, keys.followers[unsigned(last)])
        if end == ODD:
            return ODD
        if keys.followers[unsigned(last)] != spelling:  # Threads share it, so write seldom.
            keys.followers[unsigned(last)] = spelling
        last = spelling
        column, at = unsigned(keys.columns[unsigned(spelling)]), past_blanks(data, end)
        if cells[column, STAMP] == stamp or data[unsigned(at)] != COLON:
            return ODD
        cells[column, STAMP], at = stamp, past_blanks(data, at + 1)
        if data[unsigned(at)] == OPEN:
            cells[column, START] = cells[column, STOP] = cells[column, KIND] = 0
            parent, at = keys.paths[spelling], past_blanks(data, at + 1)
            if not keys.takes[spelling] & OBJECT:
                return ODD
            if data[at] != CLOSE:
                continue
        else:
            is_list = data[unsigned(at)] == OPEN_LIST
            start, stop, at, kind = read_list(data, at) if is_list else read_single(data, at)
            if at == ODD or kind & ~keys.takes[unsigned(spelling)]:
                return ODD
            cells[column, START], cells[column, STOP], cells[column, KIND] = start, stop, kind
            at = past_blanks(data, at)
        while parent != _OUTERMOST and data[at] == CLOSE:
            parent, at = keys.parents[parent], past_blanks(data, at + 1)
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
def scan_lines(
    data: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    keys: KeyTable,
    cells: np.ndarray,
    out: np.ndarray,
    bounds: np.ndarray,
    kinds: np.ndarray,
    is_odd: np.ndarray,
) -> None:
    """Write the text of every cell, row after row, and its kind. Mark the rows given up on."""
    size = bounds[0] = 0
    width = len(kinds)
    for row in range(len(starts)):
        is_odd[row] = read_row(data, starts[row], keys, cells, row + 1) != stops[row]
        stamp = -1 if is_odd[row] else row + 1
        for column in range(width):
            size = copy_cell(data, cells, column, stamp, out, size)
            bounds[unsigned(row * width + column + 1)] = size
            own = unsigned(column)
            kinds[own, unsigned(row)] = cells[own, KIND] if cells[own, STAMP] == stamp else 0
