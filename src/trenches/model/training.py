"""A run of learning: passes over the inputs, with metrics, checkpoints and a clean stop."""

import contextlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from trenches.errors import SettingsError
from trenches.features.batch import Batch
from trenches.features.binding import Binder
from trenches.metrics.losses import Losses, log_losses, probabilities
from trenches.model import file
from trenches.model.feed import Fed, Feed
from trenches.model.job import Job
from trenches.model.resuming import Resumption
from trenches.model.state import State
from trenches.model.summary import Summary
from trenches.model.watch import Watch, weighted_shares


def learn_batch(state: State, batch: Batch) -> np.ndarray:
    """Returns the probabilities that each variant gave each row before learning it."""
    assert batch.targets is not None
    with state.lock:
        learned = state.learner.learn(
            batch.features, batch.targets.labels, batch.targets.weights, batch.bases
        )
        state.schema = batch.schema
        state.history.rows += batch.rows
        if state.settings.names:
            state.names.add(batch, learned.woken)
    return probabilities(learned.log_odds)


class Training:
    def __init__(
        self,
        job: Job,
        relearn: bool = False,
        checkpoint: Path | None = None,
        on_predictions: Callable[[np.ndarray], None] | None = None,
    ) -> None:
        state, settings = job.state, job.settings
        state.learner  # noqa: B018  Refuses a serving model.
        if settings.checkpoint_every and checkpoint is None:
            raise SettingsError(
                "checkpoint_every needs a file to save to: give -o, or checkpoint=."
            )
        if settings.passes > 1 and any(source.is_stream for source in job.sources):
            raise SettingsError(
                "A stream can be read only once: save it to a file for several passes."
            )
        self._job, self._checkpoint, self._on_predictions = job, checkpoint, on_predictions
        self._resumption = Resumption(state.history, job.sources, relearn, job.notices)
        self._binder = Binder(state.schema, settings, job.notices, labelled=True, learns=True)
        self._feed = Feed(self._resumption.sources, self._binder, state.names.catch_up)
        self._losses, self._watch = Losses(), Watch(job.notices, state.history.latest_time)
        self._progress = job.progress()
        self._last: Batch | None = None
        self._unsaved_rows = 0
        self._interrupted = False

    def interrupt(self) -> None:
        """Stop after the batch in hand. Safe to call from a signal handler."""
        self._interrupted = True
        self._binder.request.stop.set()

    def run(self) -> Summary:
        self._feed.check_tables()
        with contextlib.closing(self._progress):
            for number in range(self._job.settings.passes):
                if not self._interrupted:
                    self._pass(number)
        self._job.state.names.catch_up()
        self._update_history()
        self._watch.report()
        return self._job.summary(self._feed, self._losses, self._interrupted)

    def _pass(self, number: int) -> None:
        every = self._job.settings.checkpoint_every
        with self._feed.batches(self._resumption.skips, every, self._unsaved_rows) as stream:
            for fed in stream:
                if self._interrupted:
                    return
                if fed.batch is not None:
                    self._learn(fed, fed.batch, number)
                elif number == 0:
                    self._resumption.finish(fed.source)
                if every and self._checkpoint and self._unsaved_rows >= every:
                    self._update_history()
                    file.save(self._job.state, self._checkpoint)
                    self._unsaved_rows = 0

    def _learn(self, fed: Fed, batch: Batch, number: int) -> None:
        assert batch.targets is not None
        labels, weights = batch.targets.labels, batch.targets.weights
        with self._job.state.lock:
            predicted = learn_batch(self._job.state, batch)[0]
            if number == 0:
                self._resumption.advance(fed.source, len(batch.block))
        self._unsaved_rows += len(batch.block)
        if self._last is None or 2 * batch.rows >= self._last.rows:
            self._last = batch
        if number == 0:
            self._feed.count(batch)
            self._watch.see(batch, learning=True)
            losses = self._losses.add(predicted, labels, weights)
            if self._on_predictions:
                self._on_predictions(batch.for_every_row(predicted))
        else:
            losses = log_losses(predicted, labels)
        share = fed.share and (number + fed.share) / self._job.settings.passes
        self._progress.advance(batch.rows, share, losses, weights)

    def _update_history(self) -> None:
        state = self._job.state
        with state.lock:
            state.history.latest_time = self._watch.latest_time
            if self._last is not None:
                state.history.weighted_shares |= weighted_shares(state, self._last)
