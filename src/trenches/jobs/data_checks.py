"""Warnings about the data that are gathered over a whole run."""

import numpy as np

from trenches import limits
from trenches.checks.time_jump import place_of
from trenches.engine.explanation import pair_strengths
from trenches.features.batch import Batch, Targets
from trenches.features.cells.rows import FeatureRows
from trenches.features.schema.schema import Schema
from trenches.notices import Notices
from trenches.state.state import State

_FEWEST_VALUES = 20
_GOES_BACK = (
    " The times go back into an earlier run's: the model may have learned these rows twice."
)


class DataChecks:
    """Looks at every batch of a job for heavy rows and times out of order."""

    def __init__(self, notices: Notices, latest_time: float | None = None) -> None:
        self._notices, self.latest_time = notices, latest_time
        self._late_rows, self._first_late, self._goes_back = 0, "", False
        self._earlier_runs = -np.inf if latest_time is None else latest_time

    def see(self, batch: Batch) -> None:
        if batch.targets is None or not batch.rows:
            return
        heaviest = _given_weights(batch, batch.targets).max()
        if heaviest >= limits.HUGE_WEIGHT:
            self._notices.warn(
                f"Row weights reach {heaviest:g}. Such a row makes one huge step, so rows that "
                "stand for many impressions train badly: give their counts with --impressions.",
                about="huge weight",
            )
        if batch.targets.times is not None:
            self._see_times(batch, batch.targets.times)

    def _see_times(self, batch: Batch, times: np.ndarray) -> None:
        before = -np.inf if self.latest_time is None else self.latest_time
        latest = np.fmax.accumulate(np.concatenate([[before], times]))
        # Rows of counts are shuffled, so only those of earlier runs can come too late.
        earlier = self._earlier_runs if batch.schema.impressions else latest[:-1]
        earlier = -np.inf if batch.schema.stage else earlier  # Stages come long after their times.
        late = np.flatnonzero(times < earlier)
        if len(late) and not self._late_rows:
            self._first_late = str(place_of(batch, late[0]))
        self._goes_back |= bool(len(late)) and times[late[0]] < self._earlier_runs
        self._late_rows += len(late)
        self.latest_time = float(latest[-1]) if np.isfinite(latest[-1]) else None

    def report(self) -> None:
        if self._late_rows:
            self._notices.warn(
                f"Times are out of order: {self._late_rows:,} rows are older than one learned before "
                f"them, first at {self._first_late}. Sort by time, or the progressive loss is "
                "not what live traffic would see." + _GOES_BACK * bool(self._goes_back)
            )


def _given_weights(batch: Batch, targets: Targets) -> np.ndarray:
    """Return the rows' weights as given, before subsampling scaled them."""
    if batch.block.sampling is None:
        return targets.weights
    return targets.weights / np.maximum(1, batch.block.sampling["factor"][batch.kept])


def _weighted_shares(state: State, schema: Schema, features: FeatureRows) -> dict[str, float]:
    """Return, for each column, the share of its values in the rows that have a weight."""
    names, weights = schema.signal_names, state.engine.weights_of(features.keys, 0)
    values = np.bincount(features.signals, minlength=len(names)).astype(float)
    weighted = np.bincount(features.signals[weights != 0], minlength=len(names))
    columns = range(1, len(schema.columns) + 1)
    return {
        names[s]: round(weighted[s] / values[s], 3) for s in columns if values[s] >= _FEWEST_VALUES
    }


def note_last_rows(state: State, schema: Schema, features: FeatureRows, notices: Notices) -> None:
    """Keep in the history what the last rows learned show of the columns, alone and in pairs."""
    members = state.engine.members
    state.history.weighted_shares |= _weighted_shares(state, schema, features)
    if members.machines:
        state.history.interactions = pair_strengths(members, state.engine.mix(0), features, schema)
    in_use = [each.vectors for each in members.machines.values() if each.vectors]
    if not state.settings.auto and any(len(each.fields) < 2 for each in in_use):
        notices.warn(
            "Interactions need two fields, and so far these rows have fewer. A field is a column, or "
            "a namespace of vw or libffm text; libsvm text and matrices have only one."
        )
