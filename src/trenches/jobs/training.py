"""A run of learning: passes over the inputs, with metrics, checkpoints and a clean stop."""

import contextlib
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from trenches.cells.coded_rows import CodedRows
from trenches.errors import SettingsError, listed
from trenches.features.batch import Batch
from trenches.features.subsampling import Subsampler
from trenches.jobs import calibrating
from trenches.jobs.context import JobContext
from trenches.jobs.data_checks import DataChecks, note_last_rows
from trenches.jobs.learning import learn_batch
from trenches.jobs.resume.resumption import Resumption
from trenches.jobs.stream import BatchStream, StreamItem, Thin
from trenches.jobs.summary import Summary
from trenches.jobs.validating import Validator
from trenches.metrics.losses import log_losses
from trenches.metrics.scoreboard import Scoreboard
from trenches.schema.schema import Schema
from trenches.settings.combinations import cautions
from trenches.state.file import model_file


class Training:
    def __init__(
        self,
        job: JobContext,
        relearn: bool = False,
        checkpoint: Path | None = None,
        on_predictions: Callable[[np.ndarray], None] | None = None,
        validator: Validator | None = None,
    ) -> None:
        state, settings = job.state, job.settings
        state.check_can_learn()
        for caution in cautions(settings) if state.schema is None else ():
            job.notices.warn(caution)
        if settings.checkpoint_every and checkpoint is None:
            raise SettingsError(
                "checkpoint_every needs a file to save to: give -o, or checkpoint=."
            )
        if settings.passes > 1 and any(source.is_stream for source in job.sources):
            raise SettingsError(
                "A stream can be read only once: save it to a file for several passes."
            )
        self._job, self._checkpoint, self._on_predictions = job, checkpoint, on_predictions
        self._validator = validator
        self._resumption = Resumption(state.history, job.sources, relearn, job.notices)
        self._resolver = job.resolver(True, calibrating.settled_column(state), learns=True)
        self._stream = BatchStream(self._resumption.sources, self._resolver)
        self._board = Scoreboard(len(settings.of_variants))
        self._checks = DataChecks(job.notices, state.history.latest_time)
        self._progress = job.progress()
        self._sizes_before = [group.table.size for group in state.engine.groups]
        self._last: tuple[Schema, CodedRows] | None = None
        self._unsaved_rows = self.passes_done = 0
        self._interrupted = False

    def interrupt(self) -> None:
        """Stop after the batch in hand. Safe to call from a signal handler."""
        self._interrupted = True
        self._resolver.request.stop.set()
        if self._validator:
            self._validator.stop.set()

    def run(self) -> Summary:
        self._stream.check_tables()
        with contextlib.closing(self._progress):
            if self._validator:
                self._validated_passes(self._validator)
            else:
                for number in range(self._job.settings.passes):
                    self._pass(number)
                self._update_history()
        self._checks.report()
        state = self._job.state
        if state.layer and state.settings.calibrate:
            self._job.notices.note(
                f"Fitted {state.layer.method} calibration to the recent rows. The progressive "
                "metrics are without it."
            )
        self._suggest_auto()
        names = enumerate(state.settings.of_variants)
        if retired := [name for number, name in names if state.engine.is_retired(number)]:
            self._job.notices.note(
                f"auto has retired {listed(retired)}: on this log their vectors do not pay for their cost."
            )
        checks = calibrating.recent_checks(state)
        return self._job.summary(
            self._stream.counts,
            self._board,
            state.nonzero(),
            state.best_name,
            checks,
            is_progressive=True,
            interrupted=self._interrupted,
            validation=self._validator and self._validator.result,
        )

    def _suggest_auto(self) -> None:
        losses, *other_variants = self._board.losses
        loss, baseline = losses.metrics().log_loss, losses.baseline()
        if loss and baseline and loss > baseline and not other_variants and not self._interrupted:
            self._job.notices.note(
                "The LogLoss is worse than always predicting the mean. Try a new model with --auto, "
                "which starts from the click rate and finds the learning rate."
            )

    def _validated_passes(self, validator: Validator) -> None:
        """Learn until a pass is worse or is interrupted, then go back to the pass before it."""
        passes = self._job.settings.passes
        with contextlib.closing(validator):
            for number in range(passes):
                self._pass(number)
                self._update_history()
                if self._interrupted or not validator.after_pass(is_last=number + 1 == passes):
                    validator.restore_best()
                    break
        if validator.result:
            self.passes_done = validator.result.kept_pass

    def _pass(self, number: int) -> None:
        if self._interrupted:
            return
        every = self._job.settings.checkpoint_every
        skips, thin = self._resumption.skips, self._thinning(number)
        with self._stream.batches(skips, every, self._unsaved_rows, thin) as items:
            for item in items:
                if self._interrupted:
                    return
                if item.batch is not None:
                    self._learn(item, item.batch, number)
                elif number == 0:
                    self._resumption.finish(item.source)
                if every and self._checkpoint and self._unsaved_rows >= every:
                    self._update_history()
                    model_file.save(self._job.state, self._checkpoint)
                    self._unsaved_rows = 0
        self.passes_done += not self._interrupted

    def _thinning(self, number: int) -> Thin:
        history, settings = self._job.state.history, self._job.settings
        if settings.subsample == 1:
            return lambda _, bound: bound
        subsampler = Subsampler(settings, history.rows_read)
        stopped_in = dict.fromkeys(
            self._resumption.skips if number == 0 else (), history.last_query
        )
        return lambda source, bound: subsampler.decide(bound, stopped_in.get(source))

    def _learn(self, item: StreamItem, batch: Batch, number: int) -> None:
        settings = self._job.settings
        if self._validator:  # Only now is the schema of a new model known.
            self._validator.check(batch.schema)
        if batch.schema is not self._job.state.schema:
            self._job.check_schema(batch.schema)
        with self._job.state.lock:
            predicted, outcomes = learn_batch(
                self._job.state, batch, self._job.notices, settings.thread_count, number == 0
            )
            if number == 0:
                self._resumption.advance(item.source, len(batch.block))
        self._unsaved_rows += len(batch.block)
        self._expect_features(item.share if number == 0 else None)
        if self._last is None or 2 * batch.rows >= self._last[1].rows:
            self._last = batch.schema, batch.features
        if number == 0:
            self._stream.counts.add_batch(batch)
            self._checks.see(batch, learning=True)
            losses = self._board.add(predicted, outcomes, self._job.settings.thread_count)
            if self._on_predictions:
                self._on_predictions(batch.for_every_row(predicted))
        else:
            losses = log_losses(predicted[:1], outcomes.labels)
        share = item.share and (number + item.share) / self._job.settings.passes
        self._progress.advance(batch.rows, share, losses[0], outcomes.weights)

    def _expect_features(self, share: float | None) -> None:
        """Tell the tables how large they will likely get, when a `share` of the input is read."""
        for group, before in zip(self._job.state.engine.groups, self._sizes_before, strict=True):
            # In a click log, new features come at least as fast as the square root of the rows.
            group.table.expected = int(before + (group.table.size - before) / math.sqrt(share or 1))

    def _update_history(self) -> None:
        state = self._job.state
        with state.lock:
            calibrating.refit(state, self._job.notices)
            state.history.latest_time = self._checks.latest_time
            if self._last is not None:
                note_last_rows(state, *self._last, self._job.notices)
