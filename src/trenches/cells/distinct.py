"""Collects the distinct cells of a block's columns, and gives each cell the number of its entry.

A click log repeats itself, so what follows (checks, canonical text, keys) is done once for an entry.
Entry 0 stands for an empty cell, and entry 1 for the intercept.
"""

import threading
from typing import NamedTuple

import numpy as np
from numpy import uint64

from trenches import limits
from trenches.cells.dictionary import (
    BITS,
    COUNT,
    MOST_BITS,
    TILE,
    Dictionary,
    clear,
    code_of,
    look_up,
    prefetch_home,
)
from trenches.jit import inline, kernel, outline
from trenches.jit.machine import load_byte, load_word, signed, store_word, unsigned
from trenches.jit.text import Grid, copy_bytes, is_blank
from trenches.keys.canonical import write_integer
from trenches.keys.hashing import GOLDEN, mix, unmixed_hash

LIST_MARK = 1
"""In rows made from dicts, this byte comes before each item of a list."""

INTEGER_BYTES = 20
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
        kinds = np.uint8, uint64, np.uint16, np.int32
        keyed = CellKeys(np.zeros(2 * most, np.uint32), *(np.zeros(most, each) for each in kinds))
        _BUFFERS.held = held = distinct, keyed
    return held


@kernel
def reset(distinct: DistinctCells, cells: int) -> None:
    """Empty the buffers. The dictionary starts as large as it has been, unless cells are few."""
    dictionary, bits = distinct.dictionary, 4
    dictionary.sizes[COUNT], dictionary.hashes[1], distinct.ends[2] = 2, 0, 0
    while 1 << bits < 4 * cells and bits < dictionary.sizes[MOST_BITS]:
        bits += 1
    clear(dictionary, bits)


@outline
def _hash_last(seed: uint64, data: np.ndarray, start: int, stop: int) -> uint64:
    return unmixed_hash(seed, data, start, stop) if start < stop else uint64(0)


@inline
def _hash(seed: uint64, data: np.ndarray, start: int, stop: int) -> uint64:
    """Return `unmixed_hash` of a cell as it stands, or 0 for an empty one."""
    length = unsigned(stop - start)
    if length > uint64(8):
        return unmixed_hash(seed, data, start, stop) if start < stop else uint64(0)
    if start > len(data) - 8:
        return _hash_last(seed, data, start, stop)
    hashed = (seed + length * GOLDEN) ^ (load_word(data, start) & _LOW_BYTES[length])
    return hashed & (uint64(0) - uint64(length != 0))


@inline
def _entry_of(
    distinct: DistinctCells, hashed: uint64, signal: int, data: np.ndarray, start: int, stop: int
) -> int:
    entry, is_new = code_of(distinct.dictionary, hashed)
    if is_new:
        at = signed(distinct.ends[unsigned(entry)])
        distinct.signals[unsigned(entry)] = signal
        distinct.ends[unsigned(entry + 1)] = at + stop - start
        while start < stop and start + 8 <= len(data):
            store_word(distinct.text, at, load_word(data, start))
            at, start = at + 8, start + 8
        copy_bytes(data, start, stop, distinct.text, at)
    return entry


@inline
def _is_valid(validity: np.ndarray, bit: int) -> int:
    return (load_byte(validity, bit >> 3) >> (bit & 7)) & 1 if len(validity) else 1


@kernel
def add_text(distinct: DistinctCells, grid: Grid, columns: np.ndarray, out: np.ndarray) -> None:
    """Add some columns of a grid, row after row. `columns` has their places, signals and seeds."""
    places, signals, seeds = columns[0], columns[1], columns[2]
    width, tile = len(places), distinct.tile
    rows = len(grid.firsts) if width else 0
    height = max(1, TILE // max(1, width))
    for first in range(0, rows, height):
        count, bits = uint64(0), distinct.dictionary.sizes[BITS]
        for row in range(first, min(first + height, rows)):
            bounds = grid.bounds[grid.firsts[unsigned(row)] :]
            for i in range(unsigned(width)):
                start, stop = bounds[places[i]] + grid.gap, signed(bounds[places[i] + uint64(1)])
                tile[count + i] = hashed = _hash(seeds[i], grid.data, start, stop)
                prefetch_home(distinct.dictionary.slots, bits, hashed)
            count += unsigned(width)
        entries = out[first * width :]
        for miss in distinct.dictionary.misses[
            : look_up(distinct.dictionary, tile[: signed(count)], entries)
        ]:
            row, i = first + signed(miss // np.uint32(width)), miss % np.uint32(width)
            start, stop = grid.span(row, signed(places[i]))
            entries[miss] = _entry_of(distinct, tile[miss], signals[i], grid.data, start, stop)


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
    signal, seed, null = column[1, 0], column[2, 0], unsigned(len(entries) - 1)
    entries[null] = 1
    for row in range(len(out)):
        index = unsigned(indices[row]) if _is_valid(validity, offset + row) else null
        index = min(index, null)
        if not entries[index]:  # They are kept plus 1, since 0 is an entry too.
            start, stop = texts.span(signed(index), 0)
            hashed = _hash(seed, texts.data, start, stop)
            entry = _entry_of(distinct, hashed, signal, texts.data, start, stop) if hashed else 0
            entries[index] = entry + 1
        out[row] = entries[index] - 1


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
    seed = mix(column[2, 0])
    for first in range(0, len(out), TILE):
        tile, entries = distinct.tile[: min(TILE, len(out) - first)], out[first:]
        for i in range(len(tile)):
            is_valid = uint64(_is_valid(validity, offset + first + i))
            tile[i] = (uint64(integers[unsigned(first + i)]) ^ seed) * is_valid
        for miss in distinct.dictionary.misses[: look_up(distinct.dictionary, tile, entries)]:
            entry, is_new = code_of(distinct.dictionary, tile[miss])
            entries[miss] = entry
            if is_new:
                at, distinct.signals[entry] = signed(distinct.ends[entry]), column[1, 0]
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
            column[1, 0],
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
    data, at, place, signal, seed = grid.data, bounds[0], signed(column[0]), column[1], column[2]
    for row in range(len(grid.firsts)):
        start, stop = grid.span(row, place)
        is_list = has_lists and start < stop and load_byte(data, start) == LIST_MARK
        for end in range(start, stop + 1):
            byte = load_byte(data, end) if end < stop else 0
            if end == stop or (byte == LIST_MARK if is_list else is_blank(byte)):
                if start < end:
                    hashed = _hash(seed, data, start, end)
                    out[at], at = _entry_of(distinct, hashed, signal, data, start, end), at + 1
                start = end + 1
        bounds[row + 1] = at
