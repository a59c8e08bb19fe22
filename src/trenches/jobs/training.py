"""A run of learning: passes over the inputs, with metrics, checkpoints and a clean stop."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from trenches.checks import shift
from trenches.checks.huge_values import check_loss
from trenches.checks.learning_checks import LearningChecks
from trenches.checks.sorted_labels import LabelRuns
from trenches.errors import SettingsError, TrenchesError
from trenches.features.batch import Batch
from trenches.features.cells.rows import FeatureRows
from trenches.features.resolver import SchemaResolver
from trenches.features.schema.schema import Schema
from trenches.features.subsampling import Subsampler
from trenches.jobs import calibrating
from trenches.jobs.amend.amendment import as_note
from trenches.jobs.amend.columns import added_signals
from trenches.jobs.column_shifts import ColumnShifts
from trenches.jobs.context import JobContext
from trenches.jobs.data_checks import DataChecks, note_last_rows
from trenches.jobs.learning import learn_batch
from trenches.jobs.learning_counts import ROWS_IN_BUFFER, learn_counts
from trenches.jobs.resume.resumption import Resumption
from trenches.jobs.resume.row_checkpoints import RowCheckpoints
from trenches.jobs.shuffling import shuffled
from trenches.jobs.stream import BatchStream, Cut, StreamItem, Thin
from trenches.jobs.summary import Summary
from trenches.jobs.surveying import survey
from trenches.jobs.validating import Validator
from trenches.metrics.losses import log_losses
from trenches.metrics.scoreboard import Outcomes, Scoreboard
from trenches.settings.combinations import cautions
from trenches.state.file import replacing
from trenches.stores.locations import Location


class Training:
    def __init__(
        self,
        job: JobContext,
        relearn: bool = False,
        checkpoint: Location | None = None,
        on_predictions: Callable[[np.ndarray], None] | None = None,
        validator: Validator | None = None,
        keeps_state: bool = False,
    ) -> None:
        """`keeps_state` says that the caller goes on using the state if a check stops the run."""
        state, settings = job.state, job.settings
        state.check_can_learn()
        job.notices.said = state.history.notes_said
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
        self._resolver = self._new_resolver()
        self._resumption = Resumption(state.history, job.sources, relearn, self._resolver.request)
        self._stream = self._new_stream()
        self._keeps_state = keeps_state
        self._guard = dataclasses.replace(job.guard, can_stop=not _is_endless(job))
        self._board = Scoreboard(len(settings.of_variants))
        self._oddities = DataChecks(job.notices, state.history.latest_time)
        self._shifts = ColumnShifts(state, job.notices, learns=True)
        self._schema = state.schema
        self._buffer: list[StreamItem] = []
        self._buffered_rows = 0
        self._left_before = state.engine.evicted, state.engine.faded
        self._progress = job.progress()
        self._growth = [group.table.size for group in state.engine.groups], 0.0
        """The tables' sizes when a share of the input had been read."""
        self._last: tuple[Schema, FeatureRows] | None = None
        self._unsaved_rows = self.passes_done = 0
        self._interrupted = self._has_values = False

    def interrupt(self) -> None:
        """Stop after the batch in hand. Safe to call from a signal handler."""
        self._interrupted = True
        self._resolver.request.stop.set()
        if self._validator:
            self._validator.stop.set()

    def _new_resolver(self) -> SchemaResolver:
        state = self._job.state
        by = calibrating.settled_column(state)
        return self._job.resolver(True, by, learns=True, takes_new_columns=state.is_amending)

    def _new_stream(self) -> BatchStream:
        state = self._job.state
        learner = None if state.settings.impressions else state.engine
        return BatchStream(self._resumption.sources, self._resolver, learner)

    def _check_tables(self) -> None:
        """Check the tables in memory, and shuffle them if that is all the input and it is sorted."""
        job, runs = self._job, LabelRuns()
        for labels in self._stream.check_tables():
            runs.add(labels)
        if all(source.is_in_memory for source in job.sources):
            self._resolver.finish()
        is_sorted = job.guard.is_watching("sorted") and runs.sign_of_sorting()
        if is_sorted and (table := shuffled(job.sources, self._resolver.request)):
            job.notices.note(
                "The rows are sorted by label, so they are learned in a shuffled order."
            )
            self._resolver = self._new_resolver()
            self._resumption = Resumption(job.state.history, [table], True, self._resolver.request)
            self._stream = self._new_stream()

    def _start_checks(self) -> LearningChecks:
        """Where a stop after some learning would harm a model, go through the input first."""
        job, sources = self._job, self._resumption.sources
        would_harm = job.settings.checkpoint_every or (self._keeps_state and job.state.history.rows)
        if not would_harm or any(each.is_stream or each.keeps_position for each in sources):
            return LearningChecks(self._guard, job.state, shift.frozen(self._guard, job.state))
        plain = {
            each: each.source if isinstance(each, RowCheckpoints) else each for each in sources
        }
        skips = {plain[each]: rows for each, rows in self._resumption.skips.items()}
        stream = BatchStream(list(plain.values()), self._new_resolver())
        survey(job, stream, skips, lambda: self._interrupted)
        return LearningChecks(self._guard, job.state, None)

    def run(self) -> Summary:
        self._check_tables()
        self._checks = self._start_checks()
        with contextlib.closing(self._progress):
            if self._validator:
                self._validated_passes(self._validator)
            else:
                for number in range(self._job.settings.passes):
                    self._pass(number)
                self._update_history()
        self._oddities.report()
        self._shifts.report()
        state = self._job.state
        state.is_amending &= not self._stream.counts.rows
        if state.layer and state.recent:
            self._job.notices.standing_note(
                f"The {state.layer.method} calibration follows the recent rows. The progressive "
                "metrics are without it."
            )
        self._comment_on_loss()
        if state.engine.history and not self._interrupted:
            state.fit()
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
            evicted_features=state.engine.evicted - self._left_before[0],
            faded_features=state.engine.faded - self._left_before[1],
        )

    def _comment_on_loss(self) -> None:
        losses, *other_variants = self._board.losses
        loss, baseline = losses.metrics().log_loss, losses.baseline()
        if self._board.has_counts:
            self._job.notices.standing_note(
                f"Rows of counts are scored {ROWS_IN_BUFFER:,} at a time, before any of those is "
                "learned. To see how good the model is now, give --validate or run evaluate."
            )
        elif loss and baseline and loss > baseline and not (other_variants or self._interrupted):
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
                self._job.state.fit()
                if self._interrupted or not validator.after_pass(is_last=number + 1 == passes):
                    validator.restore_best()
                    break
        if validator.result:
            self.passes_done = validator.result.kept_pass

    def _pass(self, number: int) -> None:
        if self._interrupted:
            return
        state, every = self._job.state, self._job.settings.checkpoint_every
        cuts = [Cut(every, self._unsaved_rows)] if every else []
        cuts += [Cut(ROWS_IN_BUFFER, state.history.rows_read)] if state.settings.impressions else []
        with self._stream.batches(self._resumption.skips, cuts, self._thinning(number)) as items:
            for item in self._saving_on_failure(items, number):
                if self._interrupted:
                    break
                self._take(item, number)
                if every and self._unsaved_rows >= every:
                    self._save_checkpoint(number)
        if not self._interrupted:
            self._resolver.finish()
        if number == 0:
            # A stream that is stopped may have had no end, and cannot be read again.
            if self._interrupted and any(source.is_stream for source in self._job.sources):
                self._guard.can_stop = False
            self._checks.finish()
        self._learn_buffer(number)
        if number == 0 and self._has_values and not self._board.has_counts:
            check_loss(self._guard, self._board.losses)
        self.passes_done += not self._interrupted

    def _saving_on_failure(self, items: Iterator[StreamItem], number: int) -> Iterator[StreamItem]:
        """Yield the items. If the input of an endless run fails, save what has been learned."""
        try:
            yield from items
        except TrenchesError:
            if self._checkpoint and self._unsaved_rows and not self._guard.can_stop:
                self._save_checkpoint(number)
                self._job.notices.note(f"Saved {self._checkpoint}, with the rows learned so far.")
            raise

    def _save_checkpoint(self, number: int) -> None:
        assert self._checkpoint
        self._learn_buffer(number)
        if not self._guard.can_stop:
            self._checks.finish()
        self._update_history()
        replacing.save(self._job.state, self._checkpoint, self._job.notices, self._job.sources)
        self._unsaved_rows = 0

    def _thinning(self, number: int) -> Thin:
        history, settings = self._job.state.history, self._job.settings
        if settings.subsample == 1:
            return lambda _, bound: bound
        subsampler = Subsampler(settings, history.rows_read)
        stopped_in = dict.fromkeys(
            self._resumption.skips if number == 0 else (), history.last_query
        )
        return lambda source, bound: subsampler.decide(bound, stopped_in.get(source))

    def _take(self, item: StreamItem, number: int) -> None:
        """Learn an item's rows, or add them to the buffer if they are counts."""
        job, batch = self._job, item.batch
        if batch is None:
            self._buffer.append(item)
            return None if self._buffered_rows else self._learn_buffer(number)
        if self._validator:  # Only now is the schema of a new model known.
            self._validator.check(batch.schema)
        if batch.schema is not self._schema:
            job.check_schema(batch.schema)
            self._schema = batch.schema
        self._unsaved_rows += len(batch.block)
        if batch.fault and not self._guard.can_stop:  # The count at the end may be months away.
            job.notices.warn(f"Skipping bad rows, such as {batch.fault}", about="bad rows")
        if number == 0:
            self._skip(batch, self._checks.see(batch))
            self._has_values |= batch.base.has_numbers
            self._shifts.see(item.source, batch)
        if batch.schema.impressions:
            self._buffer.append(item)
            self._buffered_rows += len(batch.block)
            if (job.state.history.rows_read + self._buffered_rows) % ROWS_IN_BUFFER == 0:
                self._learn_buffer(number)
            return None
        self._learn_buffer(number)
        self._record_new_columns(batch.schema)
        with job.state.lock:  # So that no save comes between the rows and the record of them.
            threads = job.settings.thread_count
            learned = learn_batch(job.state, batch, threads, number == 0, item.lookup)
            self._advance(item, number)
        return self._record(item, batch, number, *learned)

    def _skip(self, batch: Batch, rows: list[int]) -> None:
        """Keep the rows with a wrong time from being learned, and count them as bad."""
        if rows and batch.targets:
            batch.targets.weights[rows] = 0
            self._stream.counts.add(0, -len(rows), 0, self._job.notices.problems["time-jump"])

    def _learn_buffer(self, number: int) -> None:
        """Learn the rows of counts that wait, and finish the sources that ended among them."""
        job, items = self._job, self._buffer
        self._buffer, self._buffered_rows, learned = [], 0, []
        with job.state.lock:
            if batches := [item.batch for item in items if item.batch]:
                self._record_new_columns(batches[-1].schema)
                threads = job.settings.thread_count
                learned = learn_counts(job.state, batches, job.notices, threads, number == 0)
            for item in items:
                self._advance(item, number)
        for item in items:
            if item.batch:
                self._record(item, item.batch, number, *learned.pop(0))

    def _advance(self, item: StreamItem, number: int) -> None:
        if number == 0 and item.batch:
            rows, kept = len(item.batch.block), item.batch.kept
            self._resumption.advance(item.source, rows, kept is None or rows - 1 in kept[-1:])
        elif number == 0:
            self._resumption.finish(item.source)

    def _record_new_columns(self, schema: Schema) -> None:
        state = self._job.state
        if state.is_amending and state.schema and schema is not state.schema:
            added = added_signals(state.schema, schema)
            state.history.record_amendment(added)
            if added:
                self._job.notices.note(as_note(added))

    def _record(
        self, item: StreamItem, batch: Batch, number: int, predicted: np.ndarray, outcomes: Outcomes
    ) -> None:
        """Measure the predictions for a batch just learned."""
        settings, matched = self._job.settings, outcomes.matched(predicted)
        self._expect_features(item.share if number == 0 else None)
        if self._last is None or 2 * batch.rows >= self._last[1].rows:
            self._last = batch.schema, batch.features
        if number == 0:
            self._stream.counts.add_batch(batch)
            self._oddities.see(batch)
            at_top = None
            if settings.group and settings.position:
                at_top = outcomes.matched(self._job.state.moved_to_top(predicted, batch.features))
            losses = self._board.add(matched, outcomes, settings.thread_count, at_top)
            if self._on_predictions:
                self._on_predictions(batch.for_every_row(predicted))
        else:
            losses = log_losses(matched[:1], outcomes.labels)
        share = item.share and (number + item.share) / settings.passes
        self._progress.advance(batch.rows, share, losses[0], outcomes.weights)

    def _expect_features(self, share: float | None) -> None:
        """Tell the tables how large they will likely get, when a `share` of the input is read."""
        groups, (sizes, earlier) = self._job.state.engine.groups, self._growth
        if not share or share <= earlier:
            return
        for group, before in zip(groups, sizes, strict=True):
            pace = (group.table.size - before) / (share - earlier)
            group.table.vocabulary.expected = int(group.table.size + pace * (1 - share))
        self._growth = [group.table.size for group in groups], share

    def _update_history(self) -> None:
        state = self._job.state
        with state.lock:
            calibrating.refit(state, self._job.notices)
            state.history.latest_time = self._oddities.latest_time
            if self._last is not None:
                note_last_rows(state, *self._last, self._job.notices)


def _is_endless(job: JobContext) -> bool:
    """Return whether an input is a topic that is followed, or a stream saved along the way."""
    saves = bool(job.settings.checkpoint_every)
    return any(each.is_stream and (each.keeps_position or saves) for each in job.sources)
