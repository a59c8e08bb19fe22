"""Measures a model on held-out rows after each pass, and keeps the pass that did best."""

import contextlib
import dataclasses
import math
import tempfile
import threading
from collections.abc import Sequence
from typing import BinaryIO

from trenches.errors import SettingsError, temporary_space
from trenches.features.schema.schema import Schema
from trenches.jobs.context import JobContext
from trenches.jobs.predictor import Predictor
from trenches.jobs.scoring import scored, stream_for
from trenches.jobs.stream import BatchStream
from trenches.jobs.summary import Validation
from trenches.metrics.losses import Losses, Metrics
from trenches.metrics.scoreboard import Outcomes
from trenches.notices import Notices
from trenches.output.terminal import figure, tell
from trenches.readers.sources.source import Source
from trenches.state.file import model_file


class Validator:
    """Judges the passes by the first variant, or by the best one if it `tunes` without a blend."""

    def __init__(self, job: JobContext, sources: Sequence[Source], tunes: bool) -> None:
        for source in sources:
            if source.is_stream:
                raise SettingsError(
                    f"The held-out rows are read before training and after each pass, but "
                    f"{source.name} can be read only once: save it to a file."
                )

        def pass_on(level: str, text: str) -> None:
            (job.notices.note if level == "note" else job.notices.warn)(f"Held-out rows: {text}")

        settings = dataclasses.replace(job.settings, slice=(), group=None)
        self._job = JobContext(job.state, sources, settings, Notices(pass_on))
        self._keeps_best, self._is_checked = tunes and not settings.blend, False
        self._shows_progress = job.shows_progress or bool(settings.progress_every)
        self._least_loss = math.inf
        self._copy: BinaryIO | None = None
        self.stop = threading.Event()
        self.result: Validation | None = None

    def check(self, schema: Schema) -> None:
        """Read all the held-out rows, the first time only, and raise if they cannot be scored."""
        if self._is_checked:
            return
        self._is_checked = True
        job = dataclasses.replace(
            self._job, state=dataclasses.replace(self._job.state, schema=schema)
        )
        stream = self._stream(job)[0]
        with stream.batches() as items:
            for item in items:
                if self.stop.is_set():
                    return
                if item.batch is not None:
                    stream.counts.add_batch(item.batch)
        stream.counts.report(job.notices)

    def after_pass(self, is_last: bool) -> bool:
        """Measure the model, and return whether it is the best so far. If so, keep a copy."""
        state = self._job.state
        losses = self._measure()
        if losses is None:
            return False
        names = list(state.settings.of_variants)
        variant = state.best_name if self._keeps_best else names[0]
        metrics = {name: each.metrics() for name, each in zip(names, losses, strict=True)}
        passes = [*(self.result.passes if self.result else []), metrics]
        loss = metrics[variant].log_loss or 0.0
        is_best = loss <= self._least_loss
        kept = len(passes) if is_best else len(passes) - 1
        self.result = Validation(losses[0].rows, losses[0].baseline(), variant, passes, kept)
        self._show(len(passes), metrics[variant])
        if is_best:
            self._least_loss = loss
            self.close()
            if not is_last:
                self._keep_copy()
        return is_best

    def _keep_copy(self) -> None:
        with temporary_space("a copy of the best pass"), contextlib.ExitStack() as on_failure:
            copy = on_failure.enter_context(tempfile.TemporaryFile())
            model_file.write(self._job.state, copy)
            copy.flush()
            on_failure.pop_all()
        self._copy = copy

    def restore_best(self) -> None:
        """Put the model back as it was after its best pass, if it has learned more since."""
        if self._copy:
            state = self._job.state
            self._copy.seek(0)
            best = model_file.read(self._copy, "the best pass", threads=state.settings.threads)[0]
            with state.lock:  # In place, because the caller holds this object.
                best.saved_as = state.saved_as
                vars(state).update(vars(best), settings=state.settings, lock=state.lock)

    def close(self) -> None:
        """Delete the copy."""
        if self._copy:
            self._copy.close()
            self._copy = None

    def _stream(self, job: JobContext) -> tuple[BatchStream, Predictor]:
        predictor = Predictor(job.state, range(len(job.settings.of_variants)))
        return stream_for(job, predictor, labelled=True), predictor

    def _measure(self) -> list[Losses] | None:
        """Return each variant's losses, or None if it was stopped."""
        job = self._job
        stream, predictor = self._stream(job)
        if self.result is None:  # After a single pass, the rows have nothing to choose.
            job.check_learned("Validate on other rows.", can_stop=job.settings.passes > 1)
        losses = [Losses() for _ in predictor.variants]
        for batch, predicted, _ in scored(job, stream, predictor):
            if self.stop.is_set():
                return None
            outcomes = Outcomes.of(batch, False, job.settings.negative_rate)
            matched = outcomes.matched(predicted.probabilities)
            for own, probabilities in zip(losses, matched, strict=True):
                own.add(
                    probabilities, outcomes.labels, outcomes.weights, counts=outcomes.impressions
                )
        stream.counts.report(job.notices)
        return losses

    def _show(self, number: int, metrics: Metrics) -> None:
        if self._shows_progress:
            tell(
                f"pass {number}  held-out LogLoss {figure(metrics.log_loss)}  "
                f"AucLoss {figure(metrics.auc_loss)}"
            )
