"""Collects the distinct cells of a block's columns, and gives each cell the number of its entry.

A click log repeats itself, so what follows (checks, canonical text, keys) is done once for an entry.
Entry 0 stands for an empty cell, and entry 1 for the intercept.
"""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import uint64

from trenches import limits
from trenches.cells.dictionary import (
    BITS,
    COUNT,
    TILE,
    Dictionary,
    clear,
    code_of,
    look_up,
    prefetch_home,
)
from trenches.jit import inline, kernel, outline
from trenches.jit.machine import load_byte, load_word, signed, store_word, unlikely, unsigned
from trenches.jit.text import Grid, is_blank
from trenches.keys.canonical import write_integer
from trenches.keys.hashing import GOLDEN, mix, short_word, unmixed_hash

LIST_MARK = 1
"""In rows made from dicts, this byte comes before each item of a list."""

INTERCEPT_CODE = 1
# The places in `CellKeys.totals`: the number of codes, and the bits of all problems found.
CODES, PROBLEMS = range(2)

INTEGER_BYTES = 20
_PLACE, _SIGNAL, _SEED, _STARTS = range(4)
_LOW_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], uint64)
_BUFFERS = threading.local()


class DistinctCells(NamedTuple):
    dictionary: Dictionary
    tile: np.ndarray
    signals: np.ndarray
    """By entry, like `numbers`."""
    numbers: np.ndarray
    text: np.ndarray
    ends: np.ndarray
    """Entry e has the text from `ends[e]` up to `ends[e + 1]`. A float has none."""


class CellKeys(NamedTuple):
    """What the entries come to."""

    codes: np.ndarray
    """By entry, like `problems`. Several entries may be one feature, as 42 and 42.0 are."""
    problems: np.ndarray
    keys: np.ndarray
    """By code, like `signals` and `entries`."""
    signals: np.ndarray
    entries: np.ndarray
    totals: np.ndarray
    tile: np.ndarray


