"""A second saved model, which scores a job's rows under its own schema and settings."""

import dataclasses

import numpy as np

from trenches.errors import DataError
from trenches.features.batch import Batch
from trenches.features.derived_columns import DerivedColumns
from trenches.features.encoder import Encoder
from trenches.jobs.context import JobContext
from trenches.jobs.predictor import Predictor
from trenches.notices import Notices
from trenches.readers.block import Header
from trenches.settings import Settings
from trenches.state.state import State


class ComparedModel:
    def __init__(self, name: str, state: State, run: Settings, calibrated: bool = True) -> None:
        """Only the options that a model does not store, such as the delimiter, come from `run`."""
        self._predictor = predictor = Predictor(state, [state.variant(None)], calibrated)
        self.name, self.nonzero, self.fault = name, state.engine.nonzero(0), ""
        self.has_position = bool(state.settings.position)
        job = JobContext(state, (), state.settings.changed(run.options()), Notices())
        self._job = job
        self._resolver = job.resolver(False, predictor.column, unused=state.unused([0]))
        self._derived = DerivedColumns(job.settings)
        self._resolved: tuple[Header, Encoder] | None = None

    def check_learned(self, job: JobContext, remedy: str) -> None:
        """Record a problem in the `job` if this model has learned any of its inputs."""
        own = dataclasses.replace(self._job, sources=job.sources, notices=job.notices)
        own.check_learned(remedy, can_stop=False, model=self.name)

    def predict(self, batch: Batch, at_top: bool = False) -> np.ndarray:
        """Return a probability for each row that the batch kept, or NaN if this model rejects it."""
        predicted = []
        try:
            block = self._derived.added(batch.block)
            if self._resolved is None or self._resolved[0] is not block.header:
                self._resolved = block.header, next(self._resolver.resolve(iter([block])))[0]
            for own in self._resolved[1].encode(block):
                self.fault = self.fault or str(own.fault or "")
                found = self._predictor.of_batch(own, at_top).probabilities[0]
                predicted.append(own.for_every_row(found))
        except DataError as error:
            raise DataError(f"For {self.name}: {error}") from None
        return np.concatenate(predicted)[slice(None) if batch.kept is None else batch.kept]
