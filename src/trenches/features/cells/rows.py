"""Rows of features, as everything after reading takes them."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy import uint64

from trenches.jit import inline, kernel
from trenches.jit.machine import unsigned
from trenches.keys.hashing import GOLDEN
from trenches.readers.block import take

ABSENT = np.empty(0)
"""Stands for an array that is not needed. Unlike None, it does not make a kernel compile again."""

FeatureNames = Callable[[np.ndarray], pa.Array]
"""Returns the names of the features at some places in their rows' `keys`."""


class OtherNamespaces(NamedTuple):
    """The namespaces of sparse rows that the schema takes as one signal, told apart."""

    names: list[str]
    numbers: np.ndarray
    """For each feature: 1 + the place of its namespace in `names`, or 0 if it has its own signal."""


class FeatureRows(NamedTuple):
    """Row r has the features `keys[offsets[r] : offsets[r + 1]]`, each of them once."""

    offsets: np.ndarray
    keys: np.ndarray
    signals: np.ndarray
    """For each of the `keys`: its column or cross, as `Schema.signal_names` numbers them."""
    values: np.ndarray
    """One for each of the `keys`, or ABSENT if all are 1."""

    @property
    def rows(self) -> int:
        return len(self.offsets) - 1

    @property
    def all_values(self) -> np.ndarray:
        return self.values if len(self.values) else np.ones(len(self.keys))

    def rows_of(self, places: np.ndarray) -> np.ndarray:
        """Return the row of each of some places in `keys`."""
        return np.searchsorted(self.offsets, places, side="right") - 1

    def has_any(self, places: np.ndarray) -> np.ndarray:
        """Return whether each row holds one of some places in `keys`."""
        return np.bincount(self.rows_of(places), minlength=self.rows) > 0

    def at(self, places: np.ndarray | slice, offsets: np.ndarray) -> "FeatureRows":
        """Return the features at some places, in rows that have these offsets."""
        values = self.values[places] if len(self.values) else ABSENT
        return FeatureRows(offsets, self.keys[places], self.signals[places], values)

    def take(self, rows: np.ndarray) -> tuple["FeatureRows", np.ndarray]:
        """Return some rows, and the place that each of their features has here."""
        lengths = self.offsets[rows + 1] - self.offsets[rows]
        offsets = np.append(0, lengths.cumsum())
        places = np.repeat(self.offsets[rows] - offsets[:-1], lengths) + np.arange(offsets[-1])
        return self.at(places, offsets), places

    def part(self, start: int, stop: int) -> "FeatureRows":
        """Return a view of a range of the rows."""
        offsets = self.offsets[start : stop + 1]
        return self.at(slice(offsets[0], offsets[-1]), offsets - offsets[0])

    def only(self, places: np.ndarray) -> "FeatureRows":
        """Return the same rows with just the features at some rising places."""
        return self.at(places, np.searchsorted(places, self.offsets))

    @classmethod
    def joined(cls, parts: Sequence["FeatureRows"]) -> "FeatureRows":
        lengths = np.concatenate([[0], *(np.diff(each.offsets) for each in parts)])
        has_values = any(len(each.values) for each in parts)
        return cls(
            lengths.cumsum(),
            np.concatenate([each.keys for each in parts]),
            np.concatenate([each.signals for each in parts]),
            np.concatenate([each.all_values for each in parts]) if has_values else ABSENT,
        )

    def with_context(self, context: "FeatureRows") -> "FeatureRows":
        """Return the rows, each starting with the one row of `context`."""
        size = len(context.keys)
        offsets = self.offsets + size * np.arange(self.rows + 1)
        shared, is_own = offsets[:-1, None] + np.arange(size), np.ones(offsets[-1], bool)
        is_own[shared] = False
        places = np.empty(offsets[-1], np.int64)
        places[shared], places[is_own] = np.arange(size), np.arange(size, size + len(self.keys))
        return FeatureRows.joined([context, self]).at(places, offsets)

    def with_added(
        self, rows: np.ndarray, keys: np.ndarray, signal: int
    ) -> tuple["FeatureRows", np.ndarray]:
        """Return the rows with one more feature in some, and each feature's old place, or -1."""
        ends = self.offsets[rows + 1]
        added = FeatureRows(
            self.offsets + np.searchsorted(rows, np.arange(self.rows + 1)),
            np.insert(self.keys, ends, keys),
            np.insert(self.signals, ends, signal),
            np.insert(self.values, ends, 1) if len(self.values) else ABSENT,
        )
        return added, np.insert(np.arange(len(self.keys)), ends, -1)

    def merged(self) -> tuple["FeatureRows", np.ndarray | None]:
        """Return the rows with repeats summed, and without the key 0 or the value 0.

        If that changes them, the second result has the place that each feature had before.
        """
        longest = int(np.diff(self.offsets).max(initial=0)) if self.rows > 1 else len(self.keys)
        slots = max(2 * longest + 1, min(len(self.keys), 4096))
        lasts = np.full(1 << slots.bit_length(), -1, np.int32)
        if not _needs_merging(self, lasts):
            return self, None
        lasts.fill(-1)
        values = np.array(self.all_values)
        _sum_repeats(self._replace(values=values), lasts)
        kept = np.flatnonzero(values)
        return self._replace(values=values).only(kept), kept


