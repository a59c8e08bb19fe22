"""Another saved model, which scores the rows of a job in its own way."""

import numpy as np

from trenches.errors import DataError
from trenches.features.batch import Batch
from trenches.features.encoder import Encoder
from trenches.metrics.losses import probabilities
from trenches.model.job import Job
from trenches.model.state import State
from trenches.notices import Notices
from trenches.readers.block import Header
from trenches.settings import Settings


class Rival:
    def __init__(self, name: str, state: State, run: Settings) -> None:
        """It takes the settings of the `run` that are no part of a model."""
        self.name, self._state, self._variant = name, state, state.variant(None)
        self.nonzero, self.fault = state.engine.nonzero(self._variant), ""
        job = Job(state, (), state.settings.changed(run.options()), Notices())
        self._binder = job.binder(labelled=False, unused=state.unused([self._variant]))
        self._bound: tuple[Header, Encoder] | None = None

    def predict(self, batch: Batch) -> np.ndarray:
        """For the rows that the batch kept; NaN for those that are bad for this model."""
        block, predicted = batch.block, []
        try:
            if self._bound is None or self._bound[0] is not block.header:
                self._bound = block.header, next(self._binder.bind(iter([block])))[0]
            for own in self._bound[1].encode(block):
                engine, self.fault = self._state.engine, self.fault or own.fault
                with self._state.lock:
                    (scored,) = engine.score(own.features, own.schema, [self._variant], own.bases)
                predicted.append(own.for_every_row(probabilities(scored.log_odds)))
        except DataError as error:
            raise DataError(f"For {self.name}: {error}") from None
        return np.concatenate(predicted)[slice(None) if batch.kept is None else batch.kept]
