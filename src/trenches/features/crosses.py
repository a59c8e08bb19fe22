"""Crosses, made by arithmetic on keys.

A signal crossed with itself gives each unordered pair once, squares included.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from trenches.features.cells.rows import ABSENT, FeatureNames, FeatureRows
from trenches.features.schema.schema import Schema
from trenches.jit import inline, kernel
from trenches.jit.memory import pooled
from trenches.keys.hashing import combine
from trenches.readers import compute as pc

NO_PART = -1
_LEFT_OUT = NO_PART, NO_PART, NO_PART


class Crosser(NamedTuple):
    parts: np.ndarray
    """The signals in each cross: three, or two and NO_PART."""
    shown: np.ndarray
    """For each signal before the crosses, whether its own features are kept."""

    @classmethod
    def of(cls, schema: Schema) -> "Crosser":
        parts = np.full((len(schema.crosses), 3), NO_PART)
        for row, cross in zip(parts, schema.crosses, strict=True):
            row[: len(cross)] = np.add(cross, 1)
        return cls(parts, np.array([True, *(column.is_feature for column in schema.columns)]))

    def beside_context(self, is_own: np.ndarray) -> tuple["Crosser", np.ndarray]:
        """Return a crosser for rows that have only the `is_own` signals, and those that it borrows.

        It makes what a context cannot make alone.
        """
        is_made = (is_own[self.parts] & (self.parts != NO_PART)).any(axis=1)
        borrowed = np.isin(np.arange(len(is_own)), self.parts[is_made]) & ~is_own
        return Crosser(
            np.where(is_made[:, None], self.parts, _LEFT_OUT), self.shown & is_own
        ), borrowed

    def only_crosses(self, signal: int | None = None) -> "Crosser":
        """Return a crosser that gives nothing but crosses: all, or those with a part from `signal`."""
        parts = self.parts.copy()
        if signal is not None:
            parts[(parts != signal).all(axis=1)] = _LEFT_OUT
        return Crosser(parts, np.zeros_like(self.shown))

    def applied(self, base: FeatureRows) -> FeatureRows:
        """Return the rows with their crosses, where no names are needed."""
        return self.apply(base, no_names, int(self.lengths(base).sum()))[0]

    def lengths(self, base: FeatureRows) -> np.ndarray:
        """Return how many features each row has after crossing, as floats, which cannot overflow."""
        out = np.empty(base.rows)
        _count(self, base, np.empty(len(self.shown)), out)
        return out

    def apply(
        self, base: FeatureRows, base_names: FeatureNames, size: int
    ) -> tuple[FeatureRows, FeatureNames, np.ndarray]:
        """Return the rows with their crosses, which have `size` features in all, and their names.

        The third result has the places of each feature's parts in `base`, and then NO_PART.
        """
        out = _Crossed(
            pooled(size, np.uint64),
            pooled(size, np.uint16),
            pooled(3 * size, np.int32).reshape(size, 3),
        )
        offsets, links = np.zeros(base.rows + 1, np.int64), pooled(len(base.keys), np.int64)
        _cross(self, base, np.empty(len(self.shown), np.int64), links, offsets, out)
        values = pooled(size, np.float64) if len(base.values) else ABSENT
        if len(values):
            _multiply(base.values, out.parents, values)
        names = functools.partial(_names, base_names, out.parents)
        return FeatureRows(offsets, out.keys, out.signals, values), names, out.parents


class _Crossed(NamedTuple):
    """The key, signal and parts of each feature of each row, after crossing."""

    keys: np.ndarray
    signals: np.ndarray
    parents: np.ndarray
    """The positions of its parts among the features before crossing."""


def no_names(places: np.ndarray) -> pa.Array:
    return pa.nulls(len(places), pa.string())


def _names(base_names: FeatureNames, parents: np.ndarray, places: np.ndarray) -> pa.Array:
    present = parents[places] != NO_PART
    offsets = np.concatenate([[0], present.sum(axis=1).cumsum()]).astype(np.int32)
    parts = base_names(parents[places][present])
    return pc.binary_join(pa.ListArray.from_arrays(offsets, parts), " & ")


@kernel
def _count(crosser: Crosser, base: FeatureRows, counts: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        for signal in range(len(counts)):
            counts[signal] = 0
        out[row] = 0
        for i in range(base.offsets[row], base.offsets[row + 1]):
            counts[base.signals[i]] += 1
            out[row] += crosser.shown[base.signals[i]]
        for cross in range(len(crosser.parts)):
            a, b, c = crosser.parts[cross, 0], crosser.parts[cross, 1], crosser.parts[cross, 2]
            if a == NO_PART:
                continue
            size = counts[a] * (counts[b] + (a == b)) / (1 + (a == b))
            if c != NO_PART:
                repeats = (a == c) + (b == c)
                size = size * (counts[c] + repeats) / (1 + repeats)
            out[row] += size


@inline
def _crossed_key(base: FeatureRows, parts: Any, i: int, j: int, k: int) -> np.uint64:
    """Return the key of a cross. Parts from one signal are sorted, so their order is ignored."""
    first, second = base.keys[i], base.keys[j]
    if parts[0] == parts[1]:
        first, second = min(first, second), max(first, second)
    if k == NO_PART:
        return combine(first, second)
    third = base.keys[k]
    if parts[1] == parts[2]:
        second, third = min(second, third), max(second, third)
        if parts[0] == parts[1]:
            first, second = min(first, second), max(first, second)
    return combine(combine(first, second), third)


@inline
def _add(out: _Crossed, at: int, key: np.uint64, signal: int, parents: Any) -> int:
    out.keys[at], out.signals[at] = key, signal
    out.parents[at, 0], out.parents[at, 1], out.parents[at, 2] = parents
    return at + 1


@inline
def _add_cross(
    base: FeatureRows,
    parts: np.ndarray,
    signal: int,
    heads: np.ndarray,
    links: np.ndarray,
    out: _Crossed,
    at: int,
) -> int:
    is_triple = parts[2] != NO_PART
    if (
        parts[0] == NO_PART
        or heads[parts[1]] == NO_PART
        or (is_triple and heads[parts[2]] == NO_PART)
    ):
        return at
    i = heads[parts[0]]
    while i != NO_PART:
        j = i if parts[0] == parts[1] else heads[parts[1]]
        while j != NO_PART:
            if not is_triple:
                key = _crossed_key(base, parts, i, j, NO_PART)
                at = _add(out, at, key, signal, (i, j, NO_PART))
            else:
                k = j if parts[1] == parts[2] else heads[parts[2]]
                while k != NO_PART:
                    at = _add(out, at, _crossed_key(base, parts, i, j, k), signal, (i, j, k))
                    k = links[k]
            j = links[j]
        i = links[i]
    return at


@kernel
def _cross(
    crosser: Crosser,
    base: FeatureRows,
    heads: np.ndarray,
    links: np.ndarray,
    offsets: np.ndarray,
    out: _Crossed,
) -> None:
    at = 0
    for row in range(len(base.offsets) - 1):
        start, stop = base.offsets[row], base.offsets[row + 1]
        # Chain the row's features by signal: `heads` has the first of each, `links` the next.
        for signal in range(len(heads)):
            heads[signal] = NO_PART
        for i in range(stop - 1, start - 1, -1):
            signal = base.signals[i]
            links[i], heads[signal] = heads[signal], i
        for i in range(start, stop):
            if crosser.shown[base.signals[i]]:
                at = _add(out, at, base.keys[i], base.signals[i], (i, NO_PART, NO_PART))
        for cross in range(len(crosser.parts)):
            at = _add_cross(base, crosser.parts[cross], len(heads) + cross, heads, links, out, at)
        offsets[row + 1] = at


@kernel
def _multiply(values: np.ndarray, parents: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = values[parents[i, 0]]
        for part in range(1, 3):
            out[i] *= 1.0 if parents[i, part] == NO_PART else values[parents[i, part]]
