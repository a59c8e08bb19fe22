"""Crosses, made by arithmetic on keys.

A signal crossed with itself gives each unordered pair once, squares included.
"""

from typing import Any, NamedTuple

import numpy as np

from trenches.features.rows import Features
from trenches.jit import inline, kernel
from trenches.jit.memory import pooled
from trenches.keys.hashing import combine
from trenches.schema.schema import Schema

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
        links = pooled(len(base.keys), np.int64)
        _cross(self, base, np.empty(len(self.shown), np.int64), links, out, parents)
        if base.values is not None and out.values is not None:
            _multiply(base.values, parents, out.values)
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


@inline
def _add(
    out: Features, parents: np.ndarray, at: int, key: np.uint64, signal: int, parts: Any
) -> int:
    out.keys[at], out.signals[at] = key, signal
    parents[at, 0], parents[at, 1], parents[at, 2] = parts
    return at + 1


@inline
def _add_cross(
    keys: np.ndarray,
    parts: np.ndarray,
    signal: int,
    heads: np.ndarray,
    links: np.ndarray,
    out: Features,
    parents: np.ndarray,
    at: int,
) -> int:
    is_triple = parts[2] != NO_PART
    if heads[parts[1]] == NO_PART or (is_triple and heads[parts[2]] == NO_PART):
        return at
    i = heads[parts[0]]
    while i != NO_PART:
        j = i if parts[0] == parts[1] else heads[parts[1]]
        while j != NO_PART:
            if is_triple:
                k = j if parts[1] == parts[2] else heads[parts[2]]
                while k != NO_PART:
                    at = _add(
                        out, parents, at, _crossed_key(keys, parts, i, j, k), signal, (i, j, k)
                    )
                    k = links[k]
            else:
                key = _crossed_key(keys, parts, i, j, NO_PART)
                at = _add(out, parents, at, key, signal, (i, j, NO_PART))
            j = links[j]
        i = links[i]
    return at


@kernel
def _cross(
    crosser: Crosser,
    base: Features,
    heads: np.ndarray,
    links: np.ndarray,
    out: Features,
    parents: np.ndarray,
) -> None:
    at = 0
    for row in range(len(base.offsets) - 1):
        start, stop = base.offsets[row], base.offsets[row + 1]
        # Chain the row's features by signal: `heads` has the first of each, `links` the next.
        for signal in range(len(heads)):
            heads[signal] = NO_PART
        for i in range(stop - 1, start - 1, -1):
            links[i], heads[base.signals[i]] = heads[base.signals[i]], i
        for i in range(start, stop):
            if crosser.shown[base.signals[i]]:
                at = _add(out, parents, at, base.keys[i], base.signals[i], (i, NO_PART, NO_PART))
        for cross in range(len(crosser.parts)):
            parts, signal = crosser.parts[cross], len(heads) + cross
            at = _add_cross(base.keys, parts, signal, heads, links, out, parents, at)
        out.offsets[row + 1] = at


@kernel
def _multiply(values: np.ndarray, parents: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = values[parents[i, 0]]
        for part in range(1, 3):
            out[i] *= 1.0 if parents[i, part] == NO_PART else values[parents[i, part]]
