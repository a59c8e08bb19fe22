"""Learns each impression once its window has closed, and saves the model at intervals."""

import dataclasses
import threading
import time
from collections.abc import Callable, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np
from pydantic_core import from_json

from trenches.checks import shift
from trenches.checks.learning_checks import LearningChecks
from trenches.checks.stopping import Guard
from trenches.errors import DataError
from trenches.features.batch import Batch, Targets
from trenches.jobs import calibrating
from trenches.jobs.dict_rows import DictRows, times_of, weight_of
from trenches.jobs.learning import learn_batch
from trenches.keys.column_names import normal_name
from trenches.metrics.losses import log_losses, ratio
from trenches.metrics.window import Window
from trenches.notices import Notices, ShowMessage
from trenches.readers.sources.dicts import Row
from trenches.serve import image
from trenches.serve.bodies import Receipt
from trenches.serve.online.folder import StateFolder
from trenches.serve.online.intake import Intake, events_in
from trenches.serve.online.joined import JoinedFile
from trenches.serve.online.log import Log, StorageError
from trenches.serve.online.stream import ClaimError, EventStream, Impressions
from trenches.serve.options import Options
from trenches.serve.served import BadRowError, Served, sample_rows
from trenches.serve.status import Status
from trenches.state.file import model_file, replacing
from trenches.state.state import State
from trenches.stores.locations import modified

_SECONDS_BETWEEN_STEPS, _SECONDS_BETWEEN_IMAGES = 0.1, 0.25
_ROWS_IN_STEP = 250
_SHARE_OF_TIME_SAVING = 0.2
_SHARE_OF_TIME_HANDING_OVER = 0.04  # The server spends as much again, to map and to free an image.


class Report(NamedTuple):
    """How the learner stands, at a moment of the machine's monotonic clock."""

    at: float
    status: Status
    seconds_until_due: float | None
    """Until the window closes of the first impression that the last image lacks."""


