"""Learning and predicting a dict, or a few, at a time."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from trenches import limits
from trenches.errors import DataError, SettingsError, quoted
from trenches.features.batch import Batch, Targets
from trenches.features.binding import Binder
from trenches.features.dicts import DictHasher
from trenches.features.rows import Features
from trenches.features.schema import Schema
from trenches.metrics.losses import log_losses, probabilities
from trenches.model.state import State
from trenches.model.training import learn_batch, tally_losses
from trenches.model.watch import Watch
from trenches.notices import Notices
from trenches.readers.block import folded
from trenches.readers.dicts import Dicts, Row

_CLICK, _NON_CLICK, _WEIGHT_OF_ONE = np.ones(1), np.zeros(1), np.ones(1)
_LABELS = dict.fromkeys(["1", "1.0", "true", "yes"], _CLICK) | dict.fromkeys(
    ["0", "0.0", "-1", "-1.0", "false", "no"], _NON_CLICK
)
_MOST_UNNAMED = 1024


class SingleRows:
    """Call its methods with the state's lock held."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.notices = Notices()
        self._hasher: DictHasher | None = None
        self._unnamed: deque[tuple[Row, np.ndarray]] = deque()
        state.names.backlog = self._name_backlog

    def features(self, rows: Sequence[Row]) -> list[Features]:
        hasher = self._current_hasher()
        if hasher and (features := hasher.hash(rows, learning=False)):
            return [features]
        self._state.trained_schema
        return [batch.features for batch in self._batches(rows, learns=False)]

    def learn(self, row: Row, label: Any, weight: float | None) -> None:
        state, hasher = self._state, self._current_hasher()
        state.check_can_learn()
        if state.settings.subsample < 1:
            raise SettingsError(
                "One row at a time, queries cannot be subsampled. Use learn, or go on from "
                "trenches.load(path, subsample=1)."
            )
        labels = _LABELS.get(str(label).strip().lower())
        if labels is None:
            raise DataError(
                f"{quoted(str(label))} is not a label. Labels are 1/0, 1/-1, true/false or yes/no."
            )
        is_weighted = weight is not None or state.settings.weight
        weights = self._weights(row, weight) if is_weighted else _WEIGHT_OF_ONE
        features = hasher.hash([row], learning=True) if hasher else None
        if features is None or (is_weighted and weights[0] >= limits.HUGE_WEIGHT):
            (batch,) = self._batches([row], learns=True)
            batch.targets = Targets(labels, weights)
            self._tally(learn_batch(state, batch), labels, weights)
            watch = Watch(self.notices)
            watch.see(batch, learning=True)
            watch.report()
            if hasher and max(batch.largest.values(), default=0) >= hasher.largest:
                hasher.largest = limits.VALUE
            return
        log_odds, woken = state.engine.learn(features, state.trained_schema, labels, weights)
        state.history.rows += 1
        state.history.rows_read += 1
        if len(log_odds) > 1:
            self._tally(probabilities(log_odds), labels, weights)
        if len(woken) and state.settings.names:
            self._unnamed.append((dict(row), features.keys[woken]))
            if len(self._unnamed) >= _MOST_UNNAMED:
                self._name_backlog()

    def _tally(self, predicted: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        tally_losses(self._state, log_losses(predicted, labels), weights)

    def _weights(self, row: Row, weight: Any) -> np.ndarray:
        if weight is None:
            column = folded(self._state.settings.weight or "")
            weight = next((value for key, value in row.items() if folded(str(key)) == column), 1)
        try:
            number = float(weight)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not 0 <= number <= limits.WEIGHT:
            raise DataError(f"{quoted(str(weight))} is not a weight from 0 to {limits.WEIGHT:g}.")
        return np.array([number])

    def _current_hasher(self) -> DictHasher | None:
        schema = self._state.schema
        if schema is None or schema.sparse:
            return None
        if self._hasher is None or self._hasher.schema is not schema:
            self._hasher = DictHasher(schema, self._state.settings)
        return self._hasher

    def _batches(self, rows: Sequence[Row], learns: bool) -> list[Batch]:
        batches = self._encoded(rows, self._state.schema, self.notices, learns)
        for row in rows if self._hasher else ():
            self._hasher.accept(row)  # type: ignore[union-attr]
        return batches

    def _encoded(
        self, rows: Sequence[Row], schema: Schema | None, notices: Notices, learns: bool
    ) -> list[Batch]:
        settings = self._state.settings.changed({"skip_bad_rows": False})
        binder = Binder(schema, settings, notices, labelled=False, learns=learns)
        bound = binder.bind(Dicts(rows).blocks(binder.request))
        return [batch for encoder, block in bound for batch in encoder.encode(block)]

    def _name_backlog(self) -> None:
        """Names come from the encoder, so they wait until there are enough rows to pay for it."""
        taken = [self._unnamed.popleft() for _ in range(len(self._unnamed))]
        if taken:
            rows, keys = zip(*taken, strict=True)
            woken = np.concatenate(keys)
            for batch in self._encoded(rows, self._state.schema, Notices(), learns=False):
                self._state.names.add(batch, np.flatnonzero(np.isin(batch.features.keys, woken)))
