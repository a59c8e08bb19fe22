"""Hands out parts in order, gathers the metrics, and goes back to a checkpoint when an actor dies.

A checkpoint is a barrier: no new part is handed out until the running ones are done and the shards
have saved. So it holds exactly a prefix of the input.
"""

import contextlib
import copy
import dataclasses
import functools
import re
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import ray

from trenches.checks.learning_checks import LearningChecks
from trenches.checks.shift import can_judge
from trenches.checks.sorted_labels import SortedLabels
from trenches.cluster.actors import Actors
from trenches.cluster.connection import connected
from trenches.cluster.merging import obstacles
from trenches.cluster.parts import WHOLE, Part, parts_of
from trenches.cluster.worker import Life, Step
from trenches.engine.level.schedule import Schedule
from trenches.errors import DataError, SettingsError, TrenchesError
from trenches.features.resolver import SchemaResolver
from trenches.features.schema.schema import Column
from trenches.jobs import calibrating
from trenches.jobs.context import JobContext
from trenches.jobs.learning import record_learned
from trenches.jobs.resume.resumption import Resumption
from trenches.jobs.resume.row_checkpoints import RowCheckpoints
from trenches.jobs.stream import RowCounts
from trenches.jobs.summary import Summary
from trenches.metrics.losses import log_losses
from trenches.metrics.scoreboard import Scoreboard
from trenches.notices import Notices
from trenches.output.files import draft_of
from trenches.readers.sources.files import File
from trenches.settings.combinations import cautions
from trenches.state.file import replacing
from trenches.state.history import LearnedFile
from trenches.stores.locations import Location, StorePath

_SECONDS_BETWEEN_CHECKPOINTS = 60
_SHARE_OF_TIME_SAVING = 0.1
_MOST_FAILURES = 3
_PARTS_SURVEYED, _ROWS_SURVEYED_IN_PART = 16, 200_000


@dataclasses.dataclass
class _Position:
    """How far the run has got. A checkpoint restores this and the model's history."""

    board: Scoreboard
    counts: RowCounts
    parts: int = 0
    bytes_moved: int = 0


