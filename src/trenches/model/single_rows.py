"""Learning and predicting a dict, or a few, at a time."""

import itertools
import math
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from trenches import limits
from trenches.errors import DataError, SettingsError, quoted
from trenches.features.batch import Batch
from trenches.features.dicts import DictHasher
from trenches.features.encoder import Encoder
from trenches.features.rows import Targets
from trenches.features.schema import Column
from trenches.metrics.losses import log_losses
from trenches.metrics.scoreboard import Outcomes
from trenches.model import calibrating
from trenches.model.job import Job
from trenches.model.predicting import Predicted, Predictor
from trenches.model.state import State
from trenches.model.training import learn_batch, tally_losses
from trenches.model.watch import Watch
from trenches.notices import Notices
from trenches.readers.block import folded
from trenches.readers.dicts import Dicts, Row

_LABELS = dict.fromkeys(["1", "1.0", "true", "yes"], 1.0) | dict.fromkeys(
    ["0", "0.0", "-1", "-1.0", "false", "no"], 0.0
)
_MOST_UNNAMED = 1024
_MOST_QUEUED_FEATURES = 2**14


class SingleRows:
    """Call its methods with the state's lock held.

    A row is checked at once, but is learned with those that follow it, which shares out the cost
    of a call to the engine. So `catch_up` before looking at the state.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self.notices = Notices()
        self._hasher: DictHasher | None = None
        self._slicer: DictHasher | None = None
        self.queued: list[tuple[bytes, float, float]] = []
        self._queued_features = self._unnamed_rows = 0
        self._unnamed: deque[tuple[DictHasher, bytes, int, np.ndarray]] = deque()
        state.names.backlog = self._name_backlog

    def predict(self, rows: Sequence[Row], predictor: Predictor) -> list[Predicted]:
        """In one piece or several."""
        schema, hasher = self._state.trained_schema, self._current_hasher()
        text = hasher and hasher.spelled(rows, learning=False)
        if hasher and text and (features := hasher.hash(text, len(rows), learning=False)):
            keys = self._slice_keys(rows, predictor.column) if predictor.column else None
            if keys is not None or not predictor.column:
                return [predictor.of(features, schema, keys)]
        return list(map(predictor.of_batch, self._batches(rows, False, predictor.column)))

    def _slice_keys(self, rows: Sequence[Row], column: Column) -> np.ndarray | None:
        if self._slicer is None or self._slicer.schema.columns != (column,):
            self._slicer = DictHasher.of_column(column, self._state.settings)
        return self._slicer.column_keys(rows)

    def learn(self, row: Row, label: Any, weight: float | None) -> None:
        state, hasher = self._state, self._current_hasher()
        state.check_can_learn()
        if state.settings.subsample < 1:
            raise SettingsError(
                "One row at a time, queries cannot be subsampled. Use learn, or go on from "
                "trenches.load(path, subsample=1)."
            )
        target = _LABELS.get(str(label).strip().lower())
        if target is None:
            raise DataError(
                f"{quoted(str(label))} is not a label. Labels are 1/0, 1/-1, true/false or yes/no."
            )
        weight = self._weight(row, weight) if weight is not None or state.settings.weight else 1.0
        is_plain = weight < limits.HUGE_WEIGHT and not (state.settings.calibrate or state.layer)
        text = hasher and is_plain and hasher.spelled([row], learning=True)
        if hasher and text and (features := hasher.hash(text, 1, learning=True)):
            self.queued.append((text, target, weight))
            self._queued_features += len(features.keys) + 1
            if self._queued_features >= _MOST_QUEUED_FEATURES:
                self.catch_up()
        else:
            self._learn_odd_row(row, Targets(np.array([target]), np.array([weight])))

    def catch_up(self) -> None:
        if not self.queued:
            return
        texts, labels, weights = zip(*self.queued, strict=True)
        self.queued, self._queued_features = [], 0
        state, hasher, text, rows = self._state, self._hasher, b"".join(texts), len(texts)
        features = hasher and hasher.hash(text, rows, learning=True)
        assert hasher and features
        targets = Targets(np.array(labels), np.array(weights))
        log_odds, woken = state.engine.learn(
            features, hasher.schema, targets.labels, targets.weights
        )
        state.history.rows += rows
        state.history.rows_read += rows
        if len(log_odds) > 1:
            self._tally(state.probabilities(log_odds), targets)
        if len(woken) and state.settings.names:
            self._unnamed.append((hasher, text, rows, features.keys[woken]))
            self._unnamed_rows += rows
            if self._unnamed_rows >= _MOST_UNNAMED:
                self._name_backlog()

    def _learn_odd_row(self, row: Row, targets: Targets) -> None:
        self.catch_up()
        (batch,) = self._batches([row], True, calibrating.settled_column(self._state))
        batch.targets = targets
        predicted = learn_batch(self._state, batch)
        self._tally(predicted, targets)
        outcomes = Outcomes.of(batch, False, self._state.settings.negative_rate)
        calibrating.follow(self._state, predicted, outcomes, self.notices)
        watch = Watch(self.notices)
        watch.see(batch, learning=True)
        watch.report()
        if self._hasher and max(batch.largest.values(), default=0) >= self._hasher.largest:
            self._hasher.largest = limits.VALUE

    def _tally(self, predicted: np.ndarray, targets: Targets) -> None:
        tally_losses(
            self._state,
            log_losses(predicted, targets.labels),
            targets.in_full_log(self._state.settings.negative_rate),
        )

    def _weight(self, row: Row, weight: Any) -> float:
        if weight is None:
            column = folded(self._state.settings.weight or "")
            weight = next((value for key, value in row.items() if folded(str(key)) == column), 1)
        try:
            number = float(weight)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not 0 <= number <= limits.WEIGHT:
            raise DataError(f"{quoted(str(weight))} is not a weight from 0 to {limits.WEIGHT:g}.")
        return number

    def _current_hasher(self) -> DictHasher | None:
        schema = self._state.schema
        if schema is None or schema.sparse:
            return None
        if self._hasher is None or self._hasher.schema is not schema:
            self._hasher = DictHasher(schema, self._state.settings)
        return self._hasher

    def _batches(self, rows: Sequence[Row], learns: bool, by: Column | None) -> list[Batch]:
        settings = self._state.settings.changed({"skip_bad_rows": False})
        binder = Job(self._state, (), settings, self.notices).binder(False, by, learns=learns)
        bound = binder.bind(Dicts(rows).blocks(binder.request))
        batches = [batch for encoder, block in bound for batch in encoder.encode(block)]
        for row in rows if self._hasher else ():
            self._hasher.accept(row)  # type: ignore[union-attr]
        return batches

    def _name_backlog(self) -> None:
        """Names come from the encoder, so they wait until there are enough rows to pay for it."""
        taken, self._unnamed_rows = [self._unnamed.popleft() for _ in range(len(self._unnamed))], 0
        for hasher, group in itertools.groupby(taken, key=lambda each: each[0]):
            _, texts, rows, keys = zip(*group, strict=True)
            block, woken = hasher.block(b"".join(texts), sum(rows)), np.concatenate(keys)
            encoder = Encoder(hasher.schema, block.header, self._state.settings, False, {}, None)
            for batch in encoder.encode(block):
                self._state.names.add(batch, np.flatnonzero(np.isin(batch.features.keys, woken)))
