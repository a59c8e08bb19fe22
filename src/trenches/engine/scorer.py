"""What predicting needs: a weight for each slot."""

from collections.abc import Iterator

import numpy as np

from trenches.engine import loop
from trenches.engine.table import Table
from trenches.features.rows import Features


class Scorer:
    """Fixed weights, as in a serving model. A learner works its weights out instead."""

    def __init__(self, expected: int = 0) -> None:
        self.table = Table([[("weight", "<f8")]], 2 * expected)  # Most look-ups miss: keep it airy.
        self.nonzero = [expected]

    def weights(self, slots: np.ndarray, variant: int) -> np.ndarray:
        return self.table.column("weight")[slots]

    def log_odds(
        self, features: Features, slots: np.ndarray, variant: int, bases: np.ndarray | None = None
    ) -> np.ndarray:
        out = np.zeros(features.rows) if bases is None else bases.copy()
        loop.score_rows(features.offsets, self.weights(slots, variant), features.values, out)
        return out

    def nonzero_weights(self, variant: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Keys and weights in the order of the keys, a range at a time."""
        for _, slots in self.table.ranges():
            weights = self.weights(slots, variant)
            kept = np.flatnonzero(weights)
            yield self.table.column("key")[slots[kept]], weights[kept]

    def frozen(self, variant: int) -> "Scorer":
        """A copy of one variant's non-zero weights."""
        copy = Scorer(self.nonzero[variant])
        for keys, weights in self.nonzero_weights(variant):
            copy.table.insert({"key": keys, "weight": weights})
        return copy
