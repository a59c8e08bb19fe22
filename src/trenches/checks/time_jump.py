"""The `time-jump` check: under a half-life, one wrong time must not make the model forget."""

import numpy as np

from trenches.checks.stopping import Guard
from trenches.engine.linear.fading import SECONDS, HalfLife
from trenches.errors import Place
from trenches.features.batch import Batch
from trenches.state.state import State

_HALF_LIVES_TO_FORGET = 4
_LONGEST_USUAL_PAUSE = 4 * 86_400
"""In seconds. A night or a long weekend is no jump, however short the half-life."""
_ROWS_TO_CONFIRM = 100


class TimeJump:
    def __init__(self, guard: Guard, state: State) -> None:
        self._guard = guard
        half_lives = [each.half_life for each in state.settings.of_members.values()]
        lengths = [HalfLife.of(each).length for each in half_lives if isinstance(each, str)]
        self._half_life = min(lengths) if lengths and guard.is_watching("time-jump") else None
        self._state, self._latest, self._rows_ahead = state, np.nan, 0

    def see(self, batch: Batch) -> list[int]:
        """Check a batch. In a run that cannot stop, blank the wrong times and return their rows."""
        assert batch.targets is not None
        times, wrong = batch.targets.times, list[int]()
        if times is None or self._half_life is None:
            return wrong
        groups = self._state.engine.groups
        clocks = [each.forgetting.progress.clock[SECONDS] for each in groups if each.forgetting]
        self._latest = np.fmax.reduce([self._latest, *clocks])
        # Rows of counts may come in any order.
        order = np.arange(len(times)) if batch.targets.impressions is None else times.argsort()
        order = order[~np.isnan(times[order])]
        while (place := self._first_jump(times[order], self._half_life)) is not None:
            row, order = order[place], order[place + 1 :]
            self._fail(batch, row, times[row])
            wrong.append(row)
            times[row] = np.nan
        return wrong

    def _first_jump(self, times: np.ndarray, half_life: float) -> int | None:
        """Move the clock up to the first time that is wrong, and return its place, if any."""
        before = np.fmax.accumulate(np.append(self._latest, times))
        longest = max(_HALF_LIVES_TO_FORGET * half_life, _LONGEST_USUAL_PAUSE)
        for place in np.flatnonzero(~(times - before[:-1] <= half_life)).tolist():
            time, following = times[place], times[place + 1 : place + 1 + _ROWS_TO_CONFIRM]
            lead = time - np.median(following) if len(following) else 0
            is_stray = lead > (longest if np.isnan(before[place]) else half_life)
            # A run that cannot stop must get past a true pause, which many rows then confirm.
            self._rows_ahead = 0 if place or is_stray else self._rows_ahead
            is_confirmed = self._rows_ahead + len(following) >= _ROWS_TO_CONFIRM
            is_pause = time - before[place] > longest
            if is_stray or (is_pause and (self._guard.can_stop or not is_confirmed)):
                self._latest, self._rows_ahead = before[place], self._rows_ahead + 1
                return place
        self._latest = before[-1]
        self._rows_ahead = 0 if len(times) else self._rows_ahead
        return None

    def _fail(self, batch: Batch, row: int, time: float) -> None:
        others = "the rows after it" if np.isnan(self._latest) else _spelled(self._latest)
        self._guard.fail(
            "time-jump",
            f"the time {_spelled(time)} lies far beyond {others}. Under its half-life, the model "
            "would forget much of what it has learned.",
            "Correct the time, or sort the rows by time.",
            place_of(batch, row)._replace(column=batch.schema.time),
        )


def place_of(batch: Batch, row: int) -> Place:
    return batch.block.where(row if batch.kept is None else batch.kept[row])


def _spelled(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s")).replace("T", " ")
