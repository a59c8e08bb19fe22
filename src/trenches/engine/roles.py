"""What a model has seen of its `position` and `stage` columns, and what it takes for a row without one.

Both are bucketed columns whose weights only add. The stage is also crossed with every other column.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from trenches.engine.family import TrainingBatch
from trenches.features.cells.bucket_numbers import KeyedBuckets
from trenches.features.cells.rows import FeatureRows
from trenches.features.schema.schema import Schema
from trenches.keys.hashing import GOLDEN, mix

Weights = Callable[[np.ndarray], np.ndarray]
"""Returns the linear weights of some keys."""
_LEAST_SHARE_AT_TOP = 0.01
"""Of the commonest position's rows. A rarer position is a stray, and its weight is mostly noise."""


def lacking(features: FeatureRows, signal: int, context: FeatureRows | None = None) -> np.ndarray:
    """Return whether each row is without a feature of a signal, also in its context."""
    if context and (context.signals == signal).any():
        return np.zeros(features.rows, bool)
    return ~features.has_any(np.flatnonzero(features.signals == signal))


def _tops(positions: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the index of the top among rising positions, given their rows by position and moment."""
    placed = rows * (positions >= 0)[:, None]  # A negative position is a code for "unknown".
    most = placed.max(axis=0)
    lowest = (placed >= _LEAST_SHARE_AT_TOP * most).argmax(axis=0)
    return np.where(most > 0, lowest, rows.argmax(axis=0))


@dataclasses.dataclass
class Roles:
    per_octave: int | None
    positions: list[float] = dataclasses.field(default_factory=list)
    """Where each bucket of positions that has been learned starts: from the top down, then strays."""
    position_rows: list[float] = dataclasses.field(default_factory=list)
    """The weight of the rows at each of them."""
    stages: list[list[float]] = dataclasses.field(default_factory=list)
    """The weight of each stage's rows, and of its outcomes."""

    def _buckets(self, schema: Schema, signal: int) -> KeyedBuckets:
        column = schema.columns[signal - 1]
        return KeyedBuckets.of(column.seed, column.edges, self.per_octave)

    def position_keys(self, schema: Schema) -> np.ndarray:
        return self._buckets(schema, schema.position_signal).keys_of(self.positions)

    def stage_keys(self, schema: Schema) -> np.ndarray:
        return self._buckets(schema, schema.stage_signal).keys_of(range(len(self.stages)))

    def _values(
        self, batch: TrainingBatch, signal: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the places, rows and values of a signal's features, in the rows that are learned."""
        places = np.flatnonzero(batch.features.signals == signal)
        rows = batch.features.rows_of(places)
        places, rows = places[batch.weights[rows] > 0], rows[batch.weights[rows] > 0]
        buckets = self._buckets(batch.schema, signal)
        return places, rows, buckets.starts[buckets.places(batch.features.keys[places])]

    def count_stages(self, batch: TrainingBatch) -> None:
        _, rows, stages = self._values(batch, batch.schema.stage_signal)
        self.stages += [
            [0.0, 0.0] for _ in range(len(self.stages), int(stages.max(initial=-1)) + 1)
        ]
        for stage, sums in enumerate(self.stages):
            own = rows[stages == stage]
            sums[0] += float(batch.weights[own].sum())
            sums[1] += float((batch.weights[own] * batch.labels[own]).sum())

    def count_positions(
        self, batch: TrainingBatch, asked: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the top's key as of each of the `asked` rows, or 0, and the places of new positions."""
        places, rows, values = self._values(batch, batch.schema.position_signal)
        found, firsts = np.unique(values, return_index=True)
        new = places[firsts[~np.isin(found, self.positions)]]
        before = dict(zip(self.positions, self.position_rows, strict=True))
        positions = np.union1d(self.positions, found)
        if not len(positions):
            return np.zeros(len(asked), np.uint64), new
        moments = np.append(asked, batch.features.rows)
        sums = np.empty((len(positions), len(moments)))
        for number, position in enumerate(positions.tolist()):
            # Summed row by row, so that the size of the batches changes nothing.
            own = rows[values == position]
            running = np.append(before.get(position, 0.0), batch.weights[own]).cumsum()
            sums[number] = running[np.searchsorted(own, moments)]
        tops = _tops(positions, sums)
        order = (np.arange(len(positions)) + tops[-1]) % len(positions)
        self.positions, self.position_rows = positions[order].tolist(), sums[order, -1].tolist()
        keys = self.position_keys(batch.schema)[tops - tops[-1]]
        return (keys * sums.any(axis=0))[:-1], new

    def stage_terms(self, features: FeatureRows, schema: Schema, weights: Weights) -> np.ndarray:
        """Return, by stage and row, the sum of the terms of that stage's crosses."""
        stage = schema.stage_signal
        places = np.flatnonzero(schema.crossed_with_stage[features.signals])
        keys, stages = features.keys[places], self.stage_keys(schema)[:, None]
        is_first = features.signals[places] < stage
        crossed: Any = np.where(is_first, keys * GOLDEN, keys) + np.where(
            is_first, stages, stages * GOLDEN
        )
        terms = weights(np.ravel(mix(crossed))).reshape(crossed.shape)
        if len(features.values):
            terms *= features.values[places]
        rows = features.rows_of(places)
        return np.array([np.bincount(rows, own, features.rows) for own in terms], float)

    def outcome_shares(self) -> list[float]:
        """Return the share of all outcomes that comes in each stage."""
        rates = np.array([outcomes / rows if rows else 0 for rows, outcomes in self.stages])
        shares = rates * np.cumprod([1, *(1 - rates)])[:-1]
        return (shares / (shares.sum() or 1)).tolist()
