"""Loops over the cells of a column of text, which read numbers and labels and write names."""

import math

import numpy as np

from trenches.jit import inline, kernel
from trenches.jit.machine import load_byte
from trenches.jit.text import MINUS, PLUS, POINT, ZERO, Grid, copy_bytes, trimmed, word
from trenches.keys import canonical
from trenches.keys.numbers import lower_word, parse_number

# The types of cell, from which a column's kind is inferred.
EMPTY, NULL_WORD, INTEGER, FRACTION, BARE_EXPONENT, TEXT = range(6)
NOT_A_NUMBER = math.inf

BOOLEANS = ("false", "true"), ("0", "1"), ("no", "yes"), ("f", "t"), ("n", "y")

_FALSES, _TRUES = (tuple(map(word, each)) for each in zip(*BOOLEANS, strict=True))
_CLICKS, _NON_CLICKS = (word("true"), word("yes")), (word("false"), word("no"))
_EXPONENT = ord("e")


@kernel
def mark_inexact(grid: Grid, column: int, out: np.ndarray) -> None:
    for row in range(len(out)):
        start, stop = grid.span(row, column)
        out[row] = canonical.classify(grid.data, start, stop, False)[0] == canonical.INEXACT


@inline
def number_in(data: np.ndarray, start: int, stop: int) -> float:
    """Return a cell's number: NaN if it is missing, and NOT_A_NUMBER for any other text."""
    start, stop = trimmed(data, start, stop)
    number, is_number = parse_number(data, start, stop)
    if is_number:
        return number
    if start == stop or canonical.is_null_word(data, start, stop):
        return math.nan
    lower = lower_word(data, start, stop)  # As text, a boolean is what it is in a typed column.
    return 1.0 if lower == _TRUES[0] else 0.0 if lower == _FALSES[0] else NOT_A_NUMBER


@kernel
def parse_numbers(grid: Grid, column: int, out: np.ndarray) -> None:
    for row in range(len(out)):
        start, stop = grid.span(row, column)
        grid.fetch_ahead(row, column)
        out[row] = number_in(grid.data, start, stop)


@kernel
def parse_fractions(grid: Grid, column: int, out: np.ndarray) -> None:
    """Give NaN for every cell but a fraction."""
    for row in range(len(out)):
        start, stop = grid.span(row, column)
        is_fraction = canonical.classify(grid.data, start, stop, False)[0] == canonical.FRACTION
        out[row] = number_in(grid.data, start, stop) if is_fraction else math.nan


@inline
def parse_label(data: np.ndarray, start: int, stop: int) -> float:
    """Return 1 for a click, 0 for a non-click, and NaN for any other text."""
    if stop - start == 1 and load_byte(data, start) | 1 == ZERO + 1:
        return float(load_byte(data, start) & 1)
    if stop - start == 2 and load_byte(data, start) == MINUS and data[start + 1] == ZERO + 1:
        return 0.0
    number, is_number = parse_number(data, start, stop)
    if is_number:
        return max(number, 0.0) + 0.0 if abs(number) == 1 or number == 0 else math.nan
    lower = lower_word(data, start, stop)
    return 1.0 if lower in _CLICKS else 0.0 if lower in _NON_CLICKS else math.nan


@inline
def boolean_in(data: np.ndarray, start: int, stop: int) -> int:
    """Return 0 or 1 for a cell whose canonical text is one of BOOLEANS in any case, and else -1."""
    _, start, stop, _ = canonical.classify(data, start, stop, False)
    lower = lower_word(data, start, stop)
    return 1 if lower in _TRUES else 0 if lower in _FALSES else -1


@kernel
def parse_labels(grid: Grid, column: int, out: np.ndarray) -> None:
    for row in range(len(out)):
        start, stop = grid.span(row, column)
        start, stop = trimmed(grid.data, start, stop)
        grid.fetch_ahead(row, column)
        out[row] = parse_label(grid.data, start, stop)


@kernel
def survey_cells(grid: Grid, column: int, out: np.ndarray) -> None:
    for row in range(len(out)):
        start, stop = grid.span(row, column)
        start, stop = trimmed(grid.data, start, stop)
        number, is_number = parse_number(grid.data, start, stop)
        has_exponent = is_plainly_number = False
        for at in range(start + 1, stop):
            has_exponent |= load_byte(grid.data, at) | 32 == _EXPONENT
            is_plainly_number |= PLUS <= load_byte(grid.data, at) <= POINT
        if start == stop or (is_number and math.isnan(number)):
            out[row] = EMPTY
        elif not is_number:
            out[row] = NULL_WORD if canonical.is_null_word(grid.data, start, stop) else TEXT
        elif has_exponent and not is_plainly_number:
            out[row] = BARE_EXPONENT  # 12e3 is as likely a hexadecimal id.
        elif math.isinf(number) and (is_plainly_number or stop - start < 10):
            out[row] = FRACTION
        else:
            out[row] = INTEGER if number == np.floor(number) else FRACTION


@kernel
def write_names(
    grid: Grid, column: int, prefixes: Grid, out: np.ndarray, offsets: np.ndarray
) -> int:
    """Write each row's prefix, if there are any, and then the canonical text of its cell.

    If `out` is empty, it only returns how many bytes that may take.
    """
    size = 0
    for row in range(len(grid.firsts)):
        first, last = prefixes.span(row, 0) if len(prefixes.firsts) else (0, 0)
        start, stop = grid.span(row, column)
        size += last - first + stop - start + canonical.MOST_ADDED_BYTES
        if len(out):
            at = copy_bytes(prefixes.data, first, last, out, offsets[row])
            offsets[row + 1] = canonical.write_canonical(grid.data, start, stop, out, at)
    return size
