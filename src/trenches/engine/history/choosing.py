"""Chooses the pairs and triples of columns to count, by what the frozen blend got wrong.

Rows that share a value worth counting have errors of the same sign. So a combination's evidence is
the sum, over its values, of the products of different rows' errors. By chance that is near 0.
"""

import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy import uint64

from trenches.engine.history.counts import Combination
from trenches.engine.history.sample import Rows
from trenches.jit import kernel
from trenches.jit.machine import unsigned
from trenches.keys.hashing import GOLDEN

MOST_PAIRS, MOST_TRIPLES = 32, 4
_MOST_ROWS, _SLOT_BITS = 2**17, 17
_ROWS_SCREENED, _SHORTLISTED = 2**14, 3
"""All combinations are tried on so many rows, and this many for each place on the others too."""
_MOST_COLUMNS_IN_PAIRS, _MOST_COLUMNS_IN_TRIPLES = 40, 16
_PAIRS_EXTENDED = 8
# In standard errors. Many triples are tried, so chance reaches further among them.
_SURE_PAIR, _SURE_TRIPLE = 2.0, 5.0
_WORTH_OF_COUNTS = 4.0
"""A combination that is counted already has its past, so a new one must be this much better."""


class Evidence(NamedTuple):
    gain: float
    error: float


def chosen(
    rows: Rows, columns: Sequence[int], counted: Collection[Combination]
) -> list[Combination]:
    """Return the pairs and triples of some columns that are worth counting from now on."""
    width = 1 + max(columns, default=0)
    screen, judge = (
        _Judge(rows.take(slice(-n, None)), width) for n in (_ROWS_SCREENED, _MOST_ROWS)
    )
    strongest = sorted(columns, key=lambda column: -judge[column,].gain)[:_MOST_COLUMNS_IN_PAIRS]

    def best(tried: Iterable[Combination], size: int, most: int) -> list[Combination]:
        shortlist = sorted(set(tried), key=lambda each: (-_own_gain(screen, each), each))
        shortlist = shortlist[: _SHORTLISTED * most] + [c for c in counted if len(c) == size]
        worth = {each: _worth(judge, each, each in counted) for each in sorted(shortlist)}
        return sorted((each for each in worth if worth[each] > 0), key=lambda c: -worth[c])[:most]

    pairs = best(itertools.combinations(sorted(strongest), 2), 2, MOST_PAIRS)
    triples: list[Combination] = []
    triples += itertools.combinations(sorted(strongest[:_MOST_COLUMNS_IN_TRIPLES]), 3)
    for pair in pairs[:_PAIRS_EXTENDED]:
        triples += (tuple(sorted([*pair, other])) for other in strongest if other not in pair)
    return sorted(pairs) + sorted(best(triples, 3, MOST_TRIPLES))


def _own_gain(judge: "_Judge", combination: Combination) -> float:
    """Return the gain. That of a triple is what it has beyond its pairs."""
    gain = judge[combination].gain
    if len(combination) == 3 and gain > 0:
        gain -= sum(max(0, judge[pair].gain) for pair in itertools.combinations(combination, 2))
    return gain


def _worth(judge: "_Judge", combination: Combination, is_counted: bool) -> float:
    """Return the gain if it is beyond chance, and else 0."""
    gain = _own_gain(judge, combination) * (_WORTH_OF_COUNTS if is_counted else 1)
    sure = _SURE_PAIR if len(combination) == 2 else _SURE_TRIPLE
    return gain if gain > sure * judge[combination].error else 0


class _Judge(dict[Combination, Evidence]):
    """Works out each combination's evidence once."""

    def __init__(self, rows: Rows, columns: int) -> None:
        self._codes = np.ascontiguousarray(rows.inputs[:, :columns].T).view(np.uint16)
        p, weights = 1 / (1 + np.exp(-rows.centred_log_odds())), rows.facts["weight"]
        self._errors, self._slopes = weights * (rows.facts["label"] - p), weights * p * (1 - p)
        self._slots, self._sums = np.empty(len(p), np.uint32), np.zeros((2**_SLOT_BITS, 4))

    def __missing__(self, combination: Combination) -> Evidence:
        columns = np.array(combination)
        found = _evidence(self._codes, columns, self._errors, self._slopes, self._slots, self._sums)
        self[combination] = Evidence(*found)
        return self[combination]


@kernel
def _evidence(
    codes: np.ndarray,
    columns: np.ndarray,
    errors: np.ndarray,
    slopes: np.ndarray,
    slots: np.ndarray,
    sums: np.ndarray,
) -> tuple[float, float]:
    """Values are told apart by a hash. `sums` are zeros, and are left so."""
    for row in range(unsigned(len(errors))):
        value = uint64(0)
        for column in columns:
            value = (value + uint64(codes[unsigned(column), row])) * GOLDEN
        slot = slots[row] = value >> uint64(64 - _SLOT_BITS)
        sums[slot, 0] += errors[row]
        sums[slot, 1] += errors[row] ** 2
        sums[slot, 2] += errors[row] ** 4
        sums[slot, 3] += slopes[row]
    gain = variance = 0.0
    for slot in slots:
        shrunk = 1 / (sums[slot, 3] + 2)
        gain += (sums[slot, 0] ** 2 - sums[slot, 1]) * shrunk
        variance += 2 * (sums[slot, 1] ** 2 - sums[slot, 2]) * shrunk**2
        sums[slot, 0] = sums[slot, 1] = sums[slot, 2] = sums[slot, 3] = 0
    return gain, max(variance, 0.0) ** 0.5
