"""Lists each row's features: the intercept, the columns of one value, then the words.

It works on a tile of rows at a time, in separate tight loops. Most cells are short and canonical as
they stand, and those are hashed several at once.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from trenches.features.cells.cell_keys import Keyed, KeyRules, key_of_cell
from trenches.features.cells.rows import FeatureRows
from trenches.jit import inline, kernel, outline
from trenches.jit.machine import load_byte, load_word, prefetch, signed, unlikely, unsigned
from trenches.jit.text import Grid, is_blank
from trenches.keys.canonical import doubts_about
from trenches.keys.feature_keys import INTERCEPT, MISSING
from trenches.keys.hashing import hash_short

LIST_MARK = 1
"""In rows made from dicts, this byte comes before each item of a list."""

_CELLS_IN_TILE, _KEYS_IN_LINE = 1024, 8
_DOUBTFUL = uint64(1)
"""Stands in a tile for a key that takes more work."""
_TOO_LONG = 9


class Plan(NamedTuple):
    intercept: bool
    signals: np.ndarray
    """Of the columns of one value, like `places`."""
    places: np.ndarray
    """In the grid, or -1 - n for the nth of the columns that have been keyed already."""
    word_signals: np.ndarray
    seeds: np.ndarray
    """For each cell of a tile, like `special`."""
    special: np.ndarray

    @classmethod
    def of(
        cls,
        rules: KeyRules,
        intercept: bool,
        signals: list[int],
        places: np.ndarray,
        words: list[int],
    ) -> "Plan":
        tiled = np.tile(
            np.array(signals, np.uint16), max(_KEYS_IN_LINE, _CELLS_IN_TILE // (len(signals) or 1))
        )
        special = rules.is_special[tiled] * np.resize(places >= 0, len(tiled))
        own = tiled[: len(signals)], places, np.array(words, np.uint16)
        return cls(bool(intercept), *own, rules.seeds[tiled], special.astype(uint64))


@inline
def column_stride(rows: int) -> int:
    """Return an odd number of cache lines, so that keyed columns do not evict one another."""
    return (rows // _KEYS_IN_LINE + 1 | 1) * _KEYS_IN_LINE


@outline
def _load_cells(grid: Grid, places: np.ndarray, letters: np.ndarray, lengths: np.ndarray) -> None:
    """Note the first eight bytes and the length of each cell."""
    (data, bounds, firsts, gap), cell = grid, unsigned(0)
    last = len(data) - 8
    for first in firsts:
        for place in places:
            at = unsigned(first + max(place, 0))
            start = signed(bounds[at]) + gap
            if unlikely(start > last):
                lengths[cell] = _TOO_LONG
            else:
                letters[cell], lengths[cell] = (
                    load_word(data, start),
                    bounds[at + unsigned(1)] - start,
                )
            cell += unsigned(1)


@outline
def _hash_cells(plan: Plan, keys: np.ndarray, lengths: np.ndarray) -> bool:
    """Replace each cell's bytes by its key, or by _DOUBTFUL. Return whether any is that."""
    seeds, special, any_doubts = plan.seeds, plan.special, uint64(0)
    for cell in range(unsigned(len(keys))):
        length = lengths[cell]
        mask = ~uint64(0) >> (uint64(64) - uint64(8) * length & uint64(63))
        letters = keys[cell] & mask
        doubts = doubts_about(letters, mask, length) | uint64(length >= uint64(_TOO_LONG))
        doubts = (doubts if length else uint64(0)) | special[cell]
        key = hash_short(seeds[cell], letters, signed(np.uint32(length))) if length else MISSING
        keys[cell] = _DOUBTFUL if doubts else key
        any_doubts |= doubts
    return any_doubts != 0


@inline
def _settle_doubts(
    rules: KeyRules, plan: Plan, memo: np.ndarray, grid: Grid, tile: Keyed, problems: np.ndarray
) -> None:
    width = len(plan.places)
    for i in range(width):
        place, signal = plan.places[i], unsigned(plan.signals[i])
        for row in range(len(grid.firsts) if place >= 0 else 0):
            cell = unsigned(row * width + i)
            if tile.keys[cell] == _DOUBTFUL:
                start, stop = grid.span(row, place)
                tile.keys[cell], value, problem = key_of_cell(
                    rules, memo, signal, grid.data, start, stop
                )
                if unlikely(value != 1 or problem != 0):
                    tile.values[cell], problems[signal] = value, problems[signal] | problem


