"""Rows of features as everything after reading takes them: distinct keys, and codes into them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trenches.cells.dictionary import numbered
from trenches.jit import kernel
from trenches.jit.memory import pooled
from trenches.keys.feature_keys import MISSING

ABSENT = np.empty(0)
"""Stands for an array that is not needed. Unlike None, it does not make a kernel compile again."""

FeatureNames = Callable[[np.ndarray], pa.Array]
"""Returns the names of the features that have some codes."""


class CodedRows(NamedTuple):
    """Row r has the features `codes[offsets[r] : offsets[r + 1]]`, each of them once."""

    offsets: np.ndarray
    codes: np.ndarray
    values: np.ndarray
    """One for each of the `codes`, or ABSENT if all are 1."""
    keys: np.ndarray
    """By code. Each is there once. A code that no row has, such as 0, has the key MISSING."""
    signals: np.ndarray
    """By code: the feature's column or cross, as `Schema.signal_names` numbers them."""

    @property
    def rows(self) -> int:
        return len(self.offsets) - 1

    @property
    def all_values(self) -> np.ndarray:
        return self.values if len(self.values) else np.ones(len(self.codes))

    def rows_of(self, places: np.ndarray) -> np.ndarray:
        """Return the row of each of some places in `codes`."""
        return np.searchsorted(self.offsets, places, side="right") - 1

    def has_any(self, places: np.ndarray) -> np.ndarray:
        """Return whether each row holds one of some places in `codes`."""
        return np.bincount(self.rows_of(places), minlength=self.rows) > 0

    def take(self, rows: np.ndarray) -> "CodedRows":
        """Return some rows. The keys that only other rows have become MISSING."""
        starts, lengths = self.offsets[rows], self.offsets[rows + 1] - self.offsets[rows]
        offsets = np.concatenate([[0], lengths.cumsum()])
        places = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
        codes, keys = self.codes[places], np.zeros_like(self.keys)
        keys[codes] = self.keys[codes]
        values = self.values[places] if len(self.values) else ABSENT
        return CodedRows(offsets, codes, values, keys, self.signals)

    def with_keys(self, keys: np.ndarray) -> "CodedRows":
        """Return the rows with another key for each code. Features that now share one are merged."""
        codes, distinct, firsts = numbered(keys)
        offsets, values = self.offsets.copy(), self.all_values.copy()
        return CodedRows(
            offsets, codes[self.codes], values, distinct, self.signals[firsts]
        ).merged()

    def merged(self) -> "CodedRows":
        """Return the rows with repeated features summed, and zeros dropped. It works in place."""
        lasts = pooled(len(self.keys), np.int32)
        lasts.fill(-1)
        if not len(self.values) and not _has_repeats(self, lasts):
            return self
        rows, is_used = self._replace(values=self.all_values), np.zeros(len(self.keys), bool)
        lasts.fill(-1)
        size = _merge_repeats(rows, lasts, is_used)
        self.keys[~is_used] = MISSING
        return rows._replace(codes=rows.codes[:size], values=rows.values[:size])


@kernel
def _has_repeats(rows: CodedRows, last_rows: np.ndarray) -> bool:
    found = False
    for row in range(len(rows.offsets) - 1):
        for code in rows.codes[rows.offsets[row] : rows.offsets[row + 1]]:
            found |= last_rows[code] == row
            last_rows[code] = row
    return found


@kernel
def _merge_repeats(rows: CodedRows, last_places: np.ndarray, is_used: np.ndarray) -> int:
    codes, values, size, start, summed = rows.codes, rows.values, 0, 0, 0
    for row in range(len(rows.offsets) - 1):
        # First sum the repeats in a stretch that starts at `size`, then drop what came to zero.
        stop, end = rows.offsets[row + 1], size
        for i in range(start, stop):
            if last_places[codes[i]] >= summed:
                values[size + last_places[codes[i]] - summed] += values[i]
            elif codes[i] and values[i]:
                last_places[codes[i]] = summed + end - size
                codes[end], values[end] = codes[i], values[i]
                end += 1
        summed += end - size
        for i in range(size, end):
            if values[i]:
                codes[size], values[size], is_used[codes[i]] = codes[i], values[i], True
                size += 1
        rows.offsets[row + 1], start = size, stop
    return size
