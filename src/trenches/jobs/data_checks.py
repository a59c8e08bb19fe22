"""Warnings about the data that are gathered over a whole run."""

from collections import Counter

import numpy as np

from trenches import limits
from trenches.cells.coded_rows import CodedRows
from trenches.engine.explanation import pair_strengths
from trenches.engine.variants import Scored
from trenches.errors import listed, quoted
from trenches.features.batch import Batch, Targets
from trenches.notices import Notices
from trenches.schema import schema
from trenches.schema.schema import Schema
from trenches.schema.signals import used_signals
from trenches.state.state import State

_ROWS_FOR_UNSEEN = 50_000
_FEWEST_VALUES = 20
_NEARLY_ALL = 0.95
_SHORTEST_RUN, _NEGLIGIBLE_CHANCE = 30, 1e-9


class DataChecks:
    """Looks at every batch of a job for odd values, heavy rows, and times or labels out of order."""

    def __init__(self, notices: Notices, latest_time: float | None = None) -> None:
        self._notices, self.latest_time = notices, latest_time
        self._fractions: Counter[str] = Counter()
        self._late_rows, self._first_late = 0, ""
        self._rows = self._clicks = 0
        self._last_label, self._last_run = 0.0, 0

    def see(self, batch: Batch, learning: bool) -> None:
        self._fractions.update(batch.base.fractions)
        if not learning or batch.targets is None or not batch.rows:
            return
        is_sparse = batch.schema.sparse
        for name, largest in batch.base.largest.items():
            if largest >= limits.HUGE_NUMBER:
                self._notices.warn(
                    f"{'Feature' if is_sparse else 'Column'} {quoted(name)} is numeric and reaches "
                    f"{largest:g}. Values that large swamp all other features: scale it"
                    + ("." if is_sparse else f", or take it with --bucket {quoted(name)}."),
                    about="huge value" if is_sparse else f"huge {name}",
                )
        if (heaviest := _given_weights(batch, batch.targets).max()) >= limits.HUGE_WEIGHT:
            self._notices.warn(
                f"Row weights reach {heaviest:g}. Such a row makes one huge step, so rows that "
                "stand for many impressions train badly: give each impression its own row.",
                about="huge weight",
            )
        self._see_labels(batch.targets.labels)
        if batch.targets.times is not None:
            self._see_times(batch, batch.targets.times)

    def _see_labels(self, labels: np.ndarray) -> None:
        self._rows, self._clicks = self._rows + len(labels), self._clicks + int(labels.sum())
        run = int((labels[::-1] != labels[-1]).argmax()) or len(labels)
        goes_on = run == len(labels) and labels[-1] == self._last_label
        self._last_label, self._last_run = labels[-1], run + (self._last_run if goes_on else 0)

    def _see_times(self, batch: Batch, times: np.ndarray) -> None:
        before = -np.inf if self.latest_time is None else self.latest_time
        latest = np.fmax.accumulate(np.concatenate([[before], times]))
        late = np.flatnonzero(times < latest[:-1])
        if len(late) and not self._late_rows:
            row = late[0] if batch.kept is None else batch.kept[late[0]]
            self._first_late = str(batch.block.where(row))
        self._late_rows += len(late)
        self.latest_time = float(latest[-1]) if np.isfinite(latest[-1]) else None

    def report(self) -> None:
        for name, count in self._fractions.items():
            self._notices.warn(
                f"Column {quoted(name)} began with integers and is categorical, but fractions came "
                f"later: {count:,}. If it is a quantity, train anew with --bucket {quoted(name)}."
            )
        alike = self._clicks if self._last_label else self._rows - self._clicks
        if (
            self._last_run >= _SHORTEST_RUN
            and (alike / self._rows) ** self._last_run < _NEGLIGIBLE_CHANCE
        ):
            self._notices.warn(
                f"The last {self._last_run:,} rows are all {'' if self._last_label else 'non-'}clicks. "
                "The model follows its latest rows, so its predictions are off, however good the "
                "progressive loss. Put the rows in time order, or shuffle them."
            )
        if self._late_rows:
            self._notices.warn(
                f"Times are out of order: {self._late_rows:,} rows are older than one learned before "
                f"them, first at {self._first_late}. Sort by time, or the progressive loss is "
                "not what live traffic would see."
            )


def _given_weights(batch: Batch, targets: Targets) -> np.ndarray:
    """Return the rows' weights as given, before subsampling scaled them."""
    if batch.block.sampling is None:
        return targets.weights
    return targets.weights / np.maximum(1, batch.block.sampling["factor"][batch.kept])


class UnseenValueCheck:
    """Looks at the first rows that are predicted for columns that the model does not recognise."""

    def __init__(self, state: State, variant: int) -> None:
        self._state, self._schema, self._rows = state, state.trained_schema, 0
        self._used = used_signals(self._schema, state.settings_of(variant))
        self._values = np.zeros(len(self._schema.signal_names))
        self._found = np.zeros(len(self._schema.signal_names))

    def see(self, scored: Scored) -> None:
        if self._rows < _ROWS_FOR_UNSEEN:
            self._rows += scored.features.rows
            values, found = _count_values(scored.features, scored.working.slots != 0, self._schema)
            self._values, self._found = self._values + values, self._found + found

    def report(self, notices: Notices) -> None:
        unseen = [
            column.title
            for signal, column in enumerate(self._schema.columns, 1)
            if self._used[signal]
            and self._values[signal] >= _FEWEST_VALUES
            and self._found[signal]
            < (1 - _NEARLY_ALL) * self._values[signal] * self._expected_share(column)
        ]
        if unseen:
            notices.warn(
                f"Nearly all values are new to the model, and so add nothing, in {listed(unseen)}. "
                "Are they spelled as they were in training?"
            )

    def _expected_share(self, column: schema.Column) -> float:
        """Return the share of values to expect to find. Some models hold only part of what they saw."""
        if not self._state.is_serving and not self._state.settings.inclusion:
            return 1.0
        share = self._state.history.weighted_shares.get(column.title, 0.0)
        return share if share >= 0.2 else 0.0


def _count_values(features: CodedRows, chosen: np.ndarray, schema: Schema) -> list[np.ndarray]:
    """Return how many values each signal has in the rows, and how many have a `chosen` code."""
    counts, size = np.bincount(features.codes, minlength=len(chosen)), len(schema.signal_names)
    return [np.bincount(features.signals, each, size) for each in (counts, counts * chosen)]


def _weighted_shares(state: State, schema: Schema, features: CodedRows) -> dict[str, float]:
    """Return, for each column, the share of its values in the rows that have a weight."""
    names, weights = schema.signal_names, state.engine.weights_of(features.keys, 0)
    values, weighted = _count_values(features, weights != 0, schema)
    columns = range(1, len(schema.columns) + 1)
    return {
        names[s]: round(weighted[s] / values[s], 3) for s in columns if values[s] >= _FEWEST_VALUES
    }


def note_last_rows(state: State, schema: Schema, features: CodedRows, notices: Notices) -> None:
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
