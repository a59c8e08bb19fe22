"""Learning and predicting one dict at a time."""

from typing import Any

import numpy as np

from trenches import limits
from trenches.checks.huge_values import HugeValues
from trenches.checks.stopping import Guard
from trenches.checks.time_jump import TimeJump
from trenches.engine.family import TrainingBatch
from trenches.engine.plain_linear import MOST_KEYS
from trenches.errors import SettingsError
from trenches.features.batch import Targets
from trenches.features.cells.parsing import label_of
from trenches.features.cells.rows import FeatureRows
from trenches.features.dicts import DictCoder
from trenches.jobs import calibrating
from trenches.jobs.auctions import Auctions
from trenches.jobs.column_shifts import warn_of_empty_row
from trenches.jobs.data_checks import DataChecks
from trenches.jobs.dict_rows import DictRows, counts_of, times_of, value_in, weight_of
from trenches.jobs.learning import learn_batch, learn_rows, record_learned, training_batch
from trenches.jobs.learning_counts import learn_counts
from trenches.jobs.predictor import Predicted, Predictor
from trenches.metrics.scoreboard import Outcomes
from trenches.notices import Notices
from trenches.readers.sources.dicts import Row
from trenches.state.names import RowText
from trenches.state.state import State

_MOST_QUEUED_FEATURES = 2**14
_ROWS_BETWEEN_FITS, _SHARE_OF_LIFE = 2048, 16

Queued = list[tuple[bytes, float, float]]
"""Each row's text, label and weight."""


class SingleRows:
    """Call its methods with the state's lock held.

    A row is checked at once, but is learned with those that follow it, which shares out the cost
    of a call to the engine. So `catch_up` before looking at the state.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self.notices = Notices()
        self._rows = DictRows(state, self.notices)
        self.auctions = Auctions(self._rows)
        self._time_jump = TimeJump(Guard(state.settings.allow, self.notices, False), state)
        self._huge_values = HugeValues(Guard((), self.notices), state.settings)
        self._queued: Queued = []
        self._unfollowed: Queued = []
        """Rows that were learned the short way, and that the sample of recent rows still lacks."""
        self._queued_features = 0
        self._newest: FeatureRows
        """The features of the last row in the queue."""

    def plain_probability(self, row: Row) -> float | None:
        """Return the row's probability if both it and the model are plain, else None."""
        self.prepare_to_predict()
        coder = self._rows.coder if self._rows.linear and not self._state.layer else None
        coded = coder and coder.code_dict(row)
        has_values = coded and len(coded[1].keys) > 1
        return self._rows.plain_probability(coded[1]) if coded and has_values else None

    def predict(self, row: Row, predictor: Predictor) -> Predicted:
        if auction := self._rows.plain_auction([row], predictor.column):
            found = predictor.of_auction(auction)
        else:
            (batch,) = self._rows.batches([row], predictor.column)
            found = predictor.of_batch(batch)
        warn_of_empty_row(self._state, found.scored.features, self.notices)
        return found

    def learn(self, row: Row, label: Any, weight: float | None) -> None:
        state, coder = self._state, self._rows.coder
        state.check_can_learn()
        if state.settings.subsample < 1:
            raise SettingsError(
                "One row at a time, queries cannot be subsampled. Use learn, or go on from "
                "trenches.load(path, subsample=1)."
            )
        settings, weight = state.settings, weight_of(row, state.settings.weight, weight)
        shown = value_in(row, settings.impressions) if settings.impressions else None
        target, shown = (label_of(str(label)), None) if shown is None else counts_of(label, shown)
        is_plain = weight < limits.HUGE_WEIGHT and not (
            settings.calibrate or state.layer or settings.forgets_by_time or shown is not None
        )
        coded = coder and is_plain and coder.code_dict(row)
        if coded and (size := _size(*coded)) < _MOST_QUEUED_FEATURES:
            text, self._newest = coded
            self._queued.append((text, target, weight))
            self._queued_features += size
            if self._queued_features >= _MOST_QUEUED_FEATURES:
                self.catch_up()
        else:
            times = times_of([row], state, self.notices)
            impressions = None if shown is None else np.array([shown])
            self._learn_unusual_row(
                row, Targets(np.array([target]), np.array([weight]), times, impressions)
            )

    def prepare_to_predict(self) -> None:
        """Catch up for a prediction that cannot afford to fit the level after every row."""
        self._learn_queued()
        state = self._state
        due = min(_ROWS_BETWEEN_FITS, 1 + state.history.rows // _SHARE_OF_LIFE)
        if state.engine.rows_since_fit + len(self._unfollowed) >= due:
            self._follow()
            state.fit_level()

    def catch_up(self) -> None:
        """Bring the state up to all the rows given."""
        self._learn_queued()
        self._follow()

    def _follow(self) -> None:
        rows, self._unfollowed = self._unfollowed, []
        if rows:
            self._state.engine.follow(self._as_batch(rows)[0], None)

    def _as_batch(self, rows: Queued) -> tuple[TrainingBatch, RowText]:
        coder = self._rows.coder
        assert coder
        texts, labels, weights = zip(*rows, strict=True)
        text = b"".join(texts)
        features = coder.code(text, len(texts), learning=True)
        assert features
        targets = Targets(np.array(labels), np.array(weights))
        batch = training_batch(self._state, coder.schema, features, targets)
        return batch, _row_text(coder, text, features)

    def _learn_queued(self) -> None:
        if not self._queued:
            return
        queued, self._queued, self._queued_features = self._queued, [], 0
        state, coder = self._state, self._rows.coder
        assert coder
        if len(queued) == 1 and self._learn_plain_row(coder, *queued[0]):
            return
        self._follow()
        batch, names = self._as_batch(queued)
        predicted = learn_rows(state, batch, names)
        outcomes = Outcomes(batch.labels, batch.weights, {}).in_full_log(
            state.settings.negative_rate
        )
        record_learned(state, predicted, outcomes, len(queued))

    def _learn_plain_row(self, coder: DictCoder, text: bytes, label: float, weight: float) -> bool:
        """Learn and record one row the short way, and return whether that was possible."""
        state, linear, row = self._state, self._rows.linear, self._newest
        if not linear or not weight or state.recent or len(row.keys) > MOST_KEYS:
            return False
        gained = linear.learn(row, coder.schema, label, weight)
        if len(gained) and state.settings.names:
            state.names.add(gained, _row_text(coder, text, row))
        if state.engine.sample:
            self._unfollowed.append((text, label, weight))
        state.history.rows += 1
        state.history.rows_read += 1
        return True

    def _learn_unusual_row(self, row: Row, targets: Targets) -> None:
        self.catch_up()
        (batch,) = self._rows.batches([row], calibrating.settled_column(self._state), learns=True)
        batch.targets = targets
        self._time_jump.see(batch)
        if batch.base.largest:
            self._huge_values.rows = self._state.history.rows  # It does not see the plain rows.
            self._huge_values.see(batch)
            self._huge_values.finish()
        if targets.impressions is None:
            learn_batch(self._state, batch)
        else:
            learn_counts(self._state, [batch], self.notices)
        checks = DataChecks(self.notices)
        checks.see(batch)
        checks.report()


def _size(text: bytes, features: FeatureRows) -> int:
    """Return about how many features some rows have. Very long text counts as more."""
    return len(features.keys) + 1 + len(text) // 2**12


def _row_text(coder: DictCoder, text: bytes, features: FeatureRows) -> RowText:
    # A column crossed with itself gives names in the order of the words in the first row seen.
    return RowText(text, _size(text, features), coder.names_of, not coder.has_self_cross)
