"""Lists each row's features: the intercept, the columns of one value, then the words."""

from typing import NamedTuple

import numpy as np

from trenches.features.cells.cell_keys import Keyed, KeyRules, key_of_cell
from trenches.features.cells.rows import FeatureRows
from trenches.jit import inline, kernel
from trenches.jit.machine import load_byte, prefetch, signed, unlikely, unsigned
from trenches.jit.text import Grid, is_blank
from trenches.keys.feature_keys import INTERCEPT

LIST_MARK = 1
"""In rows made from dicts, this byte comes before each item of a list."""

_KEYS_IN_LINE = 8


class Plan(NamedTuple):
    intercept: bool
    signals: np.ndarray
    """Of the columns of one value, like `places`."""
    places: np.ndarray
    """In the grid, or -1 - n for the nth of the columns that have been keyed already."""
    word_signals: np.ndarray


@inline
def column_stride(rows: int) -> int:
    """Return an odd number of cache lines, so that keyed columns do not evict one another."""
    return (rows // _KEYS_IN_LINE + 1 | 1) * _KEYS_IN_LINE


@kernel
def list_features(
    rules: KeyRules,
    plan: Plan,
    memo: np.ndarray,
    grid: Grid,
    keyed: Keyed,
    word_bounds: np.ndarray,
    out: FeatureRows,
    origins: np.ndarray,
    problems: np.ndarray,
) -> int:
    """Fill `out`, whose values start as ones, and return how many features there are.

    Each word's place among the `keyed` goes to `origins`. The grid's `problems` are noted by signal.
    """
    (data, bounds, firsts, gap), (offsets, keys, signals, values) = grid, out
    stride, at = column_stride(len(offsets) - 1), unsigned(0)
    offsets[0] = 0
    for row in range(len(offsets) - 1):
        keys[at], signals[at] = INTERCEPT, 0
        at += unsigned(plan.intercept)
        first = signed(firsts[row]) if len(firsts) else 0
        for i in range(unsigned(len(plan.places))):
            place, signal = plan.places[i], unsigned(plan.signals[i])
            if place >= 0:
                start, stop = bounds[unsigned(first + place)], bounds[unsigned(first + place + 1)]
                key, value, problem = key_of_cell(
                    rules, memo, signal, data, signed(start) + gap, signed(stop)
                )
                if unlikely(problem != 0):
                    problems[signal] |= problem
            else:
                cell = row + stride * (-1 - place)
                prefetch(keyed.keys, 8 * (cell + 2 * _KEYS_IN_LINE))
                key, value = keyed.keys[unsigned(cell)], keyed.values[cell] if len(values) else 1.0
            if unlikely(value != 1) and key:
                values[at] = value
            keys[at], signals[at] = key, signal
            at += unsigned(key != 0)
        for i in range(len(plan.word_signals)):
            for cell in range(unsigned(word_bounds[i, row]), unsigned(word_bounds[i, row + 1])):
                keys[at], signals[at], origins[at] = keyed.keys[cell], plan.word_signals[i], cell
                at += unsigned(keyed.keys[cell] != 0)
        offsets[row + 1] = at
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