@outline
def _copy_keyed(
    places: np.ndarray, keyed: Keyed, stride: int, first: int, rows: int, tile: Keyed
) -> None:
    width = unsigned(len(places))
    for i in range(width):
        start = unsigned(first + stride * (-1 - places[i]))
        for row in range(0, rows if places[i] < 0 else 0, _KEYS_IN_LINE):
            prefetch(keyed.keys, 8 * (signed(start) + rows + row))
        for row in range(unsigned(rows if places[i] < 0 else 0)):
            tile.keys[row * width + i] = keyed.keys[start + row]
        for row in range(unsigned(rows if places[i] < 0 and len(keyed.values) else 0)):
            tile.values[row * width + i] = keyed.values[start + row]


@inline
def _append(out: FeatureRows, at: uint64, key: uint64, signal: int) -> uint64:
    out.keys[at], out.signals[at] = key, signal
    return at + unsigned(key != MISSING)


@kernel
def list_features(
    rules: KeyRules,
    plan: Plan,
    memo: np.ndarray,
    scratch: np.ndarray,
    grid: Grid,
    keyed: Keyed,
    word_bounds: np.ndarray,
    out: FeatureRows,
    origins: np.ndarray,
    problems: np.ndarray,
) -> int:
    """Fill `out`, whose values start as ones, and return how many features there are.

    `scratch` has room for three tiles. Each word's place among the `keyed` goes to `origins`. The
    grid's `problems` are noted by signal.
    """
    rows, width, size = len(out.offsets) - 1, len(plan.places), len(plan.seeds)
    lengths, height = scratch[size : 2 * size], size // width if width else max(rows, 1)
    has_grid, at = False, unsigned(0)
    for place in plan.places:
        has_grid |= place >= 0
    out.offsets[0] = 0
    for first in range(0, rows, height):
        count = min(height, rows - first)
        tile = Keyed(scratch[: count * width], scratch[2 * size :].view(np.float64), problems)
        for cell in range(len(tile.keys) if len(out.values) else 0):
            tile.values[cell] = 1
        if has_grid:
            own = Grid(grid.data, grid.bounds, grid.firsts[first : first + count], grid.gap)
            _load_cells(own, plan.places, tile.keys, lengths)
            if _hash_cells(plan, tile.keys, lengths):
                _settle_doubts(rules, plan, memo, own, tile, problems)
        if len(keyed.keys):
            _copy_keyed(plan.places, keyed, column_stride(rows), first, count, tile)
        for row in range(first, first + count):
            at = _append(out, at, INTERCEPT if plan.intercept else MISSING, 0)
            start, valued = unsigned((row - first) * width), at
            for i in range(unsigned(width)):
                at = _append(out, at, tile.keys[start + i], plan.signals[i])
            for i in range(unsigned(width if len(out.values) else 0)):
                if tile.keys[start + i]:
                    out.values[valued], valued = tile.values[start + i], valued + unsigned(1)
            for i in range(len(plan.word_signals)):
                for cell in range(unsigned(word_bounds[i, row]), unsigned(word_bounds[i, row + 1])):
                    origins[at] = cell
                    at = _append(out, at, keyed.keys[cell], plan.word_signals[i])
            out.offsets[row + 1] = at
    return signed(at)


@kernel
def split_words(grid: Grid, has_lists: bool, spans: np.ndarray, ends: np.ndarray) -> None:
    """List the start and stop of each word of a grid's first column, and count them by row."""
    data, count = grid.data, 0
    for row in range(len(grid.firsts)):
        start, stop = grid.span(row, 0)
        is_list = has_lists and start < stop and load_byte(data, start) == LIST_MARK
        for end in range(start, stop + 1):
            byte = load_byte(data, end) if end < stop else 0
            if end == stop or (byte == LIST_MARK if is_list else is_blank(byte)):
                if start < end:
                    spans[2 * count], spans[2 * count + 1] = start, end
                    count += 1
                start = end + 1
        ends[row + 1] = count
