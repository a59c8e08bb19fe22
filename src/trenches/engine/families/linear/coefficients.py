"""One coefficient and its n for each feature, with the rule that learns them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from trenches.cells.coded_rows import ABSENT
from trenches.engine import counts
from trenches.engine.families.family import TrainingBatch
from trenches.engine.families.linear import adjusted_loop, loop
from trenches.engine.families.linear.adjusted_loop import Adjustments
from trenches.engine.families.linear.fading import HalfLife
from trenches.engine.families.linear.storage import Stored
from trenches.engine.rules import rule_of
from trenches.engine.table.table import WorkingSet
from trenches.jit.lanes import WIDTH
from trenches.jit.memory import pooled
from trenches.settings import Settings
from trenches.settings.rules import RULES


def _learn_linear(*arguments: Any) -> tuple[int, int]:
    *plain, adjustments = arguments
    return adjusted_loop.learn_rows(*arguments) if adjustments else loop.learn_rows(*plain)


class Coefficients:
    """Those of a variant, or of one of its bags."""

    def __init__(self, settings: Settings, number: int) -> None:
        """Its `number` in the table tells its columns from the others'."""
        self.settings, self.nonzero = settings, 0
        self._is_compact = settings.precision == "q2.13"
        self.rule = self._given_rule = rule_of(settings)
        """For z and n as they are stored: `scale` and its square times too large."""
        self.scale = 1.0
        self.half_life = HalfLife.of(settings.half_life) if settings.half_life else None
        self._takes_sightings = "min_count" in RULES[settings.rule].settings
        suffix = f".{number}" if number else ""
        self._z = RULES[settings.rule].coefficient + suffix
        n = f"n{suffix}" if settings.rate == "gradients" else ""
        types = ("<i2", "<u4") if self._is_compact else ("<f8", "<f8")
        self.layout = [pair for pair in zip((self._z, n), types, strict=True) if pair[0]]

    def set_clock(self, clock: np.ndarray) -> None:
        """Read the records from now on as of one reading of the clock, by unit."""
        if self.half_life:
            self.scale = float(self.half_life.scales(clock[:, None])[0])
            self.rule = self._given_rule.scaled(self.scale, self.settings.rate_power)

    def read(self, working: WorkingSet) -> tuple[np.ndarray, np.ndarray]:
        """Return each key's weight and sqrt(n)."""
        size, is_counted = len(working.data), self.settings.rate == "counts"
        stored = self._stored(working, counts.n_of(working.records) if is_counted else ABSENT)
        out = pooled(2 * size + loop.TILE_NUMBERS, np.float64)
        loop.read_weights(self.rule, self.settings.rate_power, stored, out)
        if self.scale != 1:
            out[size : 2 * size] /= self.scale ** (2 * self.settings.rate_power)
        return out[:size], out[size : 2 * size]

    def learn(
        self,
        working: WorkingSet,
        batch: TrainingBatch,
        log_odds: np.ndarray,
        shown: np.ndarray = ABSENT,
        run: Callable[..., tuple[int, int]] = _learn_linear,
    ) -> np.ndarray:
        """Do what `Family.learn` says. `shown` are the values to predict from, if not the rows' own."""
        size, features, rate = len(working.data), batch.admitted_features, self.settings.rate
        n_before, n_after = (
            (batch.n_before, batch.n_after) if rate == "counts" else (ABSENT, ABSENT)
        )
        if rate == "global":
            n_after = np.repeat(batch.numbers.astype(float), np.diff(features.offsets))
        weights, adjustments = self._adjusted(batch)
        rows = loop.RowArrays(
            features.offsets, features.codes, batch.labels, weights, features.values, shown,
            n_after, batch.sightings if self._takes_sightings else ABSENT, batch.noise,
        )  # fmt: skip
        state = pooled(4 * (size + WIDTH), np.float64)
        scratch = pooled(2 * size + WIDTH, np.uint32)  # No row is longer than there are keys.
        count, lost = run(
            self.rule, self.settings.rate_power, self._stored(working, n_before), state, scratch,
            rows, log_odds, adjustments,
        )  # fmt: skip
        self.nonzero += count - lost
        return scratch[:count]

    def _adjusted(self, batch: TrainingBatch) -> tuple[np.ndarray, Adjustments | None]:
        """Return the rows' weights, and what the loop needs to forget or to learn counts."""
        weights, of_one, half_life = batch.weights, batch.impression_weights, self.half_life
        if not half_life and not len(of_one):
            return weights, None
        if half_life and len(batch.ages):
            left = half_life.shares_left(batch.ages)
            weights, of_one = weights * left, of_one * left
        scales = half_life.scales(batch.clock) if half_life else ABSENT
        return weights, Adjustments(self._given_rule, scales, of_one)

    def _stored(self, working: WorkingSet, counted_n: np.ndarray) -> Stored:
        offset = working.offset_of(self._z)
        return Stored(working.data, offset, len(self.layout) == 2, self._is_compact, counted_n)
