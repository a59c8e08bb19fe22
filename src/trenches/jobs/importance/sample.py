"""Holds rows of features until all have been read, since a value may be shuffled to any other row."""

from typing import NamedTuple, Self

import numpy as np

from trenches import draws, limits
from trenches.engine.roles import lacking
from trenches.features.batch import Batch
from trenches.features.cells.rows import FeatureRows
from trenches.features.schema.schema import Column
from trenches.metrics.scoreboard import Outcomes

ROW = np.dtype(
    [("draw", "f8"), ("clicks", "f8"), ("others", "f8"), ("initial", "f8"), ("slice", "u8")]
)
"""What a row has besides features: the weights of its clicks and its other impressions, and so on."""


class HeldRows(NamedTuple):
    features: FeatureRows
    """Before crossing."""
    columns: np.ndarray
    """For each feature: its signal or, for a namespace without one, a number past all signals."""
    facts: np.ndarray

    def take(self, rows: np.ndarray) -> "HeldRows":
        features, places = self.features.take(rows)
        return HeldRows(features, self.columns[places], self.facts[rows])

    def with_default(self, signal: int, key: np.uint64) -> "HeldRows":
        """Return the rows with that feature in each that has none of its signal."""
        rows = np.flatnonzero(lacking(self.features, signal))
        features, origins = self.features.with_added(rows, np.full(len(rows), key), signal)
        return HeldRows(features, np.append(self.columns, np.uint16(signal))[origins], self.facts)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        features = FeatureRows.joined([each.features for each in parts])
        columns = np.concatenate([each.columns for each in parts])
        return cls(features, columns, np.concatenate([each.facts for each in parts]))


class RowSample:
    """All rows or, past the limit, a half, a quarter and so on. The choice ignores batch sizes."""

    def __init__(self, seed: int, signals: int, by: Column | None) -> None:
        self._salt, self._signals, self._by = draws.salt_of(seed, "importance"), signals, by
        self._parts: list[HeldRows] = []
        self._cells = self.rows = 0
        self.share = 1.0
        self.namespaces: dict[str, int] = {}
        """The numbers of those that have no signal of their own."""

    def add(self, batch: Batch, outcomes: Outcomes) -> None:
        facts, features = np.zeros(batch.rows, ROW), batch.base.features
        facts["draw"] = draws.for_rows(self._salt, np.arange(self.rows, self.rows + batch.rows))
        self.rows, rows = self.rows + batch.rows, outcomes.matched(np.arange(batch.rows))
        for name, labels in ("clicks", outcomes.labels), ("others", 1 - outcomes.labels):
            facts[name] = np.bincount(rows, labels * outcomes.weights, batch.rows)
        if batch.base.initial_log_odds is not None:
            facts["initial"] = batch.base.initial_log_odds
        if self._by:
            slices = batch.slices[self._by.name]
            facts["slice"] = slices.keys[slices.codes]
        self._keep(HeldRows(features, self._columns_of(batch), facts))
        while self._cells > limits.IMPORTANCE_CELLS:
            parts, self._parts, self._cells, self.share = self._parts, [], 0, self.share / 2
            while parts:
                self._keep(parts.pop())

    def _columns_of(self, batch: Batch) -> np.ndarray:
        signals, others = batch.base.features.signals, batch.base.others
        if not others:
            return signals
        for name in others.names[: limits.COLUMNS - len(self.namespaces)]:
            self.namespaces.setdefault(name, self._signals + len(self.namespaces))
        numbers = np.array([0, *(self.namespaces.get(name, 0) for name in others.names)])[
            others.numbers
        ]
        return np.where(numbers, numbers, signals).astype(np.uint16)

    def _keep(self, part: HeldRows) -> None:
        if self.share < 1:
            part = part.take(np.flatnonzero(part.facts["draw"] < self.share))
        self._parts.append(part)
        self._cells += int(np.maximum(np.diff(part.features.offsets), self._signals).sum())

    def held(self) -> HeldRows | None:
        parts, self._parts = self._parts, []
        return HeldRows.joined(parts) if parts else None
