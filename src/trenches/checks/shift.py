"""The `shift` check: new rows must have about the clicks that the model expected of them."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from trenches import draws
from trenches.checks.stopping import Guard
from trenches.engine.variants import Engine
from trenches.errors import Place
from trenches.features.batch import Batch
from trenches.features.cells.rows import FeatureRows
from trenches.limits import FEWEST_ROWS
from trenches.metrics.losses import probabilities
from trenches.state.state import State

_FACTOR, _FACTOR_OF_PART, _SURE = 1.5, 2, 4
_SHARES = 1, 1 / 2, 1 / 4, 1 / 8
_CLICKS_IN_STRETCH = 200
# A model that has just learned an outage would take the sound rows after it for a shift.
_RECOVERY = 4
_ROWS_SCORED_IN_FULL = 50_000
"""After so many rows, those that are scored get ever further apart."""

EngineFor = Callable[[FeatureRows], Engine]
"""Returns the model as it was loaded, or as much of it as some rows need."""


class _Sums(NamedTuple):
    weight: float
    clicks: float
    predicted: float
    variance: float


def can_judge(guard: Guard, state: State) -> bool:
    """Return whether the check applies: the model must have learned enough to expect anything."""
    has_learned = state.history.rows >= FEWEST_ROWS and not state.settings.shared_value
    return has_learned and guard.is_watching("shift")


def frozen(guard: Guard, state: State) -> EngineFor | None:
    """Return a copy of the model, for rows that it learns while they are checked."""
    if not can_judge(guard, state):
        return None
    engine = state.for_serving(0).engine
    return lambda _: engine


class Shift:
    def __init__(self, guard: Guard, state: State, as_loaded: EngineFor | None) -> None:
        self._guard, self._state, self._rows_learned = guard, state, state.history.rows
        self._engine_for = as_loaded if can_judge(guard, state) else None
        self._source = ""
        self._rows_to_recover = 0
        """How many sound rows the model needs before it is fit to judge by again."""
        self._start_over()

    def _start_over(self) -> None:
        self._rows = 0
        self._sums: list[np.ndarray] = []
        """The fields of `_Sums`, for the rows that each scored row stands for."""

    def see(self, batch: Batch) -> None:
        targets = batch.targets
        if targets is None or self._engine_for is None or not batch.rows:
            return
        self._source = batch.block.header.source
        step = 1 + self._rows // _ROWS_SCORED_IN_FULL
        rows = draws.one_in_each(step, batch.rows)
        self._rows += batch.rows
        features, initial = batch.features.take(rows)[0], batch.base.initial_log_odds
        scored = self._engine_for(features).score(
            features, batch.schema, [0], None if initial is None else initial[rows]
        )
        shown = targets.weights * (1 if targets.impressions is None else targets.impressions)
        of_rows = [shown, targets.weights * targets.labels, shown, shown * targets.weights]
        sums = np.add.reduceat(of_rows, np.arange(0, batch.rows, step), axis=1)
        sums[2:] *= probabilities(scored.log_odds[0])
        self._sums.append(sums)

    def judge(self, shares: Iterable[float]) -> bool:
        """Fail if one of some last shares of the rows has shifted, and return whether one has."""
        self._sums = [np.hstack([np.zeros((4, 0)), *self._sums])]
        shifted = next(self._shifted(self._sums[0], shares), None)
        if shifted:
            which, sums = shifted
            self._guard.fail(
                "shift",
                f"{which} have {sums.clicks / sums.weight:.2%} clicks, where the model expected "
                f"{sums.predicted / sums.weight:.2%}. Learning them moves every prediction that way.",
                "If clicks were lost or repeated, or a column arrived wrong, mend those rows or leave "
                "them out.",
                Place(self._source),
            )
        return bool(shifted)

    def finish(self) -> None:
        has_shifted = self.judge(_SHARES)
        if not self._guard.can_stop:
            self._move_on(_Sums(*self._sums[0].sum(axis=1)), has_shifted)

    def _shifted(self, by_row: np.ndarray, shares: Iterable[float]) -> Iterator[tuple[str, _Sums]]:
        """Yield the rows that have shifted. The last count apart, since the model follows them."""
        weights = by_row[0].cumsum()
        for share in shares:
            if self._rows * share >= FEWEST_ROWS:
                sums = _Sums(*by_row[:, weights >= (1 - share) * weights[-1]].sum(axis=1))
                if self._is_beyond(sums, _FACTOR if share == 1 else _FACTOR_OF_PART):
                    yield (
                        "the new rows" if share == 1 else f"the last {share:.0%} of the new rows",
                        sums,
                    )

    def _is_beyond(self, sums: _Sums, factor: float) -> bool:
        weight, clicks, predicted, variance = sums
        if not predicted:
            return False
        # The model's own level rests on only so many clicks.
        clicks_learned = self._rows_learned * predicted / weight
        variance = variance * max(1, clicks / predicted) + predicted**2 / clicks_learned
        is_sure = abs(clicks - predicted) > _SURE * math.sqrt(variance)
        return is_sure and not 1 / factor < clicks / predicted < factor

    def _move_on(self, sums: _Sums, has_shifted: bool) -> None:
        """A run without end judges one stretch of rows after another, by a model that keeps up."""
        state = self._state
        is_enough = (
            self._rows >= FEWEST_ROWS and sums.predicted**2 > _CLICKS_IN_STRETCH * sums.variance
        )
        if self._engine_for and not is_enough:
            return
        change = _RECOVERY * self._rows if has_shifted else -self._rows
        self._rows_to_recover = max(0, self._rows_to_recover + change)
        self._start_over()
        if not has_shifted:
            self._guard.passed("shift")
            is_due = (
                state.history.rows - self._rows_learned >= state.engine.size
            )  # A copy takes time.
            if is_due and not self._rows_to_recover:
                self._engine_for = frozen(self._guard, state)
                self._rows_learned = state.history.rows
