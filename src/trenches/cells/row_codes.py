"""Finishes a block: codes the columns of text, and lists each row's codes.

The cells' entries lie in one array. First come the grid's columns of one value, row after row. Then
come Arrow's columns of one value, `column_stride` apart. Last come the words of each column of words.
"""

from typing import NamedTuple

import numpy as np

from trenches.cells import distinct
from trenches.cells.cell_keys import NUMERIC, Quantities, key_cells
from trenches.cells.dictionary import COUNT, clear
from trenches.cells.distinct import CODES, INTERCEPT_CODE, PROBLEMS, CellKeys, DistinctCells
from trenches.jit import inline, kernel
from trenches.jit.lanes import append_nonzero
from trenches.jit.machine import prefetch, unsigned
from trenches.jit.text import Grid
from trenches.keys.feature_keys import INTERCEPT, MISSING

_ROWS_IN_LINE = 16
"""Of one column's entries, in a cache line."""


class Plan(NamedTuple):
    kinds: np.ndarray
    """By signal, like `seeds`."""
    seeds: np.ndarray
    quantities: Quantities
    intercept: bool
    has_lists: bool
    grid_singles: np.ndarray
    """The columns of one value that are in the grid, as `text_columns` gives them."""
    grid_words: np.ndarray
    """The same of each column of words. Its signal is 0 if it is not in the grid."""
    numbers: np.ndarray
    """For each column of one value, its place among those whose entries are laid out."""


@inline
def column_stride(rows: int) -> int:
    """Return an odd number of cache lines, so that columns do not evict one another."""
    return (rows // _ROWS_IN_LINE + 1 | 1) * _ROWS_IN_LINE


@inline
def _row_by_row(
    plan: Plan, entries: np.ndarray, rows: int, first: int, count: int, out: np.ndarray
) -> None:
    """Copy the entries of some rows' single values to `out`, row after row."""
    in_grid, width = len(plan.grid_singles), unsigned(len(plan.numbers))
    for i in range(width):
        number = plan.numbers[i]
        start, step = first * in_grid + number, unsigned(in_grid)
        if number >= in_grid:
            start, step = (
                rows * in_grid + (number - in_grid) * column_stride(rows) + first,
                unsigned(1),
            )
        prefetch(entries, 4 * (start + 2 * _ROWS_IN_LINE))
        for row in range(unsigned(count)):
            out[row * width + i] = entries[unsigned(start) + row * step]


@inline
def _list_entries(
    plan: Plan,
    entries: np.ndarray,
    bounds: np.ndarray,
    tile: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    """List each row's cells that are not empty: the intercept, the single values, then the words."""
    rows, width, at = len(offsets) - 1, len(plan.numbers), 0
    is_in_order = len(plan.grid_singles) == width
    offsets[0] = 0
    for row in range(rows):
        out[unsigned(at)] = INTERCEPT_CODE
        at += plan.intercept
        if not is_in_order and row % _ROWS_IN_LINE == 0:
            _row_by_row(plan, entries, rows, row, min(_ROWS_IN_LINE, rows - row), tile)
        start = (row if is_in_order else row % _ROWS_IN_LINE) * width
        at = append_nonzero(entries if is_in_order else tile, start, start + width, out, at)
        for i in range(len(bounds)):
            at = append_nonzero(entries, bounds[i, row], bounds[i, row + 1], out, at)
        offsets[row + 1] = at


@inline
def _entries_to_codes(
    found: DistinctCells,
    keyed: CellKeys,
    kinds: np.ndarray,
    offsets: np.ndarray,
    codes: np.ndarray,
    values: np.ndarray,
) -> None:
    """Replace each entry by its code and value, and drop those of no feature, such as NA."""
    at = start = unsigned(0)
    for row in range(len(offsets) - 1):
        for i in range(start, unsigned(offsets[row + 1])):
            entry = codes[i]
            if len(values):
                values[at] = found.numbers[entry] if kinds[found.signals[entry]] == NUMERIC else 1.0
            if keyed.codes[entry]:
                codes[at], at = keyed.codes[entry], at + unsigned(1)
        start, offsets[row + 1] = unsigned(offsets[row + 1]), at


@kernel
def _make_room(
    found: DistinctCells, keyed: CellKeys, starts_empty: bool, has_singles: bool, cells: int
) -> None:
    if starts_empty:
        distinct.reset(found, keyed, cells)
    elif has_singles:
        clear(found.dictionary, cells)


@kernel
def _list_codes(
    found: DistinctCells,
    keyed: CellKeys,
    plan: Plan,
    entries: np.ndarray,
    bounds: np.ndarray,
    offsets: np.ndarray,
    codes: np.ndarray,
    values: np.ndarray,
) -> tuple[int, int, int, int, int]:
    features, count = keyed.totals[CODES], found.dictionary.sizes[COUNT]
    keyed.keys[INTERCEPT_CODE] = INTERCEPT if plan.intercept and len(offsets) > 1 else MISSING
    _list_entries(plan, entries, bounds, keyed.tile, offsets, codes)
    if features < count or len(values):  # Otherwise every entry is its own code.
        _entries_to_codes(found, keyed, plan.kinds, offsets, codes, values)
    return features, count, int(found.ends[count]), offsets[-1], keyed.totals[PROBLEMS]


def code_rows(
    found: DistinctCells,
    keyed: CellKeys,
    plan: Plan,
    grid: Grid,
    starts_empty: bool,
    entries: np.ndarray,
    bounds: np.ndarray,
    offsets: np.ndarray,
    codes: np.ndarray,
    values: np.ndarray,
) -> tuple[int, int, int, int, int]:
    """Return the numbers of keys, entries, bytes of text and listed codes, and the problems found."""
    _make_room(found, keyed, starts_empty, len(plan.grid_singles) > 0, len(entries))
    distinct.add_text(found, grid, plan.grid_singles, entries)
    for i in range(len(bounds)):
        if plan.grid_words[i, 1]:
            distinct.add_words(found, grid, plan.grid_words[i:], plan.has_lists, entries, bounds[i])
    key_cells(found, plan.kinds, plan.seeds, plan.quantities, keyed)
    return _list_codes(found, keyed, plan, entries, bounds, offsets, codes, values)


code_few_rows = kernel(code_rows)
"""The same in one call, since for a few rows the calls would take longer than the work."""
