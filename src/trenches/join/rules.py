"""Decides which impressions are kept and which were clicked, in one pass over the sorted events.

This is not SQL because whether an impression is a repeat depends on which earlier one was kept.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trenches.jit import kernel

TICKS_IN_SECOND = 10**6
"""Times are whole microseconds, so that rounding does not blur the edge of a window."""
_FOREVER = 2**61
NEVER = -_FOREVER
DECISIONS = pa.schema(
    {"place": pa.int64(), "is_kept": pa.bool_(), "delay": pa.int64(), "answer": pa.int64()}
)
"""A row for each repeated impression, and for each with a click, however late its first one came.

The `answer` is the place of that click.
"""

# What has been seen of the current id.
_NOTHING, _LONE_CLICK, _UNCLICKED, _ANSWERED = range(4)
_COUNTED = ("repeated_impressions", "repeated_clicks", "late_clicks", "orphan_clicks")
_STATE = np.dtype([(name, "i8") for name in ("known", "since", "place", *_COUNTED)])


class Windows(NamedTuple):
    """--wait and --remember, in ticks."""

    wait: int
    remember: int


def as_ticks(seconds: float) -> int:
    return round(min(seconds * TICKS_IN_SECOND, _FOREVER))


class _Events(NamedTuple):
    is_new_id: np.ndarray
    ticks: np.ndarray
    places: np.ndarray
    is_click: np.ndarray
    decided: np.ndarray
    """Output: the place of the impression that each event decides, or -1."""
    is_kept: np.ndarray
    delays: np.ndarray
    answers: np.ndarray


class Labeller:
    def __init__(self, windows: Windows) -> None:
        self._windows = windows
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
            delays, answers = np.zeros((2, len(batch)), np.int64)
            arrays = _Events(is_new_id, ticks, places, is_click, decided, is_kept, delays, answers)
            _decide(arrays, self._windows, self._state)
            columns = [each[decided >= 0] for each in (decided, is_kept, delays, answers)]
            yield pa.record_batch(columns, schema=DECISIONS)

    def counts(self) -> dict[str, int]:
        """Return how many events were repeated, late or without an impression."""
        return {name: int(self._state[0][name]) for name in _COUNTED}


@kernel
def _decide(events: _Events, windows: Windows, states: np.ndarray) -> None:
    state = states[0]
    for i in range(len(events.ticks)):
        tick = events.ticks[i]
        if events.is_new_id[i]:
            state.known = _NOTHING
        if events.is_click[i] and state.known == _UNCLICKED:
            events.decided[i], events.delays[i] = state.place, tick - state.since
            events.answers[i] = events.places[i]
        if tick - state.since > windows.remember:
            state.known = _NOTHING
        if events.is_click[i]:
            if state.known == _NOTHING:
                state.known, state.since, state.place = _LONE_CLICK, tick, events.places[i]
                state.orphan_clicks += 1  # Until its impression comes.
            elif state.known == _UNCLICKED:
                state.known = _ANSWERED
                state.late_clicks += tick - state.since > windows.wait
            else:
                state.repeated_clicks += 1
        elif state.known == _NOTHING:
            state.known, state.since, state.place = _UNCLICKED, tick, events.places[i]
        elif state.known == _LONE_CLICK:
            state.known, state.since, events.decided[i] = _ANSWERED, tick, events.places[i]
            events.answers[i] = state.place
            state.orphan_clicks -= 1
        else:
            events.decided[i], events.is_kept[i] = events.places[i], False
            state.repeated_impressions += 1
