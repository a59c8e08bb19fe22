"""A table with the rule that learns in it."""

from typing import NamedTuple

import numpy as np

from trenches.engine import loop
from trenches.engine.probing import Search
from trenches.engine.rules.ftrl import Ftrl
from trenches.engine.scorer import Scorer
from trenches.engine.table import Table
from trenches.features.rows import Features
from trenches.jit.lanes import WIDTH
from trenches.jit.memory import aligned, pooled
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

    def learn(
        self,
        features: Features,
        labels: np.ndarray,
        row_weights: np.ndarray,
        bases: np.ndarray | None = None,
    ) -> Learned:
        lengths = np.diff(features.offsets)
        log_odds, tally = np.zeros((1, len(labels))), np.zeros(3, np.int64)
        if bases is not None:
            log_odds += bases
        woken = pooled(len(features.keys), np.int32)
        scratch = aligned(5, lengths.max(initial=0) + WIDTH)

        def learn(slots: np.ndarray, search: Search | None) -> bool:
            return loop.learn_rows(
                self._rule, self.table.field("z"), features.offsets, slots, features.values,
                labels, row_weights,                scratch, log_odds[0], woken, tally, search,
            )  # fmt: skip

        self.table.favour(features.keys)
        if row_weights.all():
            self.table.admit_during(features.keys, lambda search: learn(search.slots, search))
        else:
            learn(self.table.admit(features.keys, np.repeat(row_weights > 0, lengths)), None)
        self.nonzero[0] += int(tally[loop.WOKE] - tally[loop.SLEPT])
        return Learned(log_odds, woken[: tally[loop.WOKE]])

    def weights(self, slots: np.ndarray, variant: int) -> np.ndarray:
        out = pooled(len(slots) + WIDTH, np.float64)
        loop.read_weights(self._rule, self.table.field("z"), slots, np.empty(WIDTH), out)
        return out[: len(slots)]
