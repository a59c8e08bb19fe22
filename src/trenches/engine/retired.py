"""What is left of a variant that `auto` has retired: it has no state, and takes no time."""

import numpy as np

from trenches.engine.family import Family, Seen, TrainingBatch
from trenches.engine.vocabulary.table import Found
from trenches.features.schema.schema import Schema
from trenches.settings import Settings


class Retired(Family):
    def __init__(self, settings: Settings) -> None:
        self.settings, self.layouts = settings, []

    def learn(self, found: Found, batch: TrainingBatch, log_odds: np.ndarray) -> np.ndarray:
        return np.empty(0, np.int64)

    def score(self, rows: Seen, context: Seen | None, schema: Schema, log_odds: np.ndarray) -> None:
        """Add nothing."""

    def weights(self, found: Found) -> np.ndarray:
        return np.zeros(len(found.keys))

    roots = weights
