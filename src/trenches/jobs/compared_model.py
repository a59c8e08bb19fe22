"""Another saved model, which scores the rows of a job in its own way."""

import numpy as np

from trenches.errors import DataError
from trenches.features.batch import Batch
from trenches.features.encoder import Encoder
from trenches.jobs.context import JobContext
from trenches.jobs.predictor import Predictor
from trenches.notices import Notices
from trenches.readers.block import Header
from trenches.settings import Settings
from trenches.state.state import State


class ComparedModel:
    def __init__(self, name: str, state: State, run: Settings, calibrated: bool = True) -> None:
        """It takes the settings of the `run` that are no part of a model."""
        self._predictor = predictor = Predictor(state, [state.variant(None)], calibrated)
        self.name, self.nonzero, self.fault = name, state.engine.nonzero(0), ""
        job = JobContext(state, (), state.settings.changed(run.options()), Notices())
        self._resolver = job.resolver(False, predictor.column, unused=state.unused([0]))
        self._bound: tuple[Header, Encoder] | None = None

    def predict(self, batch: Batch) -> np.ndarray:
        """For the rows that the batch kept; NaN for those that are bad for this model."""
        block, predicted = batch.block, []
        try:
            if self._bound is None or self._bound[0] is not block.header:
                self._bound = block.header, next(self._resolver.bind(iter([block])))[0]
            for own in self._bound[1].encode(block):
                self.fault = self.fault or str(own.fault or "")
                predicted.append(own.for_every_row(self._predictor.of_batch(own).probabilities[0]))
        except DataError as error:
            raise DataError(f"For {self.name}: {error}") from None
        return np.concatenate(predicted)[slice(None) if batch.kept is None else batch.kept]
