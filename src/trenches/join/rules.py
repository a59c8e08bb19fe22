"""Which impressions are kept and which are clicks, from one walk over each id's events in turn.

Whether an impression repeats depends on which earlier one was kept, a chain that SQL can follow
only by recursion.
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
VERDICTS = pa.schema({"place": pa.int64(), "is_kept": pa.bool_()})
"""Of the impressions that are repeats, or are kept and clicked. The rest have no verdict."""

# What is remembered of the id in hand.
_NOTHING, _LONE_CLICK, _UNCLICKED, _ANSWERED = range(4)
_COUNTED = [field.name for field in dataclasses.fields(Counts) if field.name != "skipped_rows"]
_STATE = np.dtype([(name, "i8") for name in ("known", "since", "place", *_COUNTED)])


class Windows(NamedTuple):
    """In ticks."""

    wait: int
    remember: int

    @classmethod
    def of_seconds(cls, wait: float, remember: float) -> Self:
        return cls(*(round(min(each * TICKS_IN_SECOND, _FOREVER)) for each in (wait, remember)))


class _Walked(NamedTuple):
    is_new_id: np.ndarray
    ticks: np.ndarray
    places: np.ndarray
    is_click: np.ndarray
    judged: np.ndarray
    """Filled with the place of the impression on which each event gives a verdict, if any."""
    is_kept: np.ndarray


class Judge:
    def __init__(self, windows: Windows, last_tick: int) -> None:
        self._windows, self._last_tick = windows, last_tick
        self._state = np.zeros(1, _STATE)

    def verdicts(self, events: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """`events` are in order of id and time, with impressions first among equals."""
        last_id = None
        for batch in filter(len, events):
            ids = batch["id"]
            changes = pc.not_equal(ids[1:], ids[:-1]).to_numpy(zero_copy_only=False)
            is_new_id, last_id = np.append(ids[0].as_py() != last_id, changes), ids[-1].as_py()
            ticks, places, is_click = (
                batch[name].to_numpy(zero_copy_only=False, writable=True)
                for name in ("tick", "place", "is_click")
            )
            judged, is_kept = np.full(len(batch), -1), np.ones(len(batch), bool)
            walked = _Walked(is_new_id, ticks, places, is_click, judged, is_kept)
            _walk(walked, self._windows, self._last_tick, self._state)
            yield pa.record_batch([judged[judged >= 0], is_kept[judged >= 0]], schema=VERDICTS)

    def counts(self, skipped_rows: int) -> Counts:
        state = self._state[0]
        counted = {name: int(state[name]) for name in _COUNTED}
        return Counts(**counted, skipped_rows=skipped_rows)


@kernel
def _walk(events: _Walked, windows: Windows, last_tick: int, states: np.ndarray) -> None:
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
                state.known, events.judged[i] = _ANSWERED, state.place
                state.clicked += 1
                state.open_windows -= state.since + windows.wait > last_tick
        elif state.known == _NOTHING:
            state.known, state.since, state.place = _UNCLICKED, tick, events.places[i]
            state.impressions += 1
            state.open_windows += tick + windows.wait > last_tick
        elif state.known == _LONE_CLICK:
            state.known, state.since, events.judged[i] = _ANSWERED, tick, events.places[i]
            state.impressions += 1
            state.clicked += 1
            state.orphan_clicks -= 1
        else:
            events.judged[i], events.is_kept[i] = events.places[i], False
            state.repeated_impressions += 1
