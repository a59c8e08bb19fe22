"""The `shift` check: new rows must have about the clicks that the model expected of them."""

import math
from collections.abc import Callable

import numpy as np

from trenches.cells.coded_rows import CodedRows
from trenches.checks.stopping import Guard
from trenches.engine.variants import Engine
from trenches.errors import Place
from trenches.features.batch import Batch
from trenches.limits import FEWEST_ROWS
from trenches.metrics.losses import probabilities
from trenches.state.state import State

_FACTOR, _SURE = 1.5, 4
_CLICKS_IN_STRETCH = 200
_ROWS_SCORED_IN_FULL = 50_000
"""After so many rows, those that are scored get ever further apart."""

EngineFor = Callable[[CodedRows], Engine]
"""Returns the model as it was loaded, or as much of it as some rows need."""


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
        self._start_over()

    def _start_over(self) -> None:
        self._rows = 0
        self._weight = self._clicks = self._predicted = self._variance = 0.0

    def see(self, batch: Batch) -> None:
        targets = batch.targets
        if targets is None or self._engine_for is None:
            return
        self._source = self._source or batch.block.header.source
        step = 1 + self._rows // _ROWS_SCORED_IN_FULL
        rows = np.arange(-self._rows % step, batch.rows, step)
        self._rows += batch.rows
        shown = np.ones(batch.rows) if targets.impressions is None else targets.impressions
        self._weight += targets.weights @ shown
        self._clicks += targets.weights @ targets.labels
        if not len(rows):
            return
        features, initial = batch.features.take(rows)[0], batch.base.initial_log_odds
        scored = self._engine_for(features).score(
            features, batch.schema, [0], None if initial is None else initial[rows]
        )
        expected = step * shown[rows] * probabilities(scored.log_odds[0])
        self._predicted += targets.weights[rows] @ expected
        self._variance += targets.weights[rows] ** 2 @ expected

    def finish(self) -> None:
        has_shifted = self._has_shifted()
        if has_shifted:
            self._guard.fail(
                "shift",
                f"the new rows have {self._clicks / self._weight:.2%} clicks, where the model expected "
                f"{self._predicted / self._weight:.2%}. Learning them moves every prediction that way.",
                "If clicks were lost or repeated, or a column arrived wrong, mend those rows or leave "
                "them out.",
                Place(self._source),
            )
        if not self._guard.can_stop:
            self._move_on(has_shifted)

    def _has_shifted(self) -> bool:
        clicks, predicted = self._clicks, self._predicted
        if self._rows < FEWEST_ROWS or not predicted:
            return False
        # The model's own level rests on only so many clicks.
        clicks_learned = self._rows_learned * predicted / self._weight
        variance = self._variance * max(1, clicks / predicted) + predicted**2 / clicks_learned
        is_sure = abs(clicks - predicted) > _SURE * math.sqrt(variance)
        return is_sure and not 1 / _FACTOR < clicks / predicted < _FACTOR

    def _move_on(self, has_shifted: bool) -> None:
        """A run without end judges one stretch of rows after another, by a model that keeps up."""
        state = self._state
        is_enough = (
            self._rows >= FEWEST_ROWS and self._predicted**2 > _CLICKS_IN_STRETCH * self._variance
        )
        if self._engine_for and not is_enough:
            return
        self._start_over()
        if not has_shifted:
            self._guard.passed("shift")
            if state.history.rows - self._rows_learned >= state.engine.size:  # A copy takes time.
                self._engine_for = frozen(self._guard, state)
                self._rows_learned = state.history.rows
