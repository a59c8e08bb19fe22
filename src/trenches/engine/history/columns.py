"""The columns that the history follows, and each row's cell in them."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import uint64

from trenches.features.cells.bucket_numbers import KeyedBuckets, numbers_of
from trenches.features.cells.rows import FeatureRows
from trenches.features.schema.schema import BUCKET, NUMERIC, WORDS, Column, Schema
from trenches.features.schema.signals import field_seeds
from trenches.jit import kernel
from trenches.jit.machine import unsigned
from trenches.keys.feature_keys import USUAL_PER_OCTAVE
from trenches.settings import Settings

MOST_COLUMNS = 256
NO_NUMBER = -(2**15)
NUMERIC_PER_OCTAVE = 16
"""How finely the trees see a numeric column. Its bucket numbers then just fit in 16 bits."""


class Cells(NamedTuple):
    """By row and column."""

    keys: np.ndarray
    """An empty cell is a value like any other, and has its column's seed."""
    codes: np.ndarray
    """In 16 bits: a quantity's number, which rises with it, and for a category a hash."""
    places: np.ndarray
    """Among the rows' features, or -1."""

    def take(self, rows: np.ndarray) -> "Cells":
        return Cells(*(each[rows] for each in self))


def countable_seeds(schema: Schema, variants: Sequence[Settings]) -> np.ndarray:
    """Return the seed of each signal that is a column of single values, and 0 for any other.

    Only a column that all the variants have among their `fields` counts.
    """
    seeds = np.minimum.reduce([field_seeds(schema, each) for each in variants])
    for signal, column in enumerate(schema.columns, 1):
        if column.kind == WORDS or column.has_items:
            seeds[signal] = 0
    return seeds


def bucket_divisor(per_octave: int | None) -> int:
    """Return what bucket numbers are divided by, so that they fit in 16 bits."""
    return max(1, (per_octave or USUAL_PER_OCTAVE) // 8)


@dataclasses.dataclass(frozen=True)
class Columns:
    """Some columns of one schema."""

    seeds: tuple[int, ...]
    schema: Schema
    per_octave: int | None

    @functools.cached_property
    def signals(self) -> list[int]:
        signals = {int(column.seed): n for n, column in enumerate(self.schema.columns, 1)}
        return [signals[seed] for seed in self.seeds]

    @functools.cached_property
    def columns(self) -> list[Column]:
        return [self.schema.columns[signal - 1] for signal in self.signals]

    @functools.cached_property
    def quantities(self) -> list[int]:
        return [n for n, column in enumerate(self.columns) if column.kind in (BUCKET, NUMERIC)]

    @functools.cached_property
    def _of_signals(self) -> np.ndarray:
        numbers = np.full(len(self.schema.signal_names), -1, np.int32)
        numbers[self.signals] = np.arange(len(self.signals))
        return numbers

    def cells(self, features: FeatureRows) -> Cells:
        shape = features.rows, len(self.seeds)
        keys, places = np.empty(shape, uint64), np.full(shape, -1, np.int32)
        _gather(features, self._of_signals, np.array(self.seeds, uint64), keys, places)
        codes = (keys >> uint64(48)).astype(np.int16)
        for n in self.quantities:
            rows, column = np.flatnonzero(places[:, n] >= 0), self.columns[n]
            codes[:, n] = NO_NUMBER
            if column.kind == BUCKET:
                buckets = KeyedBuckets.of(column.seed, column.edges, self.per_octave)
                numbers = buckets.numbers[buckets.places(keys[rows, n])]
                codes[rows, n] = numbers / bucket_divisor(self.per_octave)
            elif len(rows):
                values = features.all_values[places[rows, n]]
                codes[rows, n] = numbers_of(values, NUMERIC_PER_OCTAVE, ())
        return Cells(keys, codes, places)

    def cells_with(self, features: FeatureRows, context: FeatureRows | None) -> Cells:
        """Return the cells of rows that also hold the one row of `context`."""
        cells = self.cells(features)
        if context:
            shared = self.cells(context)
            given = np.flatnonzero(shared.places[0] >= 0)
            cells.keys[:, given], cells.codes[:, given] = (
                shared.keys[0, given],
                shared.codes[0, given],
            )
        return cells


@kernel
def _gather(
    features: FeatureRows,
    columns: np.ndarray,
    seeds: np.ndarray,
    keys: np.ndarray,
    places: np.ndarray,
) -> None:
    """The several features of a namespace make one value together."""
    for row in range(unsigned(len(keys))):
        for column in range(unsigned(len(seeds))):
            keys[row, column] = seeds[column]
        for i in range(
            unsigned(features.offsets[row]), unsigned(features.offsets[row + uint64(1)])
        ):
            if columns[features.signals[i]] >= 0:
                column = unsigned(columns[features.signals[i]])
                earlier = keys[row, column] if places[row, column] >= 0 else uint64(0)
                keys[row, column], places[row, column] = earlier ^ features.keys[i], i
