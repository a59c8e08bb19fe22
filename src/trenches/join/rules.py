"""Decides which impressions are kept and which were clicked, in one pass over the sorted events.

This is not SQL because whether an impression is a repeat depends on which earlier one was kept.
"""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trenches.jit import kernel
from trenches.join.counts import Counts

TICKS_IN_SECOND = 10**6
"""Times are whole microseconds, so that rounding does not blur the edge of a window."""
_FOREVER = 2**61
NEVER = -_FOREVER
DECISIONS = pa.schema({"place": pa.int64(), "is_kept": pa.bool_()})
"""A row for each repeated or clicked impression. All others are kept as unclicked."""

# What has been seen of the current id.
_NOTHING, _LONE_CLICK, _UNCLICKED, _ANSWERED = range(4)
_COUNTED = [field.name for field in dataclasses.fields(Counts) if field.name != "skipped_rows"]
_STATE = np.dtype(
    [(name, "i8") for name in ("known", "since", "place", "clicked_while_open", *_COUNTED)]
)


class Windows(NamedTuple):
    """--wait and --remember, in ticks."""

    wait: int
    remember: int

    @classmethod
    def of_seconds(cls, wait: float, remember: float) -> Self:
        return cls(*(round(min(each * TICKS_IN_SECOND, _FOREVER)) for each in (wait, remember)))


class _Events(NamedTuple):
    is_new_id: np.ndarray
    ticks: np.ndarray
    places: np.ndarray
    is_click: np.ndarray
    decided: np.ndarray
    """Output: the place of the impression that each event decides, or -1."""
    is_kept: np.ndarray


class Labeller:
    def __init__(self, windows: Windows, last_tick: int, closed_only: bool = False) -> None:
        self._windows, self._last_tick, self._closed_only = windows, last_tick, closed_only
        self._state = np.zeros(1, _STATE)

    def decisions(self, events: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Yield the decisions. `events` are sorted by id and time, with impressions first in ties."""
        last_id = None
        for batch in filter(len, events):
            ids = batch["id"]
            changes = pc.not_equal(ids[1:], ids[:-1]).to_numpy(zero_copy_only=False)
            is_new_id, last_id = np.append(ids[0].as_py() != last_id, changes), ids[-1].as_py()
            ticks, places, is_click = (
                batch[name].to_numpy(zero_copy_only=False, writable=True)
                for name in ("tick", "place", "is_click")
            )
            decided, is_kept = np.full(len(batch), -1), np.ones(len(batch), bool)
            arrays = _Events(is_new_id, ticks, places, is_click, decided, is_kept)
            _decide(arrays, self._windows, self._last_tick, self._state)
            yield pa.record_batch([decided[decided >= 0], is_kept[decided >= 0]], schema=DECISIONS)

    def counts(self, skipped_rows: int) -> Counts:
        state = self._state[0]
        counted = {name: int(state[name]) for name in _COUNTED}
        if self._closed_only:
            counted["open_windows"] += int(state["clicked_while_open"])
            counted["impressions"] -= counted["open_windows"]
            counted["clicked"] -= int(state["clicked_while_open"])
        return Counts(**counted, skipped_rows=skipped_rows)


@kernel
def _decide(events: _Events, windows: Windows, last_tick: int, states: np.ndarray) -> None:
    state = states[0]
    for i in range(len(events.ticks)):
        tick = events.ticks[i]
        if events.is_new_id[i] or tick - state.since > windows.remember:
            state.known = _NOTHING
        if events.is_click[i]:
            if state.known == _NOTHING:
                state.known, state.since = _LONE_CLICK, tick
                state.orphan_clicks += 1  # Until its impression comes.
            elif state.known != _UNCLICKED:
                state.repeated_clicks += 1
            elif tick - state.since > windows.wait:
                state.known = _ANSWERED
                state.late_clicks += 1
            else:
                state.known, events.decided[i] = _ANSWERED, state.place
                state.clicked += 1
                state.open_windows -= state.since + windows.wait > last_tick
                state.clicked_while_open += state.since + windows.wait > last_tick
        elif state.known == _NOTHING:
            state.known, state.since, state.place = _UNCLICKED, tick, events.places[i]
            state.impressions += 1
            state.open_windows += tick + windows.wait > last_tick
        elif state.known == _LONE_CLICK:
            state.known, state.since, events.decided[i] = _ANSWERED, tick, events.places[i]
            state.impressions += 1
            state.clicked += 1
            state.clicked_while_open += tick + windows.wait > last_tick
            state.orphan_clicks -= 1
        else:
            events.decided[i], events.is_kept[i] = events.places[i], False
            state.repeated_impressions += 1
