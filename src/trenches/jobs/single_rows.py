"""Learning and predicting one dict at a time."""

import itertools
from collections import deque
from typing import Any

import numpy as np

from trenches import limits
from trenches.errors import DataError, SettingsError, quoted
from trenches.features.dicts import DictHasher
from trenches.features.encoder import Encoder
from trenches.features.rows import Targets
from trenches.jobs import calibrating
from trenches.jobs.data_checks import DataChecks
from trenches.jobs.dict_rows import DictRows, weight_of
from trenches.jobs.predictor import Predicted, Predictor
from trenches.jobs.training import learn_and_follow, tally_losses
from trenches.metrics.losses import log_losses
from trenches.notices import Notices
from trenches.readers.sources.dicts import Row
from trenches.state.state import State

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
        self._rows = DictRows(state, self.notices)
        self.queued: list[tuple[bytes, float, float]] = []
        self._queued_features = self._unnamed_rows = 0
        self._unnamed: deque[tuple[DictHasher, bytes, int, np.ndarray]] = deque()
        state.names.backlog = self._name_backlog

    def predict(self, row: Row, predictor: Predictor) -> Predicted:
        plain = self._rows.predict_plain([row], predictor)
        return plain or predictor.of_batch(*self._rows.batches([row], predictor.column))

    def learn(self, row: Row, label: Any, weight: float | None) -> None:
        state, hasher = self._state, self._rows.hasher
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
        weight = weight_of(row, state.settings.weight, weight)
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
        state, hasher, text, rows = self._state, self._rows.hasher, b"".join(texts), len(texts)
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
        (batch,) = self._rows.batches([row], calibrating.settled_column(self._state), learns=True)
        batch.targets = targets
        learn_and_follow(self._state, batch, self.notices)
        checks = DataChecks(self.notices)
        checks.see(batch, learning=True)
        checks.report()
        if (hasher := self._rows.hasher) and max(
            batch.largest.values(), default=0
        ) >= hasher.largest:
            hasher.largest = limits.VALUE

    def _tally(self, predicted: np.ndarray, targets: Targets) -> None:
        tally_losses(
            self._state,
            log_losses(predicted, targets.labels),
            targets.in_full_log(self._state.settings.negative_rate),
        )

    def _name_backlog(self) -> None:
        """Names come from the encoder, so they wait until there are enough rows to pay for it."""
        taken, self._unnamed_rows = [self._unnamed.popleft() for _ in range(len(self._unnamed))], 0
        for hasher, group in itertools.groupby(taken, key=lambda each: each[0]):
            _, texts, rows, keys = zip(*group, strict=True)
            block, woken = hasher.block(b"".join(texts), sum(rows)), np.concatenate(keys)
            encoder = Encoder(hasher.schema, block.header, self._state.settings, False, {}, None)
            for batch in encoder.encode(block):
                self._state.names.add(batch, np.flatnonzero(np.isin(batch.features.keys, woken)))
