"""Crosses, made by arithmetic on keys.

A signal crossed with itself gives each unordered pair once, squares included.
"""

from typing import Any, NamedTuple

import numpy as np

from trenches.features.rows import Features
from trenches.features.schema import Schema
from trenches.jit import inline, kernel
from trenches.jit.hashing import combine
from trenches.jit.memory import pooled

NO_PART = -1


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

    def lengths(self, base: Features) -> np.ndarray:
        """How many features each row has after crossing, as floats, which cannot overflow."""
        out = np.empty(base.rows)
        _count(self, base, np.empty(len(self.shown)), out)
        return out

    def apply(self, base: Features, size: int) -> tuple[Features, np.ndarray]:
        """The crossed rows, and for each feature the places in `base` of its parts."""
        out = Features.empty(base.rows, size, valued=base.values is not None, traced=False)
        parents = pooled((size, 3), np.int32)
        links = np.empty(np.diff(base.offsets).max(initial=0), np.int64)
        _cross(self, base, base.values, np.empty(len(self.shown), np.int64), links, out, parents)
        return out, parents


@kernel
def _count(crosser: Crosser, base: Features, counts: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        for signal in range(len(counts)):
            counts[signal] = 0
        out[row] = 0
        for i in range(base.offsets[row], base.offsets[row + 1]):
            counts[base.signals[i]] += 1
            out[row] += crosser.shown[base.signals[i]]
        for cross in range(len(crosser.parts)):
            a, b, c = crosser.parts[cross, 0], crosser.parts[cross, 1], crosser.parts[cross, 2]
            size = counts[a] * (counts[b] + (a == b)) / (1 + (a == b))
            if c != NO_PART:
                repeats = (a == c) + (b == c)
                size = size * (counts[c] + repeats) / (1 + repeats)
            out[row] += size


@inline
def _crossed_key(keys: np.ndarray, parts: Any, i: int, j: int, k: int) -> np.uint64:
    """Parts from one signal go in the order of their keys, so their order in the row is lost."""
    first, second = keys[i], keys[j]
    if parts[0] == parts[1]:
        first, second = min(first, second), max(first, second)
    if k == NO_PART:
        return combine(first, second)
    third = keys[k]
    if parts[1] == parts[2]:
        second, third = min(second, third), max(second, third)
        if parts[0] == parts[1]:
            first, second = min(first, second), max(first, second)
    return combine(combine(first, second), third)


@kernel
def _cross(
    crosser: Crosser,
    base: Features,
    values: np.ndarray | None,
    heads: np.ndarray,
    links: np.ndarray,
    out: Features,
    parents: np.ndarray,
) -> None:
    at = 0

    def add(key: np.uint64, signal: int, i: int, j: int, k: int, at: int) -> int:
        out.keys[at], out.signals[at] = key, signal
        parents[at, 0], parents[at, 1], parents[at, 2] = i, j, k
        return at + 1

    for row in range(len(base.offsets) - 1):
        start, stop = base.offsets[row], base.offsets[row + 1]
        # Chain the row's features by signal: `heads` has the first of each, `links` the next.
        for signal in range(len(heads)):
            heads[signal] = NO_PART
        for i in range(stop - 1, start - 1, -1):
            links[i - start], heads[base.signals[i]] = heads[base.signals[i]], i
        for i in range(start, stop):
            if crosser.shown[base.signals[i]]:
                at = add(base.keys[i], base.signals[i], i, NO_PART, NO_PART, at)
        for cross in range(len(crosser.parts)):
            parts = crosser.parts[cross, 0], crosser.parts[cross, 1], crosser.parts[cross, 2]
            is_triple = parts[2] != NO_PART
            i = heads[parts[0]] if not is_triple or heads[parts[2]] != NO_PART else NO_PART
            while i != NO_PART:
                j = i if parts[0] == parts[1] else heads[parts[1]]
                while j != NO_PART:
                    k = NO_PART if not is_triple else j if parts[1] == parts[2] else heads[parts[2]]
                    while True:
                        key = _crossed_key(base.keys, parts, i, j, k)
                        at = add(key, len(heads) + cross, i, j, k, at)
                        if not is_triple or (k := links[k - start]) == NO_PART:
                            break
                    j = links[j - start]
                i = links[i - start]
        out.offsets[row + 1] = at
    if values is not None:
        for i in range(at):
            out.values[i] = values[parents[i, 0]]
            for part in range(1, 3):
                out.values[i] *= 1.0 if parents[i, part] == NO_PART else values[parents[i, part]]