def names_at(names: FeatureNames, places: np.ndarray | None) -> FeatureNames:
    """Return the names of features that were taken from some places, or that did not move."""
    return names if places is None else lambda own: names(places[own])


def joined_names(names: Sequence[FeatureNames], parts: Sequence[FeatureRows]) -> FeatureNames:
    """Return the names for `FeatureRows.joined`."""
    starts = np.cumsum([0, *(len(each.keys) for each in parts)])

    def named(places: np.ndarray) -> pa.Array:
        owners = np.searchsorted(starts, places, "right") - 1
        return in_groups(owners, lambda n, own: names[n](places[own] - starts[n]))

    return named


def in_groups(groups: np.ndarray, texts_of: Callable[[int, np.ndarray], pa.Array]) -> pa.Array:
    """Return a text for each item. `texts_of` is asked once for each group and its items."""
    order = np.argsort(groups, kind="stable")
    ends = [0, *(np.flatnonzero(np.diff(groups[order])) + 1).tolist(), len(order)]
    pieces = [order[start:stop] for start, stop in itertools.pairwise(ends) if start < stop]
    texts = [texts_of(int(groups[own[0]]), own) for own in pieces]
    if len(texts) == 1:
        return texts[0]
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return take(pa.concat_arrays(texts or [pa.nulls(0, pa.string())]), places)


@inline
def _earlier_place(keys: np.ndarray, lasts: np.ndarray, row_start: int, place: int) -> int:
    """Return where the row has had a place's key before, or -1. `lasts` is a hash table of places."""
    mask = unsigned(len(lasts) - 1)
    slot = keys[unsigned(place)] * GOLDEN >> uint64(32) & mask
    while lasts[slot] >= row_start:
        if keys[unsigned(lasts[slot])] == keys[unsigned(place)]:
            return lasts[slot]
        slot = (slot + uint64(1)) & mask
    lasts[slot] = place
    return -1


@kernel
def _needs_merging(rows: FeatureRows, lasts: np.ndarray) -> bool:
    offsets, keys, _, values = rows
    for value in values:
        if not value:
            return True
    for row in range(len(offsets) - 1):
        for place in range(offsets[row], offsets[row + 1]):
            if not keys[unsigned(place)] or _earlier_place(keys, lasts, offsets[row], place) >= 0:
                return True
    return False


@kernel
def _sum_repeats(rows: FeatureRows, lasts: np.ndarray) -> None:
    """Move the value of each repeat to the first of its row, and give the key 0 the value 0."""
    offsets, keys, _, values = rows
    for row in range(len(offsets) - 1):
        for place in range(offsets[row], offsets[row + 1]):
            if not keys[place] or not values[place]:
                values[place] = 0
                continue
            first = _earlier_place(keys, lasts, offsets[row], place)
            if first >= 0:
                values[first], values[place] = values[first] + values[place], 0