class OnlineLearner:
    """One thread calls `run`, and another `store`. Only the first changes the model."""

    def __init__(self, options: Options, show: ShowMessage) -> None:
        assert options.state is not None
        self._options, self._show, self._notices = options, show, Notices(show)
        self._folder = folder = StateFolder(options.state)
        self.log = Log(folder.log, options.stage_ends, options.remember, options.max_pending)
        stages = options.stage_ends if options.is_staged else ()
        state, digest = folder.load(options.model, self.log, self._notices, stages)
        state.settings = state.settings.changed({"threads": 1})  # A core stays free to predict.
        self._state, self._saved_digest, self._digest = state, digest, digest
        is_first = self.log.totals.origin == digest and options.model.exists()
        self._changed_at = modified(options.model if is_first else folder.checkpoint)
        self._variant, self._by = state.variant(options.variant), calibrating.settled_column(state)
        self._stream = EventStream(options.events, options.max_pending) if options.events else None
        if self._stream:
            self._stream.claim(self.log)
        self._stream_checker, self._request_checker = (
            Served(state, digest, options.variant, False, self._notices) for _ in range(2)
        )
        self._intake, self._reporting = Intake(self.log), threading.Lock()
        self._joined = options.joined and JoinedFile(options.joined, self.log, state.trained_schema)
        self._recent = _RecentRows(options.window)
        self._published = self._saved = self._handed_over = state.history.served[0]
        self._handed_digest = ""
        self._problems: dict[str, str] = {}
        scratch = dataclasses.replace(State.new(state.settings), schema=state.schema)
        for batch in self._labelled(scratch, sample_rows(state), [1] * len(sample_rows(state))):
            learn_batch(scratch, batch)  # So that the kernels are loaded.
        guard = Guard(options.allow, self._notices, can_stop=False)
        self._checks = LearningChecks(guard, state, shift.frozen(guard, state))
        self._publish(state)

    def store(self, kind: str, body: bytes) -> Receipt:
        return self._intake.store(kind, events_in(kind, body, self._request_checker, self._by))

    def report(self) -> Report:
        with self._reporting:
            totals, engine = self.log.totals, self._state.engine
            status = Status(
                model=self._digest,
                # The server takes off the rows that its model has.
                pending=totals.impressions - totals.closed[-1] + totals.decided,
                late_clicks=totals.late_clicks,
                orphan_clicks=totals.orphan_clicks,
                repeats=totals.repeats,
                refused=totals.refused,
                features=engine.size,
                evicted_features=engine.evicted,
                faded_features=engine.faded,
                window_log_loss=self._recent.log_loss,
                click_ratio=self._recent.click_ratio,
                problems=[
                    *self._problems.values(),
                    *self._intake.problems,
                    *self._notices.problems.copy().values(),
                ],
            )
            return Report(
                time.monotonic(), status, self.log.seconds_until_due(self._handed_over + 1)
            )

    def run(self, stop: threading.Event, send: Callable[[Report, BinaryIO | None], None]) -> bool:
        """Learn until `stop` is set, then save, and return whether all went well.

        `send` takes reports, some with an image of the model. After any other exception than a lost
        claim the model may be half updated, so it is not saved: a restart replays the log.
        """
        next_save, next_image = time.monotonic() + self._options.save_every, 0.0
        self._hand_over(send)
        self.log.start_clock()
        try:
            while not stop.wait(
                0 if self._attempt("learn", self._step) else _SECONDS_BETWEEN_STEPS
            ):
                started = time.monotonic()
                if started >= next_image:
                    self._attempt("update the served model", lambda: self._hand_over(send))
                    took = time.monotonic() - started
                    next_image = started + max(
                        _SECONDS_BETWEEN_IMAGES, took / _SHARE_OF_TIME_HANDING_OVER
                    )
                started = time.monotonic()
                if started >= next_save:
                    self._write_models()
                    took = time.monotonic() - started
                    next_save = started + max(
                        self._options.save_every, took / _SHARE_OF_TIME_SAVING
                    )
        except ClaimError:
            self._attempt("save", self._save)
            raise
        self._write_models()
        return not self._problems

    def _hand_over(self, send: Callable[[Report, BinaryIO | None], None]) -> None:
        """Send a report, and an image if the model has changed."""
        if self._digest == self._handed_digest or "update the served model" in self._problems:
            send(self.report(), None)
        if self._digest != self._handed_digest:
            self._state.fit_level()
            with image.anonymous_file() as file:
                image.write(image.Image(self._state, self._digest, self._changed_at), file)
                self._handed_over, self._handed_digest = self._state.history.served[0], self._digest
                self._recent.sum_up()
                send(self.report(), file)

    def _attempt(self, what: str, work: Callable[[], bool | None]) -> bool:
        """Return the result of `work`. On a storage error, record the problem and return False."""
        try:
            has_more = bool(work())
        except (OSError, StorageError) as error:
            if what not in self._problems:
                self._show("warning", f"Cannot {what} for now: {error}")
            self._problems[what] = f"Cannot {what}: {error}"
            return False
        self._problems.pop(what, None)
        return has_more

    def _step(self) -> bool:
        """Learn the next labelled impressions, and return whether more are ready."""
        history, log = self._state.history, self.log
        learned, clicks = history.served
        log.trim(min(self._saved, self._handed_over))
        if self._attempt("read events", self._read_stream) and learned == log.totals.decided:
            log.close_windows()
        if not (decided := log.decided_after(learned, _ROWS_IN_STEP)):
            return False
        rows = [self._at_stage(from_json(row), stage) for row, _, stage in decided]
        labels = [label for _, label, _ in decided]
        if self._joined:
            self._joined.append(rows, labels, learned)
        self._learn(rows, labels)
        self._digest = f"{self._saved_digest}+{learned + len(rows) - self._saved}"
        self._changed_at = time.time()
        history.served = learned + len(rows), clicks + sum(labels)
        return len(decided) == _ROWS_IN_STEP

    def _at_stage(self, row: Row, stage: int) -> Row:
        if not (name := self._state.trained_schema.stage):
            return row
        return {key: row[key] for key in row if normal_name(key) != normal_name(name)} | {
            name: stage
        }

    def _read_stream(self) -> bool:
        """Move Redis events into the log. If that fails, pause the clock so no click is missed."""
        try:
            if self._stream:
                self._stream.drain(self.log, self._learnable)
        except StorageError:
            self.log.hold_clock()
            raise
        return True

    def _learnable(self, impressions: Impressions) -> Impressions:
        """Return the impressions that this model accepts. A replica's model may accept others."""
        try:
            self._stream_checker.check([from_json(row) for _, row in impressions], self._by)
            return impressions
        except BadRowError as bad:
            if half := len(impressions) // 2:
                return [*self._learnable(impressions[:half]), *self._learnable(impressions[half:])]
            with self.log.transaction() as totals:
                totals.refused += 1
            self._notices.warn(f"A replica sent a row that is refused: {bad.message}", bad.column)
            return []

    def _learn(self, rows: Sequence[Row], labels: Sequence[int]) -> None:
        state = self._state
        for batch in self._labelled(state, rows, labels):
            self._checks.see(batch)
            predicted, outcomes = learn_batch(state, batch)
            own = shown = predicted[self._variant]
            layer = state.layer
            if layer and self._options.calibrated:
                slices = outcomes.slices.get(layer.column.name) if layer.column else None
                shown = layer.apply(self._variant, own, *(slices[:2] if slices else (None, None)))
            self._recent.add(own, shown, outcomes.labels, outcomes.weights)

    def _labelled(self, state: State, rows: Sequence[Row], labels: Sequence[int]) -> list[Batch]:
        """Return the rows as batches. Rows that fail together, say by too many keys, are split."""
        try:
            weights = np.array([weight_of(row, state.trained_schema.weight) for row in rows])
            batches = list(DictRows(state, Notices()).batches(rows, self._by))
        except DataError as error:
            if not (half := len(rows) // 2):
                # The row stays in the log, so raising would fail every restart.
                self._notices.warn(f"An impression cannot be learned, and is passed over: {error}")
                return []
            first = self._labelled(state, rows[:half], labels[:half])
            return first + self._labelled(state, rows[half:], labels[half:])
        times = times_of(rows, state, self._notices if state is self._state else Notices())
        for batch in batches:
            places = batch.block.places - 1
            own_times = None if times is None else times[places]
            batch.targets = Targets(np.array(labels, float)[places], weights[places], own_times)
        return batches

    def _write_models(self) -> None:
        """Save and publish separately, so that a failure to publish does not stop checkpoints."""
        self._attempt("save", self._save)
        self._attempt("publish", self._publish_if_changed)

    def _save(self) -> None:
        learned = self._state.history.served[0]
        if learned > self._saved:
            self._checks.finish()
            calibrating.refit(self._state, self._notices)
            self._saved_digest = self._digest = model_file.save(
                self._state, self._folder.checkpoint
            )
            self._saved = learned

    def _publish_if_changed(self) -> None:
        learned = self._state.history.served[0]
        if learned > self._published:
            self._publish(self._state)
            self._published = learned

    def _publish(self, state: State) -> None:
        options = self._options
        if options.publish:
            serving = state.for_serving(self._variant, options.uncertainty, options.calibrated)
            replacing.save(serving, options.publish, self._notices)


class _RecentRows:
    """The progressive LogLoss and click ratio of the last rows learned, as of `sum_up`."""

    def __init__(self, size: int) -> None:
        self._losses, self._predicted, self._clicks = (Window(size) for _ in range(3))
        self.log_loss: float | None = None
        self.click_ratio: float | None = None

    def add(
        self, predicted: np.ndarray, calibrated: np.ndarray, labels: np.ndarray, weights: np.ndarray
    ) -> None:
        self._losses.add(log_losses(predicted, labels), weights)
        self._predicted.add(calibrated, weights)
        self._clicks.add(labels, weights)

    def sum_up(self) -> None:
        self.log_loss = self._losses.mean()
        self.click_ratio = ratio(self._predicted.mean() or 0, self._clicks.mean() or 0)
