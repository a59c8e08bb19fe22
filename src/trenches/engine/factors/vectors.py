"""The factor vectors of one variant. A feature's mark in the table says where its vector is among them."""

import copy
import dataclasses
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy import uint64

from trenches import draws
from trenches.engine.factors.pairs import KINDS, Pairs
from trenches.features.cells.rows import FeatureRows
from trenches.jit import kernel
from trenches.jit.lanes import WIDTH
from trenches.jit.machine import prefetch, signed
from trenches.jit.memory import pooled, roomy
from trenches.keys.hashing import combine
from trenches.settings import Settings

_LARGEST_AT_FIRST = 0.05
_VECTORS_MOVED = 2**12
_AHEAD = 64


def _padded(count: int, step: int = WIDTH) -> int:
    return max(step, count + -count % step)


class Assigned(NamedTuple):
    pairs: Pairs
    gained: np.ndarray
    """The places where features got their vectors."""


@dataclasses.dataclass
class Vectors:
    """Vector 0 stays zero, and stands for none. A serving model has no `keys` and no squares."""

    settings: Settings
    min_count: int
    fields: list[int] = dataclasses.field(default_factory=list)
    """The seeds of their columns, in the order that they were first learned."""
    count: int = 1

    def __post_init__(self) -> None:
        self._kind = self.settings.interactions
        self.padded_factors = _padded(self.settings.factors, 4 if self._kind == "ffm" else WIDTH)
        self.keys: np.ndarray = np.zeros(1, uint64)
        self.values: np.ndarray = np.zeros((1, self.length(0)), np.float32)
        self.squares: np.ndarray = np.zeros_like(self.values)
        self.r, self.r_squares = np.zeros((2, 0, 0), np.float32)

    def __getstate__(self) -> dict[str, object]:
        """Leave out the room for more vectors."""
        return vars(self) | {n: vars(self)[n][: self.count] for n in ("keys", "values", "squares")}

    def length(self, fields: int) -> int:
        """Return how many numbers a vector has, with its padding."""
        return _padded(self.padded_factors * (fields if self._kind == "ffm" else 1))

    def bytes_for(self, count: int, fields: int) -> int:
        """Return the memory that so many vectors and fields would take in training."""
        r = _padded(fields) ** 2 if self._kind == "fwfm" else 0
        return 8 * ((count + fields) * self.length(fields) + count + r)

    @property
    def nbytes(self) -> int:
        used = (each[: self.count] for each in (self.keys, self.values, self.squares))
        return sum(each.nbytes for each in (*used, self.r, self.r_squares))

    def add_fields(self, seeds: list[int]) -> None:
        known = len(self.fields)
        self.fields = [*self.fields, *seeds]
        if self._kind == "ffm":
            more = (0, 0), (0, self.length(len(self.fields)) - self.values.shape[1])
            self.values, self.squares = (
                np.pad(each[: self.count], more) for each in (self.values, self.squares)
            )
            self._initialise(1, known)
        elif self._kind == "fwfm":
            wider = 0, _padded(len(self.fields)) - len(self.r)
            self.r, self.r_squares = (
                np.pad(self.r, wider, constant_values=1),
                np.pad(self.r_squares, wider),
            )
            np.fill_diagonal(self.r, 0)

    def drop_fields(self, seeds: Collection[int]) -> None:
        """Take out all that was learned about pairs with some fields."""
        kept = np.flatnonzero([seed not in seeds for seed in self.fields])
        self.fields = [self.fields[number] for number in kept]
        if self._kind == "ffm":
            places = (kept[:, None] * self.padded_factors + np.arange(self.padded_factors)).ravel()
            more = (0, 0), (0, self.length(len(kept)) - len(places))
            self.values, self.squares = (
                np.pad(each[: self.count].take(places, axis=1), more)
                for each in (self.values, self.squares)
            )
        elif self._kind == "fwfm":
            self.r, self.r_squares = self.r[np.ix_(kept, kept)], self.r_squares[np.ix_(kept, kept)]
            self.add_fields([])

    def keep(self, marks: np.ndarray) -> None:
        """Keep only the vectors that the table's `marks` point to, and renumber those."""
        slots, is_kept = np.flatnonzero(marks > 0), np.zeros(self.count, bool)
        is_kept[0] = is_kept[marks[slots]] = True
        marks[slots], kept = (is_kept.cumsum() - 1)[marks[slots]], np.flatnonzero(is_kept)
        for array in self.keys, self.values, self.squares:
            for start in range(0, len(kept), _VECTORS_MOVED):
                moved = array[kept[start : start + _VECTORS_MOVED]]
                array[start : start + len(moved)] = moved
            array[len(kept) : self.count] = 0
        self.count = len(kept)

    def assign(
        self,
        marks: np.ndarray,
        ids: np.ndarray,
        features: FeatureRows,
        fields: np.ndarray,
        weights: np.ndarray,
    ) -> Assigned:
        """Find the features' vectors, and give one to each that rows with a weight show often enough.

        By id, a mark is the place of a vector or, until there is one, minus the sightings. `fields`
        has the number of each signal's field, or -1.
        """
        indices, gained = pooled(len(ids), np.uint32), pooled(len(ids), np.uint32)
        first, own_fields = self.count, pooled(len(ids), np.int32)
        self.count = _assign(
            marks,
            ids,
            features,
            fields,
            weights,
            self.min_count,
            first,
            indices,
            own_fields,
            gained,
        )
        gained = gained[: self.count - first]
        if self.count > len(self.values):
            room = roomy(self.count, self.values[0].nbytes)
            self.keys, self.values, self.squares = (
                _extended(each[:first], room) for each in (self.keys, self.values, self.squares)
            )
        if self.count > first:
            self.keys[first : self.count] = features.keys[gained]
            self._initialise(first, 0)
        return Assigned(self._pairs(indices, own_fields), gained)

    def _initialise(self, first: int, first_field: int) -> None:
        seeds = np.array(self.fields[first_field:] if self._kind == "ffm" else [0], uint64)
        salt, keys = draws.salt_of(self.settings.seed, "factors"), self.keys[first : self.count]
        start, out = first_field * self.padded_factors, self.values[first : self.count]
        _draw_vectors(salt, keys, seeds, self.settings.factors, start, self.padded_factors, out)

    def _pairs(self, indices: np.ndarray, fields: np.ndarray) -> Pairs:
        """Return what the kernels need for a batch."""
        settings, count, length = self.settings, len(self.fields), self.values.shape[1]
        return Pairs(
            KINDS.index(self._kind), self.padded_factors, settings.factor_alpha, settings.factor_beta,
            self.values, self.squares, self.r, self.r_squares, indices, fields,
            np.zeros((count, length), np.float32), np.zeros((count, length), np.float32),
            np.zeros((self.padded_factors, len(self.r)), np.float32),
            np.zeros(count + 1, np.uint32), np.zeros(count, bool),
        )  # fmt: skip

    def for_serving(self) -> "Vectors":
        frozen = copy.copy(self)
        frozen.values, frozen.r = self.values[: self.count].copy(), self.r.copy()
        frozen.keys, frozen.squares, frozen.r_squares = (
            each[:0].copy() for each in (self.keys, self.squares, self.r_squares)
        )
        return frozen


