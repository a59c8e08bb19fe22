"""A table with the rule that learns in it."""

from typing import NamedTuple

import numpy as np

from trenches.engine import loop
from trenches.engine.rules.ftrl import Ftrl
from trenches.engine.scorer import Scorer
from trenches.engine.table import Table
from trenches.features.rows import Features
from trenches.jit.lanes import WIDTH
from trenches.jit.memory import pooled
from trenches.settings import Settings


class Learned(NamedTuple):
    log_odds: np.ndarray
    """For each variant and row, from before the row was learned."""
    woken: np.ndarray
    """The places in the batch of features whose weight left zero."""


class Learner(Scorer):
    def __init__(self, settings: Settings, expected: int = 0) -> None:
        self.table = Table([[("z", "<f8"), ("n", "<f8")]], expected)
        self.nonzero = [0]
        self._rule = Ftrl(settings.alpha, settings.beta, settings.l1, settings.l2)

    def learn(self, features: Features, labels: np.ndarray, row_weights: np.ndarray) -> Learned:
        lengths = np.diff(features.offsets)
        wanted = None if row_weights.all() else np.repeat(row_weights > 0, lengths)
        self.table.favour(features.keys)
        slots = self.table.admit(features.keys, wanted)
        log_odds = np.empty((1, len(labels)))
        woken = pooled(len(slots), np.int32)
        woke, slept = loop.learn_rows(
            self._rule,
            self.table.field("z"),
            self.table.field("n"),
            features.offsets,
            slots,
            features.values,
            labels,
            row_weights,
            np.empty((4, lengths.max(initial=0) + WIDTH)),
            log_odds[0],
            woken,
        )
        self.nonzero[0] += woke - slept
        return Learned(log_odds, woken[:woke])

    def weights(self, slots: np.ndarray, variant: int) -> np.ndarray:
        out = pooled(len(slots) + WIDTH, np.float64)
        loop.read_weights(self._rule, self.table.field("z"), self.table.field("n"), slots, out)
        return out[: len(slots)]