def buffers_for(cells: int, size: int) -> tuple[DistinctCells, CellKeys]:
    """Return this thread's buffers, with room for so many cells and bytes. `reset` them first."""
    held = getattr(_BUFFERS, "held", None)
    if held is None or len(held[0].signals) < cells + 4 or len(held[0].text) < size + 16:
        if held:
            cells, size = max(cells, len(held[0].signals)), max(size, len(held[0].text))
        most = cells + cells // 4 + TILE  # Only the part that is written takes memory.
        distinct = DistinctCells(
            Dictionary.with_room(2 * most),
            np.empty(TILE + limits.COLUMNS, uint64),
            np.zeros(most, np.uint16),
            np.zeros(most),
            np.empty(size + size // 4 + TILE, np.uint8),
            np.zeros(most + 1, np.int32),
        )
        keyed = CellKeys(
            np.zeros(2 * most, np.uint32),
            *(np.zeros(most, each) for each in (np.uint8, uint64, np.uint16, np.int32)),
            totals=np.zeros(2, np.int64),
            tile=np.empty(16 * limits.COLUMNS, np.uint32),
        )  # type: ignore[misc]
        _BUFFERS.held = held = distinct, keyed
    return held


@kernel
def reset(distinct: DistinctCells, keyed: CellKeys, cells: int) -> None:
    """Empty the buffers for a block, whose first columns have so many cells."""
    distinct.dictionary.sizes[COUNT] = 1
    clear(distinct.dictionary, cells)
    distinct.dictionary.sizes[COUNT] = keyed.totals[CODES] = INTERCEPT_CODE + 1
    distinct.dictionary.hashes[1] = distinct.ends[2] = keyed.totals[PROBLEMS] = 0
    keyed.codes[INTERCEPT_CODE] = INTERCEPT_CODE


def text_columns(columns: Sequence[tuple[int, int, uint64]]) -> np.ndarray:
    """Return the places, signals and seeds of some columns as the kernels here take them.

    Each row ends with what the hash of a cell of 0 to 8 bytes starts from.
    """
    table = np.zeros((len(columns), _STARTS + 9), uint64)
    table[:, :_STARTS] = np.array(columns, uint64).reshape(-1, _STARTS)
    table[:, _STARTS + 1 :] = table[:, _SEED, None] + np.arange(1, 9, dtype=uint64) * GOLDEN
    return table


@outline
def _long_hash(seed: uint64, data: np.ndarray, start: int, stop: int) -> uint64:
    return unmixed_hash(seed, data, start, stop) if start < stop else uint64(0)


@inline
def _hash(columns: np.ndarray, i: uint64, data: np.ndarray, start: int, stop: int) -> uint64:
    """Return `unmixed_hash` of a cell of column `i` as it stands, or 0 for an empty one."""
    length = unsigned(stop - start)
    if unlikely((length > uint64(8)) | (start > len(data) - 8)):
        return _long_hash(columns[i, _SEED], data, start, stop)
    return columns[i, uint64(_STARTS) + length] ^ (load_word(data, start) & _LOW_BYTES[length])


@inline
def _entry_of(
    distinct: DistinctCells, columns: np.ndarray, i: uint64, data: np.ndarray, start: int, stop: int
) -> int:
    entry, is_new = code_of(distinct.dictionary, _hash(columns, i, data, start, stop))
    if is_new:
        at = signed(distinct.ends[unsigned(entry)])
        distinct.signals[unsigned(entry)] = columns[i, _SIGNAL]
        distinct.ends[unsigned(entry + 1)] = at + stop - start
        while unlikely(stop - start > 8):
            store_word(distinct.text, at, load_word(data, start))
            at, start = at + 8, start + 8
        store_word(distinct.text, at, short_word(data, start, stop - start))
    return entry


@inline
def _is_valid(validity: np.ndarray, bit: int) -> int:
    return (load_byte(validity, bit >> 3) >> (bit & 7)) & 1 if len(validity) else 1


@kernel
def add_text(distinct: DistinctCells, grid: Grid, columns: np.ndarray, out: np.ndarray) -> None:
    """Add some `text_columns` of a grid, row after row."""
    (data, bounds, firsts, gap), width, tile = grid, len(columns), distinct.tile
    height = max(1, TILE // max(1, width))
    for first in range(0, len(firsts) if width else 0, height):
        rows, entries = firsts[first : first + height], out[first * width :]
        slots, bits = distinct.dictionary.slots, distinct.dictionary.sizes[BITS]
        if width == 1:
            for row in range(unsigned(len(rows))):
                if gap:
                    grid.fetch_ahead(first + signed(row), signed(columns[0, _PLACE]))
                at = unsigned(rows[row]) + columns[0, _PLACE]
                tile[row] = _hash(
                    columns, uint64(0), data, bounds[at] + gap, signed(bounds[at + uint64(1)])
                )
        else:
            for row in range(len(rows)):
                own, hashes = bounds[rows[row] :], tile[row * width :]
                for i in range(unsigned(width)):
                    at = columns[i, _PLACE]
                    hashes[i] = hashed = _hash(
                        columns, unsigned(i), data, own[at] + gap, signed(own[at + uint64(1)])
                    )
                    prefetch_home(slots, bits, hashed)
        count = look_up(distinct.dictionary, tile[: len(rows) * width], entries)
        for miss in distinct.dictionary.misses[:count]:
            row, i = unsigned(miss // np.uint32(width)), unsigned(miss % np.uint32(width))
            start, stop = grid.span(first + signed(row), signed(columns[i, _PLACE]))
            entries[miss] = _entry_of(distinct, columns, i, data, start, stop)


@kernel
def add_indexed(
    distinct: DistinctCells,
    texts: Grid,
    indices: np.ndarray,
    validity: np.ndarray,
    offset: int,
    column: np.ndarray,
    entries: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add an Arrow dictionary array. `entries` is zeroed, and has one more than there are texts."""
    null = unsigned(len(entries) - 1)
    for row in range(unsigned(len(out))):
        out[row] = min(unsigned(indices[row]), null)
    for row in range(len(out) if len(validity) else 0):
        out[row] = out[row] if _is_valid(validity, offset + row) else null
    for index in out:
        entries[index] = 1
    entries[null] = 0
    for index in range(len(entries)):  # In the texts' order, which the processor reads ahead in.
        if entries[index]:
            start, stop = texts.span(index, 0)
            entries[index] = _entry_of(distinct, column, uint64(0), texts.data, start, stop)
    for row in range(unsigned(len(out))):
        out[row] = entries[out[row]]


@kernel
def add_integers(
    distinct: DistinctCells,
    integers: np.ndarray,
    validity: np.ndarray,
    offset: int,
    column: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add an Arrow array of int64. An entry's text is the integer's digits."""
    seed = mix(column[0, _SEED])
    for first in range(0, len(out), TILE):
        tile, entries = distinct.tile[: min(TILE, len(out) - first)], out[first:]
        for i in range(len(tile)):
            is_valid = uint64(_is_valid(validity, offset + first + i))
            tile[i] = (uint64(integers[unsigned(first + i)]) ^ seed) * is_valid
        for miss in distinct.dictionary.misses[: look_up(distinct.dictionary, tile, entries)]:
            entry, is_new = code_of(distinct.dictionary, tile[miss])
            entries[miss] = entry
            if is_new:
                at, distinct.signals[entry] = signed(distinct.ends[entry]), column[0, _SIGNAL]
                distinct.ends[entry + 1] = write_integer(integers[first + miss], distinct.text, at)


@kernel
def add_floats(
    distinct: DistinctCells, numbers: np.ndarray, column: np.ndarray, out: np.ndarray
) -> None:
    """Add a column of quantities. Few are alike, so each gets an entry without being looked up."""
    first = distinct.dictionary.sizes[COUNT]
    for row in range(len(out)):
        out[row] = entry = unsigned(first + row)
        distinct.dictionary.hashes[entry], distinct.numbers[entry] = 0, numbers[row]
        distinct.signals[entry], distinct.ends[entry + uint64(1)] = (
            column[0, _SIGNAL],
            distinct.ends[first],
        )
    distinct.dictionary.sizes[COUNT] += len(out)


@kernel
def add_words(
    distinct: DistinctCells,
    grid: Grid,
    column: np.ndarray,
    has_lists: bool,
    out: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Add a column's words from `out[bounds[0]]` on, and note in `bounds` where each row's end."""
    data, at, place = grid.data, bounds[0], signed(column[0, _PLACE])
    for row in range(len(grid.firsts)):
        start, stop = grid.span(row, place)
        is_list = has_lists and start < stop and load_byte(data, start) == LIST_MARK
        for end in range(start, stop + 1):
            byte = load_byte(data, end) if end < stop else 0
            if end == stop or (byte == LIST_MARK if is_list else is_blank(byte)):
                if start < end:
                    out[at], at = _entry_of(distinct, column, uint64(0), data, start, end), at + 1
                start = end + 1
        bounds[row + 1] = at
