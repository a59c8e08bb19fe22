"""Learning and predicting one dict at a time."""

from typing import Any

import numpy as np

from trenches import limits
from trenches.cells.parsing import label_of
from trenches.errors import SettingsError
from trenches.features.batch import Targets
from trenches.jobs import calibrating
from trenches.jobs.data_checks import DataChecks
from trenches.jobs.dict_rows import DictRows, weight_of
from trenches.jobs.learning import learn_batch, learn_rows, record_learned
from trenches.jobs.predictor import Predicted, Predictor
from trenches.metrics.scoreboard import Outcomes
from trenches.notices import Notices
from trenches.readers.sources.dicts import Row
from trenches.state.state import State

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
        self._queued: list[tuple[bytes, float, float]] = []
        self._queued_features = 0

    def predict(self, row: Row, predictor: Predictor) -> Predicted:
        plain = self._rows.predict_plain([row], predictor)
        return plain or predictor.of_batch(*self._rows.batches([row], predictor.column))

    def learn(self, row: Row, label: Any, weight: float | None) -> None:
        state, coder = self._state, self._rows.coder
        state.check_can_learn()
        if state.settings.subsample < 1:
            raise SettingsError(
                "One row at a time, queries cannot be subsampled. Use learn, or go on from "
                "trenches.load(path, subsample=1)."
            )
        target, weight = label_of(str(label)), weight_of(row, state.settings.weight, weight)
        is_plain = weight < limits.HUGE_WEIGHT and not (state.settings.calibrate or state.layer)
        text = coder and is_plain and coder.as_text([row], learning=True)
        if coder and text and (coded := coder.code(text, 1, learning=True)):
            self._queued.append((text, target, weight))
            self._queued_features += len(coded[0].codes) + 1
            if self._queued_features >= _MOST_QUEUED_FEATURES:
                self.catch_up()
        else:
            self._learn_unusual_row(row, Targets(np.array([target]), np.array([weight])))

    def catch_up(self) -> None:
        """Learn the rows that are queued."""
        if not self._queued:
            return
        texts, labels, weights = zip(*self._queued, strict=True)
        self._queued, self._queued_features = [], 0
        state, coder = self._state, self._rows.coder
        coded = coder and coder.code(b"".join(texts), len(texts), learning=True)
        assert coder and coded
        targets = Targets(np.array(labels), np.array(weights))
        predicted = learn_rows(state, coder.schema, *coded, targets)
        outcomes = Outcomes(targets.labels, targets.in_full_log(state.settings.negative_rate), {})
        record_learned(state, predicted, outcomes, len(texts), self.notices)

    def _learn_unusual_row(self, row: Row, targets: Targets) -> None:
        self.catch_up()
        (batch,) = self._rows.batches([row], calibrating.settled_column(self._state), learns=True)
        batch.targets = targets
        learn_batch(self._state, batch, self.notices)
        checks = DataChecks(self.notices)
        checks.see(batch, learning=True)
        checks.report()
        if batch.base.largest and (coder := self._rows.coder):
            coder.allows_huge = True
