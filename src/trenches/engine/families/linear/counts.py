"""What all variants of a table share about a feature: its clicks, non-clicks and sightings."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from trenches.engine.table.probing import ABSENT, fetch_ahead
from trenches.engine.table.table import Field, Layout
from trenches.jit import inline, kernel, methods
from trenches.jit.machine import bits_of_float, float_of_bits, load_word, signed, store_word

_BASE = 1.09
LEVELS = (_BASE ** np.arange(256) - 1) / (_BASE - 1)
"""What each value of an 8-bit Morris counter stands for: up to 39 billion."""

SIGHTINGS: Layout = [("sightings", "<u4")]
_MOST_SIGHTINGS = 2**32 - 1


def layout(precision: str) -> Layout:
    kind = "<u1" if precision == "q2.13" else "<f8"
    return [("non_clicks", kind), ("clicks", kind)]


@inline
def n_of(non_clicks: float, clicks: float) -> float:
    return clicks * non_clicks / max(clicks + non_clicks, 1e-300)


@methods
class ExactCounts(NamedTuple):
    records: np.ndarray
    offset: int

    def total(self, slot: int, label: int) -> float:
        at = slot * self.records.shape[1] + self.offset + 8 * label
        return float_of_bits(load_word(self.records, at))

    def add(self, slot: int, label: int, weight: float, noise: float) -> None:
        at = slot * self.records.shape[1] + self.offset + 8 * label
        store_word(self.records, at, bits_of_float(self.total(slot, label) + weight))


@methods
class MorrisCounts(NamedTuple):
    records: np.ndarray
    offset: int

    def total(self, slot: int, label: int) -> float:
        return LEVELS[self.records[uint64(slot), uint64(self.offset + label)]]

    def add(self, slot: int, label: int, weight: float, noise: float) -> None:
        """Round the sum at random to a level on either side of it, which has no bias."""
        level = signed(self.records[uint64(slot), uint64(self.offset + label)])
        wanted = LEVELS[uint64(level)] + weight
        while level < 254 and LEVELS[uint64(level + 1)] <= wanted:
            level += 1
        if level < 255:
            below, above = LEVELS[uint64(level)], LEVELS[uint64(level + 1)]
            level += noise * (above - below) < wanted - below
        self.records[uint64(slot), uint64(self.offset + label)] = level


@kernel
def count_rows(
    counts: ExactCounts | MorrisCounts,
    offsets: np.ndarray,
    slots: np.ndarray,
    labels: np.ndarray,
    row_weights: np.ndarray,
    noise: np.ndarray | None,
    before: np.ndarray,
    after: np.ndarray,
) -> None:
    """Count each row, and note each of its features' n from before and after it."""
    for row in range(len(labels)):
        label = int(labels[row])
        for i in range(offsets[row], offsets[row + 1]):
            place = uint64(i)
            slot = signed(slots[place])
            other = counts.total(slot, 1 - label)
            before[place] = n_of(counts.total(slot, label), other)
            if slot != ABSENT:
                counts.add(slot, label, row_weights[row], 0.0 if noise is None else noise[place])
            after[place] = n_of(counts.total(slot, label), other)
            fetch_ahead(counts.records, slots, i, 1)


@kernel
def read_n(counts: ExactCounts | MorrisCounts, slots: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(slots)):
        out[i] = n_of(counts.total(signed(slots[i]), 0), counts.total(signed(slots[i]), 1))
        fetch_ahead(counts.records, slots, i, 1)


@kernel
def count_sightings(
    field: Field, offsets: np.ndarray, slots: np.ndarray, row_weights: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(row_weights)):
        for i in range(offsets[row], offsets[row + 1]):
            # The count is the upper half of this word. A key always comes before it.
            at = signed(slots[i]) * field.records.shape[1] + field.offset - 4
            word = load_word(field.records, at)
            if slots[i] != ABSENT and row_weights[row] > 0 and word >> uint64(32) < _MOST_SIGHTINGS:
                word += uint64(1 << 32)
                store_word(field.records, at, word)
            out[i] = word >> uint64(32)
            fetch_ahead(field.records, slots, i, 1)
