"""Measuring a model on labelled rows, alone or against others."""

import contextlib
import dataclasses
from collections.abc import Sequence

import numpy as np

from trenches.calibration.aggregates import Aggregates
from trenches.calibration.check import checked
from trenches.jobs.compared_model import ComparedModel
from trenches.jobs.context import JobContext
from trenches.jobs.importance.measuring import measured
from trenches.jobs.importance.sample import RowSample
from trenches.jobs.predictor import Predictor
from trenches.jobs.scoring import scored, stream_for
from trenches.jobs.stream import BatchStream
from trenches.jobs.summary import Summary
from trenches.metrics.scoreboard import Outcomes, Scoreboard
from trenches.report.importance import Importance


def evaluate(
    job: JobContext,
    variant: str | None = None,
    calibrated: bool = True,
    with_importance: bool = False,
) -> Summary:
    """Return the metrics of every variant, or only of the named one."""
    nonzero = job.state.nonzero()
    variants = range(len(nonzero)) if variant is None else [job.state.any_variant(variant)]
    nonzero = {name: count for n, (name, count) in enumerate(nonzero.items()) if n in variants}
    predictor = Predictor(job.state, variants, calibrated)
    stream, board, plain, worth = _measure(job, predictor, (), with_importance)
    checks = [checked(predictor.layer, v, plain, place) for place, v in enumerate(variants)]
    best = job.state.best_name if variant is None else next(iter(nonzero))
    return job.summary(stream.counts, board, nonzero, best, checks, importance=worth)


def importance(job: JobContext, variant: str | None, calibrated: bool) -> Summary:
    """Return the metrics of one variant, the control by default, with what each column is worth."""
    name = list(job.settings.of_variants)[job.state.variant(variant)]
    job.settings = dataclasses.replace(job.settings, slice=())
    return evaluate(job, name, calibrated, with_importance=True)


def compare(
    job: JobContext,
    name: str,
    variant: str | None,
    compared: Sequence[ComparedModel],
    calibrated: bool = True,
    with_importance: bool = False,
) -> Summary:
    """Return the metrics of the compared models, then of the job's. The first is the control."""
    number = job.state.variant(variant)
    predictor = Predictor(job.state, [number], calibrated)
    stream, board, _, worth = _measure(job, predictor, compared, with_importance)
    nonzero: dict[str, int] = {}
    named = [(each.name, each.nonzero) for each in compared]
    named.append((name, job.state.engine.nonzero(number)))
    for place, (called, count) in enumerate(named, 1):
        nonzero[f"{called} ({place})" if called in nonzero else called] = count
    best = list(nonzero)[int(np.argmin([each.log_loss for each in board.losses]))]
    return job.summary(stream.counts, board, nonzero, best, compares_models=True, importance=worth)


def _measure(
    job: JobContext, predictor: Predictor, compared: Sequence[ComparedModel], with_importance: bool
) -> tuple[BatchStream, Scoreboard, Aggregates, list[Importance] | None]:
    """Score every row. A calibrated model also gets aggregates of its uncalibrated predictions."""
    stream, plain = stream_for(job, predictor, labelled=True), Aggregates(len(predictor.variants))
    board, rate = Scoreboard(len(compared) + len(predictor.variants)), job.settings.negative_rate
    sample = None
    if with_importance:
        job.state.variant(None)  # Refuses shared_value, under which no variant can predict.
        signals = len(job.state.trained_schema.signal_names)
        sample = RowSample(job.settings.seed, signals, predictor.column)
    has_position = job.settings.position or any(each.has_position for each in compared)
    ranks_at_top = job.settings.group and has_position
    job.note_downsampling()
    remedy = "Evaluate on held-out rows."
    for each in compared:
        each.check_learned(job, remedy)
    job.check_learned(remedy, can_stop=False)
    with contextlib.closing(job.progress()) as progress:
        for batch, (predicted, uncalibrated, _), share in scored(job, stream, predictor):
            outcomes = Outcomes.of(batch, len(board.losses) > 1, rate)
            rows = batch.rows
            if sample:
                sample.add(batch, outcomes)
            at_top = None
            if ranks_at_top:
                others = (each.predict(batch, at_top=True) for each in compared)
                own = predictor.of_batch(batch, at_top=True).probabilities
                at_top = outcomes.matched(np.array([*others, *own]))
            if compared:
                predicted = np.array([*(each.predict(batch) for each in compared), *predicted])
                is_common = ~np.isnan(predicted).any(axis=0)
                predicted, rows = outcomes.matched(predicted), int(is_common.sum())
                if rows < batch.rows:
                    stream.counts.add(0, rows - batch.rows, 0, max(each.fault for each in compared))
                    common = np.flatnonzero(outcomes.matched(is_common))
                    predicted, outcomes = predicted[:, common], outcomes.select(common)
                    at_top = None if at_top is None else at_top[:, common]
            else:
                predicted = outcomes.matched(predicted)
            if predictor.layer and not compared:
                slices = outcomes.slices[predictor.column.name] if predictor.column else None
                plain.add(outcomes.matched(uncalibrated), outcomes.labels, outcomes.weights, slices)
            losses = board.add(predicted, outcomes, job.settings.thread_count, at_top)
            progress.advance(rows, share, losses[0], outcomes.weights)
    return stream, board, plain, measured(job, predictor, sample) if sample else None
