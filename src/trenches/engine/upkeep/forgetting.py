"""The clock by which a table's variants forget, and the search for features that have faded away."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from trenches.engine.family import TrainingBatch
from trenches.engine.linear.coefficients import Coefficients
from trenches.engine.linear.fading import HALF_LIVES_IN_ERA, ROWS, SECONDS
from trenches.engine.vocabulary.table import Found, Table
from trenches.keys.feature_keys import INTERCEPT, MISSING

# A search reads the whole table, so a larger table is searched less often.
_FEWEST_ROWS, _FEATURES_FOR_ROW = 4096, 8
# A feature has faded away when its weight is 0 and sqrt(n) is below this, in every variant.
_FADED_ROOT = 0.01
_FADED_WEIGHT = 1e-5
"""Without l1, no weight comes to exactly 0."""


@dataclasses.dataclass
class Progress:
    """What a model stores of its forgetting."""

    clock: np.ndarray = dataclasses.field(default_factory=lambda: np.array([0, np.nan]))
    searched_at: np.ndarray = dataclasses.field(default_factory=lambda: np.array([0, np.nan]))
    next_search: int = _FEWEST_ROWS
    """The table's row after which it may next be searched."""
    faded: int = 0


class Forgetting:
    def __init__(self, table: Table, coefficients: Sequence[Coefficients]) -> None:
        self._table, self.progress = table, Progress()
        self._fading = [(each, each.half_life) for each in coefficients if each.half_life]
        self._all_fade = len(self._fading) == len(coefficients)

    def restore(self, progress: Progress) -> None:
        self.progress = progress
        for each, _ in self._fading:
            each.set_clock(progress.clock)

    def timed(self, batch: TrainingBatch) -> TrainingBatch:
        """Return the batch with the clock at each row. A late row does not turn the clock back."""
        now, is_learned = self.progress.clock, batch.weights > 0
        clock = np.repeat(now[:, None], len(is_learned), axis=1)
        if len(batch.ages):
            times = batch.times if len(batch.times) else clock[SECONDS]
            ages = np.array([batch.ages, now[SECONDS] - times])
            return batch._replace(clock=clock, ages=ages)
        clock[ROWS] += is_learned.cumsum()
        if len(batch.times):
            latest = np.fmax.accumulate(np.where(is_learned, batch.times, np.nan))
            clock[SECONDS] = np.fmax(now[SECONDS], latest)
        return batch._replace(clock=clock)

    def shares_left(self, batch: TrainingBatch) -> np.ndarray:
        """Return how much each row of counts still weighs, under the first half-life."""
        return self._fading[0][1].shares_left(self.timed(batch).ages)

    def steady_rows(self, batch: TrainingBatch, start: int, stop: int, rows: int) -> int:
        """Return where the rows from `start` on must pause, for a new era or for a search.

        The table has learned `rows`.
        """
        for _, half_life in self._fading:
            eras = np.fmax(half_life.eras(batch.clock[:, start:stop]), -np.inf)
            stop = start + int(np.searchsorted(eras, eras[0], "right"))
        if self._all_fade and rows + stop - start >= self.progress.next_search:
            numbers = rows + (batch.weights[start:stop] > 0).cumsum()
            stop = min(stop, start + 1 + int(np.searchsorted(numbers, self.progress.next_search)))
        return stop

    def move_to(self, clock: np.ndarray) -> None:
        """Set the clock, and scale the stored z and n anew where an era ends or time begins."""
        for each, half_life in self._fading:
            before, after = half_life.eras(self.progress.clock), half_life.eras(clock)
            each.set_clock(clock)
            if after > before or (np.isnan(before) and not np.isnan(after)):
                factor = (
                    2.0 ** (HALF_LIVES_IN_ERA * (before - after)) if after > before else each.scale
                )
                for power, (name, _) in enumerate(each.layout, 1):
                    self._table.column(name)[:] *= factor**power
        self.progress.clock = clock.copy()

    def faded_ids(self, rows: int) -> np.ndarray | None:
        """Mark the features that have faded away, if a search is due after so many rows."""
        progress = self.progress
        if not self._all_fade or rows < progress.next_search:
            return None
        passed, found = progress.clock - progress.searched_at, None
        if not any(half_life.passed(passed) < 1 for _, half_life in self._fading):
            found, progress.searched_at = self._table.by_id(self._has_faded), progress.clock
        count = 0 if found is None else int(np.count_nonzero(found))
        progress.faded += count
        pause = (self._table.size - count) // _FEATURES_FOR_ROW
        progress.next_search = rows + max(_FEWEST_ROWS, pause)
        return found if count else None

    def _has_faded(self, found: Found) -> np.ndarray:
        has_faded = (found.keys != MISSING) & (found.keys != INTERCEPT)
        for each, _ in self._fading:
            weights, roots = each.read(found)
            has_faded &= roots < _FADED_ROOT
            has_faded &= np.abs(weights) <= (0 if each.settings.l1 else _FADED_WEIGHT)
        return has_faded
