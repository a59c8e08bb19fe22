"""Learns each impression once its window has closed, and saves the model at intervals."""

import contextlib
import dataclasses
import threading
import time
import traceback
from collections.abc import Callable, Sequence

import numpy as np
from pydantic_core import from_json

from trenches.errors import DataError
from trenches.features.batch import Batch, Targets
from trenches.jobs import calibrating
from trenches.jobs.dict_rows import DictRows, times_of, weight_of
from trenches.jobs.learning import learn_batch
from trenches.metrics.losses import log_losses
from trenches.metrics.window import Window
from trenches.notices import Notices, ShowMessage
from trenches.readers.sources.dicts import Row
from trenches.serve.online.folder import StateFolder
from trenches.serve.online.joined import JoinedFile
from trenches.serve.online.log import Log, StorageError
from trenches.serve.online.stream import EventStream, Impressions
from trenches.serve.options import Options
from trenches.serve.served import BadRowError, Served, as_texts, sample_rows
from trenches.serve.status import Status
from trenches.state.file import model_file
from trenches.state.state import State

_SECONDS_BETWEEN_STEPS = 0.1
_ROWS_IN_STEP = 250
_SHARE_OF_TIME_SAVING = 0.2


class OnlineLearner:
    """Learns on its own thread. No other changes the model, so saving needs no lock."""

    def __init__(self, options: Options, show: ShowMessage) -> None:
        assert options.state is not None
        self._options, self._show, self._notices = options, show, Notices(show)
        self._folder = folder = StateFolder(options.state)
        self.log = Log(folder.log, options.wait, options.remember, options.max_pending)
        state, digest = folder.load(options.model, self.log, self._notices)
        self._state, self._digest = state, digest
        self.served = Served(state, digest, options.variant, options.calibrated, self._notices)
        self._by = calibrating.settled_column(state)
        self._stream = EventStream(options.events, options.max_pending) if options.events else None
        if self._stream:
            self._stream.claim(self.log)
        # A Served is for one thread, so the learner cannot use that of the routes.
        self._checker = Served(state, digest, options.variant, False, self._notices)
        self._joined = options.joined and JoinedFile(options.joined, self.log, state.trained_schema)
        self._window, self._saved = Window(options.window), state.history.served[0]
        self._published = self._saved
        self._problems: dict[str, str] = {}
        self._stop, self._thread = threading.Event(), threading.Thread(target=self._run)
        self.has_failed = False
        scratch = dataclasses.replace(State.new(state.settings), schema=state.schema)
        self._learn(scratch, sample_rows(state), [1] * len(sample_rows(state)), Window(1))
        self._publish(state)
        self._next_save = time.monotonic() + options.save_every

    def __enter__(self) -> "OnlineLearner":
        self.log.start_clock()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        self.log.close()

    def check(self, rows: Sequence[Row]) -> None:
        self.served.check(rows, self._by)

    def status(self) -> Status:
        (rows, clicks), totals = self._state.history.served, self.log.totals
        return Status(
            model=self.served.digest,
            rows_learned=rows,
            clicks_learned=clicks,
            pending=totals.impressions - rows,
            late_clicks=totals.late_clicks,
            orphan_clicks=totals.orphan_clicks,
            repeats=totals.repeats,
            refused=totals.refused,
            features=self._state.engine.size,
            evicted_features=self._state.engine.evicted,
            faded_features=self._state.engine.faded,
            window_log_loss=self._window.mean(),
            problems=list(self._problems.values()),
        )

    def _run(self) -> None:
        try:
            while not self._stop.wait(
                0 if self._attempt("learn", self._step) else _SECONDS_BETWEEN_STEPS
            ):
                if (started := time.monotonic()) >= self._next_save:
                    self._write_models()
                    took = time.monotonic() - started
                    self._next_save = started + max(
                        self._options.save_every, took / _SHARE_OF_TIME_SAVING
                    )
            self._write_models()
        except Exception as error:
            # The model may be half updated, so it is not saved. A restart replays the log.
            self.has_failed, self._problems["learn"] = True, f"The learner has stopped: {error!r}"
            with contextlib.suppress(OSError):
                traceback.print_exc()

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
        log.trim(self._saved)
        self._read_stream()
        if learned == log.totals.decided:
            log.close_windows()
        if not (decided := log.decided_after(learned, _ROWS_IN_STEP)):
            return False
        rows, labels = [from_json(row) for row, _ in decided], [label for _, label in decided]
        if self._joined:
            self._joined.append(rows, labels, learned)
        self._learn(self._state, rows, labels, self._window)
        self.served.digest = f"{self._digest}+{learned + len(rows) - self._saved}"
        history.served = learned + len(rows), clicks + sum(labels)
        return len(decided) == _ROWS_IN_STEP

    def _read_stream(self) -> None:
        """Move Redis events into the log. If that fails, pause the clock so no click is missed."""
        try:
            if self._stream:
                self._stream.drain(self.log, self._learnable)
        except StorageError:
            self.log.hold_clock()
            raise

    def _learnable(self, impressions: Impressions) -> Impressions:
        """Return the impressions that this model accepts. A replica's model may accept others."""
        try:
            self._checker.check([from_json(row) for _, row in impressions], self._by)
            return impressions
        except BadRowError as bad:
            if half := len(impressions) // 2:
                return [*self._learnable(impressions[:half]), *self._learnable(impressions[half:])]
            with self.log.transaction() as totals:
                totals.refused += 1
            self._notices.warn(f"A replica sent a row that is refused: {bad.message}", bad.column)
            return []

    def _learn(
        self, state: State, rows: Sequence[Row], labels: Sequence[int], window: Window
    ) -> None:
        for batch in self._labelled(state, rows, labels):
            predicted, outcomes = learn_batch(state, batch, self._notices)
            window.add(
                log_losses(predicted[self.served.variant], outcomes.labels), outcomes.weights
            )

    def _labelled(self, state: State, rows: Sequence[Row], labels: Sequence[int]) -> list[Batch]:
        """Return the rows as batches. Rows that fail together, say by too many keys, are split."""
        try:
            weights = np.array([weight_of(row, state.trained_schema.weight) for row in rows])
            batches = list(DictRows(state, Notices()).batches(as_texts(rows, state), self._by))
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

    def _unlocked(self) -> State:
        return dataclasses.replace(self._state, lock=threading.RLock())

    def _save(self) -> None:
        learned = self._state.history.served[0]
        if learned > self._saved:
            calibrating.refit(self._state, self._notices)
            self._digest = self.served.digest = model_file.save(
                self._unlocked(), self._folder.checkpoint
            )
            self._saved = learned

    def _publish_if_changed(self) -> None:
        learned = self._state.history.served[0]
        if learned > self._published:
            self._publish(self._unlocked())
            self._published = learned

    def _publish(self, state: State) -> None:
        if (options := self._options).publish:
            serving = state.for_serving(
                self.served.variant, options.uncertainty, options.calibrated
            )
            model_file.save(serving, options.publish)