class ClusterTraining:
    def __init__(
        self,
        job: JobContext,
        workers: int,
        address: str | None,
        relearn: bool,
        resumed: Location | None,
        output: Location | None,
    ) -> None:
        """The job's state has no table. The shards load theirs from the `resumed` model's file."""
        job.state.check_can_learn()
        for reason in obstacles(job.settings):
            raise SettingsError(f"With --workers: {reason}.")
        if any(source.keeps_position for source in job.sources):
            raise SettingsError(
                "Workers cannot keep the model's place in a topic or a Delta table. Leave --workers "
                "out, or export the rows to Parquet."
            )
        if not all(isinstance(source, File) for source in job.sources):
            raise SettingsError("Each worker opens the input for itself, so it cannot be a stream.")
        if job.settings.checkpoint_every and output is None:
            raise SettingsError("checkpoint_every needs a file to save to: give -o.")
        for caution in cautions(job.settings) if job.state.schema is None else ():
            job.notices.warn(caution)
        self._job, self._workers, self._address, self._output = job, workers, address, output
        is_remote = [isinstance(path, StorePath) for path in (resumed, output)]
        self._shares_files = not any(is_remote + [source.is_remote for source in job.sources])
        beside = (
            Path(tempfile.gettempdir(), "trenches") if isinstance(output, StorePath) else output
        )
        self._saved_at = resumed
        self._scratch = draft_of((beside or Path("trenches")).resolve(), "checkpoint")
        self._parts, self._sliced = self._plan_parts(relearn)
        self._at = _Position(Scoreboard(len(job.settings.of_variants)), RowCounts())
        self._sorted = SortedLabels(job.guard)
        self._progress, self._interrupted, self.passes_done = job.progress(), False, 0

    def interrupt(self) -> None:
        self._interrupted = True

    def _plan_parts(self, relearn: bool) -> tuple[list[tuple[Part, str]], list[Column]]:
        """Return each part with its file's name, and the columns to slice by. Also set the schema."""
        job, state = self._job, self._job.state
        resolver = job.resolver(True, calibrating.settled_column(state), learns=True)
        resumption = Resumption(state.history, job.sources, relearn, resolver.request)
        parts: list[tuple[Part, str]] = []
        for source in resumption.sources:
            assert isinstance(source, RowCheckpoints) and isinstance(source.source, File)
            resolved = resolver.resolve(source.blocks(resolver.request))
            first = next(resolved, None)
            while _lacks_columns(resolver) and next(resolved, None) is not None:
                pass
            if first is None and source.folder is None:
                raise DataError(f"{source.name}: there are no rows in it.")
            if first is not None:
                entry = resumption.entry(source)
                own = parts_of(source.source, resolver.request, entry.rows, entry.cursor)
                parts += [(part, entry.name) for part in own]
        resolver.finish()
        state.schema = resolver.schema
        if state.schema is None:
            raise DataError("There are no rows in the input.")
        job.check_schema(state.schema)
        return parts, list(resolver.slicings.columns.values())

    def run(self, keeps_best: bool) -> Summary:
        """Train, save the model, and return the summary."""
        self._restore_point, self._failures = self._snapshot(), 0
        with connected(self._address), contextlib.closing(self._progress):
            try:
                while True:
                    actors = Actors(
                        self._job.state, self._sliced, self._workers, self._shares_files
                    )
                    try:
                        return self._attempt(actors, keeps_best)
                    except ray.exceptions.RayError as error:
                        self._restore_checkpoint(error)
                    finally:
                        actors.kill()
            finally:
                self._scratch.unlink(missing_ok=True)

    def _snapshot(self) -> Any:
        state = self._job.state
        level = state.engine.members.prior, state.engine.sample
        return copy.deepcopy((self._at, state.history, state.recent, *level))

    def _restore_checkpoint(self, error: Exception) -> None:
        cause = getattr(error, "cause", None)
        if isinstance(cause, TrenchesError | OSError) and not isinstance(
            cause, ray.exceptions.RayError
        ):
            raise cause from None
        self._failures += 1
        if self._failures > _MOST_FAILURES:
            raise TrenchesError(f"Workers or shards keep dying: {error}")
        state = self._job.state
        self._at, state.history, state.recent, *level = copy.deepcopy(self._restore_point)
        state.engine.members.prior, state.engine.sample = level
        self._job.notices.warn(
            f"A worker or a shard died. Going back to row {self._at.counts.rows:,}.",
            about=str(time.time()),
        )

    def _attempt(self, actors: Actors, keeps_best: bool) -> Summary:
        state, settings = self._job.state, self._job.settings
        if self._saved_at:
            actors.load(self._saved_at)
        if not self._at.parts:
            self._survey(actors)
        total, pause = len(self._parts) * settings.passes, float(_SECONDS_BETWEEN_CHECKPOINTS)
        while True:
            self._learn_until(actors, total, time.monotonic() + pause)
            self._sorted.finish()
            actors.fit_level(state)
            calibrating.refit(state, self._job.notices)
            if self._at.parts == total or self._interrupted:
                break
            started = time.monotonic()
            path = self._output if settings.checkpoint_every and self._output else self._scratch
            write = functools.partial(actors.write, state, None)
            replacing.save(state, path, self._job.notices, self._job.sources, write)
            self._saved_at, self._restore_point, self._failures = path, self._snapshot(), 0
            pause = max(pause, (time.monotonic() - started) / _SHARE_OF_TIME_SAVING)
        self.passes_done = self._at.parts // max(1, len(self._parts))
        is_cut_short, holdings, usage = self._at.parts < total, actors.holdings(), actors.usage()
        if self._output:
            variant = state.best if keeps_best and not is_cut_short else None
            write = functools.partial(actors.write, state, variant)
            replacing.save(state, self._output, self._job.notices, write=write)
        of_variants = np.sum([each.nonzero for each in holdings], 0).tolist()
        nonzero = dict(zip(settings.of_variants, of_variants, strict=True))
        checks = calibrating.recent_checks(state)
        return dataclasses.replace(
            self._job.summary(self._at.counts, self._at.board, nonzero, state.best_name, checks),
            features=sum(each.features for each in holdings),
            table_bytes=sum(each.table_bytes for each in holdings),
            is_progressive=True,
            interrupted=is_cut_short,
            cluster={
                "bytes_moved": self._at.bytes_moved,
                "workers": [each._asdict() for each in usage],
                "shards": [
                    each.usage._asdict() | {"table_bytes": each.table_bytes} for each in holdings
                ],
            },
        )

    def _survey(self, actors: Actors) -> None:
        """Run the checks on the first rows of some parts, since no one process sees them all."""
        job = self._job
        checks = LearningChecks(
            job.guard, job.state, lambda rows: actors.excerpt(job.state, rows.keys)
        )
        resolver = SchemaResolver(job.state.schema, job.settings, Notices(), labelled=True)
        step = 1 + len(self._parts) // _PARTS_SURVEYED
        for part, _ in self._parts[::step] if can_judge(job.guard, job.state) else self._parts[:1]:
            rows = 0
            for encoder, block in resolver.resolve(part.blocks(resolver.request)):
                for batch in encoder.encode(block):
                    checks.see(batch)
                rows += len(block)
                if rows > _ROWS_SURVEYED_IN_PART:
                    break
        checks.finish()

    def _learn_until(self, actors: Actors, total: int, deadline: float) -> None:
        at, history, engine = self._at, self._job.state.history, self._job.state.engine
        last_row = history.rows_read + (self._job.settings.checkpoint_every or np.inf)
        idle, busy = list(actors.workers), {}

        def ask(worker: Any, number: int, is_new: bool) -> None:
            part = self._parts[number % len(self._parts)][0]
            schedule = engine.sample.schedule if engine.sample else Schedule()
            life = Life(history.rows, engine.members.prior, schedule)
            busy[worker.step.remote(part, is_new, life)] = worker, number

        while True:
            is_due = (
                self._interrupted or history.rows_read >= last_row or time.monotonic() > deadline
            )
            while idle and at.parts < total and not is_due:
                ask(idle.pop(), at.parts, is_new=True)
                at.parts += 1
            if not busy:
                return
            for done in ray.wait(list(busy), timeout=1)[0]:
                (worker, number), answer = busy.pop(done), ray.get(done)
                if isinstance(answer, Exception):
                    raise answer
                if isinstance(answer, Notices):
                    self._finish_part(number, answer)
                    idle.append(worker)
                else:
                    ask(worker, number, is_new=False)
                    self._record_step(number, answer, total)

    def _entry(self, number: int) -> LearnedFile:
        name = self._parts[number][1]
        return next(each for each in reversed(self._job.state.history.files) if each.name == name)

    def _record_step(self, number: int, step: Step, total: int) -> None:
        state, outcomes = self._job.state, step.outcomes
        predicted, rows = state.probabilities(step.log_odds), len(outcomes.labels)
        self._at.bytes_moved += step.bytes_moved
        state.engine.members.prior.add(step.counted)
        if sample := state.engine.sample:
            sample.schedule = sample.schedule.after(*step.sampled)
        if step.named:
            state.names.add(*step.named)
        is_first_pass = number < len(self._parts)
        record_learned(state, predicted, outcomes, step.rows_read, is_first_pass)
        if is_first_pass:
            self._sorted.see_labels(self._parts[number][0].name, outcomes.labels)
            self._entry(number).rows += step.rows_read
            self._at.counts.add(step.rows_read, rows, step.dropped, step.fault)
            losses = self._at.board.add(predicted, outcomes)
        else:
            losses = log_losses(predicted[:1], outcomes.labels)
        self._progress.advance(rows, (number + 0.5) / total, losses[0], outcomes.weights)

    def _finish_part(self, number: int, notices: Notices) -> None:
        for text in notices.notes:
            self._job.notices.note(text)
        for text in notices.warnings:  # Drop repeats that differ only in numbers.
            self._job.notices.warn(text, about=re.sub(r"[\d,.]+", "", text))
        if number < len(self._parts):
            part, entry = self._parts[number][0], self._entry(number)
            if part.is_last:
                entry.finish()
            entry.cursor = 0 if part.unit == WHOLE else max(entry.cursor, part.stop)


def _lacks_columns(resolver: SchemaResolver) -> bool:
    """Return whether a name in the settings, or a column's first value, has yet to be seen."""
    return bool(resolver.awaited.patterns or (resolver.schema and resolver.schema.unsettled))
