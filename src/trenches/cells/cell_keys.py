"""The one loop that turns a cell into a feature's key. It runs once for each distinct cell."""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint64

from trenches import limits
from trenches.cells.cell_kernels import boolean_in, number_in
from trenches.cells.dictionary import BASE, COUNT, clear, code_of
from trenches.cells.distinct import CODES, INTERCEPT_CODE, PROBLEMS, CellKeys, DistinctCells
from trenches.jit import inline, kernel
from trenches.jit.machine import as_read_only, signed, unsigned
from trenches.keys import canonical, feature_keys
from trenches.keys.hashing import unmix

# How a column is taken. The first two are categories in a column of numbers, where NA is missing.
# In the first of them a fraction is a quantity, and gets a bucket.
INTEGER_CATEGORY, NUMBER_CATEGORY, CATEGORY, WORDS, BUCKET, NUMERIC = range(6)

# What may be wrong with a cell, as bits.
INEXACT, HUGE, NO_NUMBER = 1, 2, 4

LARGEST_SCALED = 1000.0
_CELLS_OF_NEXT_COLUMN = 1024


class Quantities(NamedTuple):
    """How numbers and booleans become features. The arrays are by signal."""

    per_octave: int
    edges: np.ndarray
    """Each row rises, and is padded with infinity."""
    scales: np.ndarray
    """0 for none."""
    booleans: np.ndarray
    """The keys of false and of true, or zeros."""


@inline
def _bucket_key(quantities: Quantities, signal: int, seed: uint64, number: float) -> uint64:
    edges, row, below = quantities.edges, unsigned(signal), 0
    if edges.shape[1] and edges[row, 0] < math.inf and number < math.inf:
        for place in range(unsigned(edges.shape[1])):
            below += edges[row, place] <= number
    return feature_keys.bucket_key(seed, number, quantities.per_octave, below)


@inline
def _numeric(seed: uint64, number: float, scale: float) -> tuple[uint64, float, int]:
    """Return a numeric feature's key, value and problem."""
    value = min(max(number / scale, -LARGEST_SCALED), LARGEST_SCALED) if scale else number
    key = feature_keys.numeric_key(seed) if value else feature_keys.MISSING
    return key, value, HUGE * (abs(value) >= limits.HUGE_NUMBER)


@kernel
def key_cells(
    distinct: DistinctCells,
    kinds: np.ndarray,
    seeds: np.ndarray,
    quantities: Quantities,
    out: CellKeys,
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
            key, form = canonical.category_key(seed, text, start, stop, kind < CATEGORY)
            problem = INEXACT if form == canonical.INEXACT and kind != WORDS else 0
            if form == canonical.FRACTION and kind == INTEGER_CATEGORY:
                key = _bucket_key(quantities, signal, seed, number_in(text, start, stop))
            elif quantities.booleans[signal, 0]:
                truth = boolean_in(text, start, stop)
                key = key if truth < 0 else quantities.booleans[signal, truth]
        else:
            number = number_in(text, start, stop) if start < stop else distinct.numbers[entry]
            key, value, problem = feature_keys.MISSING, number, 0
            if kind == BUCKET and not math.isnan(number):
                key = _bucket_key(quantities, signal, seed, number)
            elif not math.isnan(number):
                key, value, problem = _numeric(seed, number, quantities.scales[signal])
            problem = NO_NUMBER if abs(number) > limits.VALUE else problem
            distinct.numbers[entry] = value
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
