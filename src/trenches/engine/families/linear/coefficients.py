"""One coefficient and its n for each feature, with the rule that learns them."""

import numpy as np

from trenches import limits
from trenches.cells.coded_rows import ABSENT
from trenches.engine import counts
from trenches.engine.families.family import TrainingBatch
from trenches.engine.families.linear import loop
from trenches.engine.rules import rule_of
from trenches.engine.table.table import WorkingSet
from trenches.jit.lanes import WIDTH
from trenches.jit.memory import pooled
from trenches.settings import Settings
from trenches.settings.rules import RULES


class Coefficients:
    """Those of a variant, or of one of its bags."""

    def __init__(self, settings: Settings, number: int) -> None:
        """Its `number` in the table tells its columns from the others'."""
        self.settings, self.nonzero = settings, 0
        self._rule, self._is_compact = rule_of(settings), settings.precision == "q2.13"
        self._takes_sightings = "min_count" in RULES[settings.rule].settings
        suffix = f".{number}" if number else ""
        self._z = RULES[settings.rule].coefficient + suffix
        self._n = f"n{suffix}" if settings.rate == "gradients" else ""
        types = ("<i2", "<u4") if self._is_compact else ("<f8", "<f8")
        self.layout = [pair for pair in zip((self._z, self._n), types, strict=True) if pair[0]]

    def read(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each record's weight and sqrt(n)."""
        is_counted = self.settings.rate == "counts"
        state = self._state(records, counts.n_of(records) if is_counted else ABSENT)
        loop.derive_weights(self._rule, self.settings.rate_power, self._is_compact, state)
        return state[: len(records), loop.W].copy(), state[: len(records), loop.ROOT]

    def learn(
        self,
        working: WorkingSet,
        batch: TrainingBatch,
        log_odds: np.ndarray,
        shown: np.ndarray = ABSENT,
    ) -> np.ndarray:
        """Do what `Family.learn` says. `shown` are the values to predict from, if not the rows' own."""
        records, features, rate = working.records, batch.admitted_features, self.settings.rate
        n_after = batch.n_after if rate == "counts" else ABSENT
        if rate == "global":
            n_after = np.repeat(batch.numbers.astype(float), np.diff(features.offsets))
        rows = loop.RowArrays(
            features.offsets, features.codes, batch.labels, batch.weights, features.values, shown,
            n_after, batch.sightings if self._takes_sightings else ABSENT, batch.noise,
        )  # fmt: skip
        state, gained = self._state(records, batch.n_before), pooled(len(records), np.uint32)
        places = pooled(min(len(features.codes), limits.FEATURES_IN_ROW) + WIDTH, np.uint32)
        count, lost = loop.learn_rows(
            self._rule,
            self.settings.rate_power,
            self._is_compact,
            state,
            places,
            rows,
            log_odds,
            gained,
        )
        self.nonzero += count - lost
        records[self._z], n = state[: len(records), loop.Z], state[: len(records), loop.N]
        if self._n:
            records[self._n] = n.view(np.uint64) >> np.uint64(32) if self._is_compact else n
        return gained[:count]

    def _state(self, records: np.ndarray, counted_n: np.ndarray) -> np.ndarray:
        """Return the array that the loop works on, with Z and N filled in."""
        size = len(records)
        state = pooled((size + -size % WIDTH, 4), np.float64)
        state[size:], state[:size, loop.Z] = 0, records[self._z]
        if not self._n:
            state[:size, loop.N] = counted_n if self.settings.rate == "counts" else 0
        elif self._is_compact:  # n is kept as the upper half of its float64.
            state[:size, loop.N] = (records[self._n].astype(np.uint64) << np.uint64(32)).view(float)
        else:
            state[:size, loop.N] = records[self._n]
        return state
