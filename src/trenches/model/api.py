"""The Python interface."""

import os
import signal
import threading
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from trenches.engine.learner import Learner
from trenches.errors import TrenchesWarning
from trenches.model import exporting, file, scoring
from trenches.model.interrupts import on_signals
from trenches.model.job import Job
from trenches.model.state import State
from trenches.model.summary import Summary
from trenches.model.training import Training
from trenches.output.files import check_writable
from trenches.readers.sources import sources_of
from trenches.settings import Settings

FilePath = str | os.PathLike[str]


class Model:
    """A click model that learns online. Its keywords are the settings of `docs/settings.md`.

    `data` is a pandas, Polars or Arrow table, a path, or a list of those. The `options` of a
    method are the settings that are not part of a model, such as `passes` and `skip_bad_rows`.

    >>> import pyarrow as pa
    >>> log = pa.table({"click": [1, 0] * 50, "ad": ["shoes", "loans"] * 50})
    >>> model = Model(l1=0.1)
    >>> model.learn(log).rows
    100
    >>> model.predict(pa.table({"ad": ["shoes", "loans"]})).round(1)
    array([0.7, 0.3])
    """

    def __init__(self, **settings: Any) -> None:
        checked = Settings().changed(settings)
        self._adopt(State(checked, Learner(checked)))

    def _adopt(self, state: State) -> None:
        self._state = state
        self._learning = threading.Lock()

    def learn(
        self,
        data: Any,
        *,
        relearn: bool = False,
        checkpoint: FilePath | None = None,
        **options: Any,
    ) -> Summary:
        """Predict each row, then learn from it. Call it again to go on.

        Files that it has learned are skipped, with a warning, unless `relearn`. With
        `checkpoint_every`, the model is saved to `checkpoint` along the way.
        """
        job = self._job(data, options)
        path = None if checkpoint is None else Path(checkpoint)
        if path:
            check_writable(path)
        with self._learning:
            training = Training(job, relearn, path)
            with on_signals(training.interrupt, signal.SIGINT) as arrived:
                summary = training.run()
        if path:
            self.save(path)
        if arrived:
            signal.raise_signal(signal.SIGINT)
        _warn(job)
        return summary

    def predict(self, data: Any, **options: Any) -> np.ndarray:
        """The click probability of each row; NaN for one that was skipped."""
        job = self._job(data, options)
        predicted = np.concatenate([np.empty(0), *(p for _, p in scoring.predict(job))])
        _warn(job)
        return predicted

    def evaluate(self, data: Any, **options: Any) -> Summary:
        """The metrics on labelled rows, without learning from them."""
        job = self._job(data, options)
        summary = scoring.evaluate(job)
        _warn(job)
        return summary

    def weights(self) -> pa.Table:
        """The `name`, `weight` and `key` of each feature that has a weight, strongest first."""
        return self._state.weights()

    def save(self, path: FilePath) -> None:
        """Write all that it takes to go on learning. The file is replaced whole or not at all."""
        file.save(self._state, Path(path))

    def export(self, path: FilePath, *, form: str = "serving") -> None:
        """Write a `serving` model of the non-zero weights, or a table of `weights`."""
        exporting.export(self._state, Path(path), form)

    def _job(self, data: Any, options: dict[str, Any]) -> Job:
        return Job(self._state, sources_of(data), self._state.settings.for_call(options))


def load(path: FilePath) -> Model:
    """Open a file that `save`, `export` or the command line wrote."""
    model = Model.__new__(Model)
    model._adopt(file.load(Path(path))[0])
    return model


def _warn(job: Job) -> None:
    for text in job.notices.warnings:
        warnings.warn(text, TrenchesWarning, stacklevel=3)