def initial_values(seed: int, key: int, field_seed: int, factors: int) -> np.ndarray:
    """Return the numbers that a vector starts from. `field_seed` is 0, except for a part in `ffm`."""
    out, salt = np.zeros((1, factors), np.float32), draws.salt_of(seed, "factors")
    _draw_vectors(salt, np.array([key], uint64), np.array([field_seed], uint64), factors, 0, 0, out)
    return out[0]


def _extended(array: np.ndarray, rows: int) -> np.ndarray:
    longer = np.zeros((rows, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


@kernel
def _draw_vectors(
    salt: uint64,
    keys: np.ndarray,
    seeds: np.ndarray,
    factors: int,
    start: int,
    step: int,
    out: np.ndarray,
) -> None:
    for i in range(len(keys)):
        for field in range(len(seeds)):
            state = combine(salt ^ keys[i], seeds[field])
            for k in range(factors):
                drawn = signed(combine(state, uint64(k)) >> uint64(11)) * 2.0**-52 - 1
                out[i, start + field * step + k] = _LARGEST_AT_FIRST * drawn


@kernel
def _assign(
    marks: np.ndarray,
    ids: np.ndarray,
    features: FeatureRows,
    fields: np.ndarray,
    weights: np.ndarray,
    min_count: int,
    count: int,
    indices: np.ndarray,
    own_fields: np.ndarray,
    gained: np.ndarray,
) -> int:
    first, (offsets, _, signals, values) = count, features
    for row in range(len(weights)):
        for i in range(uint64(offsets[row]), uint64(offsets[row + 1])):
            prefetch(marks, 4 * signed(ids[min(signed(i) + _AHEAD, len(ids) - 1)]))
            number, own_fields[i] = ids[i], fields[signals[i]]
            is_there = own_fields[i] >= 0 and (not len(values) or values[i] != 0)
            if weights[row] and marks[number] <= 0 and is_there and number:
                marks[number] -= 1
                if -marks[number] >= min_count:
                    marks[number], gained[count - first] = count, i
                    count += 1
            indices[i] = max(marks[number], 0) if is_there else 0
    return count
