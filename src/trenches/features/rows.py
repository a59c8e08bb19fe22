"""Rows of features, as the engine takes them."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from trenches.jit.memory import pooled


class Features(NamedTuple):
    """Row r holds the features from `offsets[r]` up to `offsets[r + 1]`, each key once."""

    offsets: np.ndarray
    keys: np.ndarray
    values: Any
    """An array, or None where all are 1."""
    signals: np.ndarray
    """The column or cross that each came from, as `Schema.signal_names` numbers them."""
    origins: Any = None
    """For a word, its number among the block's words of that column."""

    @property
    def rows(self) -> int:
        return len(self.offsets) - 1

    @classmethod
    def empty(cls, rows: int, size: int, valued: bool, traced: bool) -> "Features":
        return cls(
            np.zeros(rows + 1, np.int64),
            pooled(size, np.uint64),
            pooled(size, np.float64) if valued else None,
            pooled(size, np.uint16),
            pooled(size, np.int32) if traced else None,
        )

    def trimmed(self) -> "Features":
        """Without the room that was not needed."""
        size = self.offsets[-1]
        cut: list[Any] = [None if each is None else each[:size] for each in self[1:]]
        return Features(self.offsets, *cut)

    def rows_of(self, places: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.offsets, places, side="right") - 1


@dataclasses.dataclass
class Targets:
    """What a row has besides its features. Without a weight column, weights are 1."""

    labels: np.ndarray
    weights: np.ndarray
    times: np.ndarray | None = None

    def in_full_log(self, negative_rate: float) -> np.ndarray:
        """The weights that undo the thinning of unclicked rows."""
        if negative_rate == 1:
            return self.weights
        return np.where(self.labels, self.weights, self.weights / negative_rate)
