"""Rows of features as everything after reading takes them: distinct keys, and codes into them."""

from collections.abc import Callable, Sequence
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


class OtherNamespaces(NamedTuple):
    """The namespaces of sparse rows that the schema takes as one signal, told apart."""

    names: list[str]
    numbers: np.ndarray
    """By code: 1 + the place of its namespace in `names`, or 0 if it has a signal of its own."""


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

    def take(self, rows: np.ndarray) -> tuple["CodedRows", np.ndarray]:
        """Return some rows, with codes of their own, and the code that each of those has here."""
        offsets = np.zeros(len(rows) + 1, np.int64)
        np.cumsum(self.offsets[rows + 1] - self.offsets[rows], out=offsets[1:])
        codes = pooled(offsets[-1], np.uint32)
        values = pooled(len(codes), np.float64) if len(self.values) else ABSENT
        new, old = np.zeros((2, len(self.keys) + 1), np.uint32)
        old = old[: _take_rows(self, rows, codes, values, new, old)]
        return CodedRows(offsets, codes, values, self.keys[old], self.signals[old]), old

    @classmethod
    def joined(cls, parts: Sequence["CodedRows"]) -> tuple["CodedRows", np.ndarray]:
        """Return all the parts' rows, and where each code's key is among the parts' keys in turn."""
        codes, keys, firsts = numbered(np.concatenate([each.keys for each in parts]))
        starts = np.cumsum([0, *(len(each.keys) for each in parts)])
        lengths = np.concatenate([[0], *(np.diff(each.offsets) for each in parts)])
        has_values = any(len(each.values) for each in parts)
        rows = cls(
            lengths.cumsum(),
            np.concatenate([codes[at:][p.codes] for at, p in zip(starts, parts, strict=False)]),
            np.concatenate([each.all_values for each in parts]) if has_values else ABSENT,
            keys,
            np.concatenate([each.signals for each in parts])[firsts],
        )
        return rows, firsts

    def with_context(self, context: "CodedRows", wanted: np.ndarray | None = None) -> "CodedRows":
        """Return the rows, each starting with the one row of `context`, or its `wanted` signals."""
        signals = context.signals[context.codes]
        chosen = np.arange(len(signals)) if wanted is None else np.flatnonzero(wanted[signals])
        added = np.arange(len(chosen))
        offsets = self.offsets + len(chosen) * np.arange(self.rows + 1)
        places, is_own = offsets[:-1, None] + added, np.ones(offsets[-1], bool)
        is_own[places] = False
        codes, values = np.empty(offsets[-1], np.uint32), ABSENT
        codes[is_own], codes[places] = self.codes, len(self.keys) + added
        if len(self.values) or len(context.values):
            values = np.empty(len(codes))
            values[is_own], values[places] = self.all_values, context.all_values[chosen]
        keys = np.concatenate([self.keys, context.keys[context.codes[chosen]]])
        return CodedRows(offsets, codes, values, keys, np.append(self.signals, signals[chosen]))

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
def _take_rows(
    source: CodedRows,
    rows: np.ndarray,
    codes: np.ndarray,
    values: np.ndarray,
    new: np.ndarray,
    old: np.ndarray,
) -> int:
    """Copy rows, numbering their codes from 1 as they come. Return how many codes there are."""
    at, count = np.uint64(0), 1
    for row in rows:
        for i in range(np.uint64(source.offsets[row]), np.uint64(source.offsets[row + 1])):
            code = source.codes[i]
            if code and not new[code]:
                new[code], old[count] = count, code
                count += 1
            codes[at] = new[code]
            if len(values):
                values[at] = source.values[i]
            at += np.uint64(1)
    return count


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
