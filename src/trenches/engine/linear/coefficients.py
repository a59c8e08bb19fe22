"""One coefficient and its n for each feature, with the rule that learns them."""

from collections.abc import Callable

import numpy as np

from trenches.engine import counts
from trenches.engine.family import TrainingBatch
from trenches.engine.linear import holding, loop
from trenches.engine.linear.fading import HalfLife
from trenches.engine.linear.holding import Held
from trenches.engine.linear.storage import Stored
from trenches.engine.rules import rule_of
from trenches.engine.vocabulary.table import Found
from trenches.features.cells.rows import ABSENT, FeatureRows
from trenches.jit.memory import pooled
from trenches.settings import Settings
from trenches.settings.rules import RULES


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
        """Read the state from now on as of one reading of the clock, by unit."""
        if self.half_life:
            self.scale = float(self.half_life.scales(clock[:, None])[0])
            self.rule = self._given_rule.scaled(self.scale, self.settings.rate_power)

    def read(self, found: Found) -> tuple[np.ndarray, np.ndarray]:
        """Return each key's weight and sqrt(n)."""
        out, power = pooled(2 * len(found.ids), np.float64).reshape(2, -1), self.settings.rate_power
        holding.read_weights(
            self.rule, power, self._stored(found), Held.with_room(), found.ids, out
        )
        if self.scale != 1:
            out[1] /= self.scale ** (2 * power)
        return out[0], out[1]

    def score(self, found: Found, features: FeatureRows, log_odds: np.ndarray) -> None:
        holding.score_rows(
            self.rule, self.settings.rate_power, self._stored(found), _room_for(features),
            features.offsets, found.ids, features.values, log_odds,
        )  # fmt: skip

    def learn(
        self,
        found: Found,
        batch: TrainingBatch,
        log_odds: np.ndarray,
        shown: np.ndarray = ABSENT,
        run: Callable[..., None] = loop.learn_rows,
    ) -> np.ndarray:
        """Do what `Family.learn` says. `shown` are the values to predict from, if not the rows' own."""
        features, rate = batch.features, self.settings.rate
        n_after = batch.n_after if rate == "counts" else ABSENT
        if rate == "global":
            n_after = np.repeat(batch.numbers.astype(float), np.diff(features.offsets))
        weights, adjustments = self._adjusted(batch)
        rows = loop.RowArrays(
            features.offsets, found.ids, batch.labels, weights, features.values, shown, n_after,
            batch.sightings if self._takes_sightings else ABSENT, batch.noise,
        )  # fmt: skip
        changes = loop.Changes(np.zeros(2, np.int64), pooled(len(found.ids) + 1, np.uint32))
        run(
            self._given_rule, self.settings.rate_power, self._stored(found, batch.n_before),
            _room_for(features), rows, changes, adjustments, log_odds,
        )  # fmt: skip
        gained, lost = changes.counts.tolist()
        self.nonzero += gained - lost
        return changes.gained[:gained]

    def _adjusted(self, batch: TrainingBatch) -> tuple[np.ndarray, loop.Adjustments | None]:
        """Return the rows' weights, and what the loop needs to forget or to learn counts."""
        weights, of_one, half_life = batch.weights, batch.impression_weights, self.half_life
        if not half_life and not len(of_one):
            return weights, None
        if half_life and len(batch.ages):
            left = half_life.shares_left(batch.ages)
            weights, of_one = weights * left, of_one * left
        return weights, loop.Adjustments(
            half_life.scales(batch.clock) if half_life else ABSENT, of_one
        )

    def _stored(self, found: Found, counted_n: np.ndarray | None = None) -> Stored:
        if self.settings.rate != "counts":
            counted_n = ABSENT
        elif counted_n is None:
            counted_n = counts.n_of(found)
        return Stored(
            found.table.records(self._z), len(self.layout) == 2, self._is_compact, counted_n
        )


def _room_for(features: FeatureRows) -> Held:
    is_short = len(features.keys) < 2**14
    return Held.with_room(len(features.keys) if is_short else np.diff(features.offsets).max())
