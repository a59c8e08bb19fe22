"""The one loop that turns a cell into a feature's key. It runs once for each distinct cell."""

import math

import numpy as np
from numpy import uint64

from trenches import limits
from trenches.cells.cell_kernels import number_in
from trenches.cells.dictionary import BASE, COUNT, clear, code_of
from trenches.cells.distinct import CODES, INTERCEPT_CODE, PROBLEMS, CellKeys, DistinctCells
from trenches.jit import inline, kernel
from trenches.jit.machine import as_read_only, signed, unsigned
from trenches.keys import canonical, feature_keys
from trenches.keys.hashing import unmix

# How a column is taken. The first two are categories in a column of numbers, where NA is missing.
INTEGER_CATEGORY, NUMBER_CATEGORY, CATEGORY, WORDS, BUCKET, NUMERIC = range(6)

# What may be wrong with a cell, as bits.
FRACTION, INEXACT, HUGE, NO_NUMBER = 1, 2, 4, 8

_CELLS_OF_NEXT_COLUMN = 1024


@inline
def _category(
    kind: int, seed: uint64, text: np.ndarray, start: int, stop: int
) -> tuple[uint64, int]:
    key, form = canonical.category_key(seed, text, start, stop, kind < CATEGORY)
    if form == canonical.INEXACT and kind != WORDS:
        return key, INEXACT
    return key, FRACTION if form == canonical.FRACTION and kind == INTEGER_CATEGORY else 0


@inline
def _quantity(kind: int, seed: uint64, number: float, per_octave: int) -> tuple[uint64, int]:
    problem = NO_NUMBER if abs(number) > limits.VALUE else 0
    if math.isnan(number) or (kind == NUMERIC and number == 0):
        return feature_keys.MISSING, 0
    if kind == BUCKET:
        return feature_keys.bucket_key(seed, number, per_octave), problem
    return feature_keys.numeric_key(seed), problem or HUGE * (abs(number) >= limits.HUGE_NUMBER)


@kernel
def key_cells(
    distinct: DistinctCells, kinds: np.ndarray, seeds: np.ndarray, per_octave: int, out: CellKeys
) -> None:
    """Give a feature to each entry that has none yet, then clear the dictionary for other columns.

    `kinds` and `seeds` are by signal.
    """
    dictionary, codes, (size, problems) = distinct.dictionary, out.codes, out.totals
    text = as_read_only(distinct.text)
    first, end = (
        unsigned(max(dictionary.sizes[BASE], INTERCEPT_CODE) + 1),
        unsigned(dictionary.sizes[COUNT]),
    )
    for entry in range(first, end):
        codes[entry] = 0
    for entry in range(first, end):
        start, stop = signed(distinct.ends[entry]), signed(distinct.ends[entry + uint64(1)])
        signal = distinct.signals[entry]
        kind, seed = signed(kinds[signal]), seeds[signal]
        if kind < BUCKET:
            key, problem = _category(kind, seed, text, start, stop)
        else:
            if start < stop:
                distinct.numbers[entry] = number_in(text, start, stop)
            key, problem = _quantity(kind, seed, distinct.numbers[entry], per_octave)
        out.problems[entry], problems = problem, problems | problem
        if key == feature_keys.MISSING:
            continue
        # A cell in canonical form is in the dictionary under its key already. The others meet there.
        owner = entry
        if unmix(key) != dictionary.hashes[entry]:
            found, is_new = code_of(dictionary, unmix(key))
            owner = unsigned(found)
            codes[owner] = 0 if is_new else codes[owner]
        if not codes[owner]:
            code = codes[owner] = unsigned(size)
            out.keys[code], out.signals[code], out.entries[code] = key, signal, entry
            size += 1
        codes[entry] = codes[owner]
    out.totals[CODES], out.totals[PROBLEMS], dictionary.sizes[COUNT] = size, problems, end
    clear(dictionary, min(signed(end - first), _CELLS_OF_NEXT_COLUMN))
